// Cutoff functions and radial terms of the symmetry functions.
#pragma once

#include "math/kinds.hpp"
#include "math/waves.hpp"

namespace uqpot::math {

template <class S>
struct Cutoff {
  CutoffShape shape;
  S radius, inner, inverse_width;  // The function is 1 up to inner, and 0 from radius.

  Cutoff(CutoffShape shape, double radius, double alpha)
      : shape(shape),
        radius(S(radius)),
        inner(S(alpha * radius)),
        inverse_width(S(1 / (radius - alpha * radius))) {}
};

// The cutoff's shape on 0 <= x <= 1.
template <class T>
UQPOT_INLINE Sloped<T> taper(CutoffShape shape, T x) {
  using S = Scalar<T>;
  const T hump = x * (S(1) - x), x2 = x * x;
  switch (shape) {
    case CutoffShape::kCosine:
      return raised_cosine(x);
    case CutoffShape::kTanh:
    case CutoffShape::kTanhNormalised: {
      constexpr double tanh_1 = 0.76159415595576488812;
      const S norm = S(shape == CutoffShape::kTanh ? 1 : 1 / (tanh_1 * tanh_1 * tanh_1));
      const Sloped<T> t = small_tanh(S(1) - x);
      const T square = t.value * t.value * norm;
      return {square * t.value, square * t.slope * S(-3)};
    }
    case CutoffShape::kExponential: {
      const T pole = S(1) / larger(S(1) - x2, constant<T>(1e-6));
      const T value = exp(S(1) - pole);
      return {value, value * pole * pole * x * S(-2)};
    }
    case CutoffShape::kPolynomial1:
      return {S(1) + x2 * (x * S(2) - S(3)), hump * S(-6)};
    case CutoffShape::kPolynomial2:
      return {S(1) + x2 * x * ((S(15) - x * S(6)) * x - S(10)), hump * hump * S(-30)};
    case CutoffShape::kPolynomial3:
      return {S(1) + x2 * x2 * (((x * S(20) - S(70)) * x + S(84)) * x - S(35)),
              hump * hump * hump * S(-140)};
    case CutoffShape::kPolynomial4:
      return {
          S(1) + x2 * x2 * x * ((((S(315) - x * S(70)) * x - S(540)) * x + S(420)) * x - S(126)),
          hump * hump * hump * hump * S(-630)};
    default:
      return {constant<T>(1), T{}};
  }
}

template <class T>
UQPOT_INLINE Sloped<T> cutoff_function(const Cutoff<Scalar<T>>& cutoff, T r) {
  const T x = smaller(larger((r - cutoff.inner) * cutoff.inverse_width, T{}), constant<T>(1));
  const Sloped<T> f = taper(cutoff.shape, x);
  const auto inside = r < cutoff.radius;
  return {inside ? f.value : T{}, inside ? f.slope * cutoff.inverse_width : T{}};
}

// A boost, added to the exponent, brings a tiny function into single precision's range. Far outside
// the training data the result is capped, at a size where any bounded activation has saturated.
template <class T>
UQPOT_INLINE T boosted_exp(T exponent) {
  return exp(smaller(constant<T>(kSingle<T> ? 50 : 600), exponent));
}

// exp(boost - eta (r - shift)^2) fc(r)
template <class T>
UQPOT_INLINE Sloped<T> gaussian(Scalar<T> eta, Scalar<T> shift, Scalar<T> boost, T r,
                                Sloped<T> fc) {
  const T offset = r - shift, half_rate = offset * -eta;
  const T value = boosted_exp(half_rate * offset + boost);
  return {value * fc.value, value * ((half_rate + half_rate) * fc.value + fc.slope)};
}

// cos(kappa r) fc(r)
template <class T>
UQPOT_INLINE Sloped<T> wave(Scalar<T> kappa, T r, Sloped<T> fc) {
  const Sloped<T> c = cosine(r * kappa);
  return product<T>({c.value, c.slope * kappa}, fc);
}

}  // namespace uqpot::math
