// Angular terms: powers of (1 + lambda cos) / 2, and real spherical harmonics.
#pragma once

#include "math/common.hpp"

namespace uqpot::math {

// b^zeta and b^(zeta - 1). One exponent leads to the next by a few multiplications.
template <class T>
struct Power {
  T full, less_one;
};

template <class T>
UQPOT_INLINE T angular_base(Scalar<T> lambda, T cos) {
  using S = Scalar<T>;
  return larger(cos * (lambda / 2) + S(0.5), T{});
}

template <class T>
UQPOT_INLINE Power<T> doubled(Power<T> power) {
  return {power.full * power.full, power.less_one * power.full};
}

template <class T>
UQPOT_INLINE Power<T> incremented(Power<T> power, T base) {
  return {power.full * base, power.full};
}

template <class T>
UQPOT_INLINE Power<T> real_power(Scalar<T> zeta, T base) {
  const T positive = larger(base, constant<T>(1e-30));
  const T less_one = base > T{} ? exp(log(positive) * (zeta - 1)) : T{};
  return {less_one * base, less_one};
}

// Calls emit(index, Y, dY/dx, dY/dy, dY/dz) for each harmonic of degree 1 to L of a unit vector.
// Degree l fills the 2l + 1 indices from l^2 - 1, scaled so that sum_m Y(u) Y(v) = P_l(u.v).
// The gradient is right only in the plane normal to the vector.
template <int L, class T, class Emit>
UQPOT_INLINE void harmonics(T x, T y, T z, Emit emit) {
  using S = Scalar<T>;
  T re = constant<T>(1), im{};  // (x + iy)^m
  double diagonal = 1;
  UQPOT_UNROLL
  for (int m = 0; m <= L; ++m) {
    const T re_slope = re * S(m), im_slope = im * S(m);
    if (m > 0) {
      const T turned = m == 1 ? x : re * x - im * y;
      im = m == 1 ? y : re * y + im * x;
      re = turned;
      diagonal *= m == 1 ? 1.0 : __builtin_sqrt((2.0 * m - 1) / (2 * m));
    }
    Sloped<T> polar{constant<T>(diagonal), T{}}, before{};
    UQPOT_UNROLL
    for (int l = m; l <= L; ++l) {
      if (l > m) {
        const double norm = __builtin_sqrt(double(l * l - m * m));
        const S a = S((2 * l - 1) / norm);
        const S b = S(__builtin_sqrt(double((l - 1) * (l - 1) - m * m)) / norm);
        Sloped<T> next{polar.value * a * z, polar.value * a};
        if (l > m + 1) {
          next.value -= before.value * b;
          next.slope += polar.slope * a * z - before.slope * b;
        }
        before = polar;
        polar = next;
      }
      if (l == 0) continue;
      const int middle = l * l - 1 + l;
      if (m == 0) {
        emit(middle, polar.value, T{}, T{}, polar.slope);
      } else {
        const T along = polar.value * re_slope, across = polar.value * im_slope;
        emit(middle + m, polar.value * re, along, -across, polar.slope * re);
        emit(middle - m, polar.value * im, across, along, polar.slope * im);
      }
    }
  }
}

}  // namespace uqpot::math
