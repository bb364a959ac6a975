// Cosines as polynomials, and tanh.
#pragma once

#include "math/common.hpp"

namespace uqpot::math {

struct QuarterWave {
  static constexpr double coefficient(int n) {
    return n == 0 ? 1.0 : -coefficient(n - 1) * (kPi * kPi / 4) / ((2 * n - 1) * (2 * n));
  }
};
struct QuarterWaveSlope {
  static constexpr double coefficient(int n) { return 2 * n * QuarterWave::coefficient(n); }
};

// cos^2(pi x / 2) for |x| <= 1, to the rounding error of T.
template <class T>
UQPOT_INLINE Sloped<T> raised_cosine(T x) {
  constexpr int degree = kSingle<T> ? 6 : 11;
  const T value = horner<QuarterWave, 0, degree>(x * x);
  const T slope = horner<QuarterWaveSlope, 1, degree>(x * x) * x;
  return {value * value, (value + value) * slope};
}

// cos(x) for any x.
template <class T>
UQPOT_INLINE Sloped<T> cosine(T x) {
  using S = Scalar<T>;
  const T turns = x * S(0.5 / kPi);
  const Sloped<T> raised = raised_cosine((turns - nearest(turns)) * S(2));
  return {raised.value * S(2) - S(1), raised.slope * S(2 / kPi)};
}

template <class T>
UQPOT_INLINE Sloped<T> tanh(T x) {
  using S = Scalar<T>;
  const T value = S(1) - S(2) / (exp(smaller(constant<T>(40), x + x)) + S(1));
  return {value, S(1) - value * value};
}

// tanh(x) for |x| <= 1, from six or nine levels of Lambert's continued fraction.
template <class T>
UQPOT_INLINE Sloped<T> small_tanh(T x) {
  using S = Scalar<T>;
  const T s = x * x;
  T value;
  if constexpr (kSingle<T>) {
    value =
        x * ((s * S(21) + S(1260)) * s + S(10395)) / (((s + S(210)) * s + S(4725)) * s + S(10395));
  } else {
    value = x * ((((s + S(990)) * s + S(135135)) * s + S(4729725)) * s + S(34459425)) /
            ((((s * S(45) + S(13860)) * s + S(945945)) * s + S(16216200)) * s + S(34459425));
  }
  return {value, S(1) - value * value};
}

}  // namespace uqpot::math
