// The compact symmetry functions of Bircher, Singraber and Dellago (2021): windows on distances and
// on angles.
#pragma once

#include "math/fixed/radial.hpp"

namespace uqpot::math {

// 1 at the window's centre, and 0 from its edges on.
template <class T>
UQPOT_INLINE Sloped<T> window_function(const Window& window, T at) {
  using S = Scalar<T>;
  const S rate = S(window.inverse_reach);
  const T offset = (at - S(window.centre)) * rate, one = constant<T>(1);
  const T x = smaller(larger(offset, -offset), one);
  Sloped<T> f = taper(window.shape, window.asymmetric ? (S(2) - x) * x : x);
  if (window.asymmetric) f.slope *= S(2) - (x + x);
  // Every shape has a slope of zero at the edge, where rounding may leave a value.
  return {x < one ? f.value : T{}, f.slope * (offset < T{} ? constant<T>(-rate) : rate - T{})};
}

struct Arcsine {
  static constexpr double coefficient(int n) {
    return n == 0 ? 1 : coefficient(n - 1) * (2 * n - 1) * (2 * n - 1) / (2 * n * (2 * n + 1));
  }
};

// The angle in [0, pi] and its derivative with respect to the cosine. The sine keeps it accurate
// near either end. A turn by an odd multiple of pi / 16 leaves a short series.
template <class T>
UQPOT_INLINE Sloped<T> angle_of(T cos, T sin) {
  using S = Scalar<T>;
  const T folded = larger(cos, -cos);
  T turn = constant<T>(kPi / 16);
  T turn_cos = constant<T>(__builtin_cos(kPi / 16)),
    turn_sin = constant<T>(__builtin_sin(kPi / 16));
  UQPOT_UNROLL
  for (int k = 1; k < 4; ++k) {
    const auto beyond = sin > S(__builtin_sin(k * kPi / 8));
    const double next = (2 * k + 1) * kPi / 16;
    turn = beyond ? constant<T>(next) : turn;
    turn_cos = beyond ? constant<T>(__builtin_cos(next)) : turn_cos;
    turn_sin = beyond ? constant<T>(__builtin_sin(next)) : turn_sin;
  }
  const T rest = sin * turn_cos - folded * turn_sin;
  const T acute = turn + rest * horner<Arcsine, 0, kSingle<T> ? 3 : 9>(rest * rest);
  // The slope is infinite at the ends, where that of every window is zero.
  return {cos < T{} ? S(kPi) - acute : acute,
          S(-1) / larger(sin, constant<T>(kSingle<T> ? 1e-5 : 1e-10))};
}

}  // namespace uqpot::math
