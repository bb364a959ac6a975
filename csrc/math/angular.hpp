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

// The part of a harmonic that depends on z, for order m and each degree l from m to L in turn.
// Calls emit(l, value and slope).
template <int L, class T, class Emit>
UQPOT_INLINE void polar_factors(int m, T z, Emit emit) {
  using S = Scalar<T>;
  double diagonal = 1;
  UQPOT_UNROLL
  for (int k = 2; k <= m; ++k) diagonal *= __builtin_sqrt((2.0 * k - 1) / (2 * k));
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
    if (l > 0) emit(l, polar);
  }
}

// Calls visit(m, real part, imaginary part) for (x + iy)^m, with their slopes along x.
template <int L, class T, class Visit>
UQPOT_INLINE void azimuthal_factors(T x, T y, Visit visit) {
  using S = Scalar<T>;
  T re = constant<T>(1), im{};
  UQPOT_UNROLL
  for (int m = 0; m <= L; ++m) {
    const T re_slope = re * S(m), im_slope = im * S(m);
    if (m > 0) {
      const T turned = m == 1 ? x : re * x - im * y;
      im = m == 1 ? y : re * y + im * x;
      re = turned;
    }
    visit(m, Sloped<T>{re, re_slope}, Sloped<T>{im, im_slope});
  }
}

// Calls emit(index, Y, dY/dx, dY/dy, dY/dz) for each harmonic of degree 1 to L of a unit vector.
// Degree l fills the 2l + 1 indices from l^2 - 1, scaled so that sum_m Y(u) Y(v) = P_l(u.v).
// The gradient is right only in the plane normal to the vector.
template <int L, class T, class Emit>
UQPOT_INLINE void harmonics(T x, T y, T z, Emit emit) {
  azimuthal_factors<L>(x, y, [&](int m, Sloped<T> re, Sloped<T> im) UQPOT_LAMBDA {
    polar_factors<L>(m, z, [&](int l, Sloped<T> polar) UQPOT_LAMBDA {
      const int middle = l * l - 1 + l;
      if (m == 0) {
        emit(middle, polar.value, T{}, T{}, polar.slope);
      } else {
        const T along = polar.value * re.slope, across = polar.value * im.slope;
        emit(middle + m, polar.value * re.value, along, -across, polar.slope * re.value);
        emit(middle - m, polar.value * im.value, across, along, polar.slope * im.value);
      }
    });
  });
}

template <class T>
struct Series {
  T value, x, y, z;
};

// The value of sum_h along[h] Y_h, and the gradient of sum_h across[h] Y_h. Summing each order's
// degrees first takes half the work of forming every harmonic's gradient.
template <int L, class T>
UQPOT_INLINE Series<T> harmonic_series(T x, T y, T z, const T* along, const T* across) {
  Series<T> sum{};
  azimuthal_factors<L>(x, y, [&](int m, Sloped<T> re, Sloped<T> im) UQPOT_LAMBDA {
    T values[2] = {}, turns[2] = {}, slopes[2] = {};
    polar_factors<L>(m, z, [&](int l, Sloped<T> polar) UQPOT_LAMBDA {
      UQPOT_UNROLL
      for (int side = 0; side < 2; ++side) {
        if (side > m) continue;
        const int index = l * l - 1 + l + (side ? -m : m);
        values[side] += along[index] * polar.value;
        turns[side] += across[index] * polar.value;
        if (l > m) slopes[side] += across[index] * polar.slope;
      }
    });
    if (m == 0) {
      sum.value = values[0], sum.z = slopes[0];
      return;
    }
    sum.value += values[0] * re.value + values[1] * im.value;
    sum.x += turns[0] * re.slope + turns[1] * im.slope;
    sum.y += turns[1] * re.slope - turns[0] * im.slope;
    if (m < L) sum.z += slopes[0] * re.value + slopes[1] * im.value;
  });
  return sum;
}

}  // namespace uqpot::math
