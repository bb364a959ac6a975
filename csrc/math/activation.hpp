// Activations of the networks, and the map from a variance output to a variance.
#pragma once

#include "math/kinds.hpp"
#include "math/waves.hpp"

namespace uqpot::math {

template <class T>
UQPOT_INLINE Sloped<T> logistic(T x) {
  using S = Scalar<T>;
  const T value = S(1) / (exp(smaller(constant<T>(80), -x)) + S(1));
  return {value, value * (S(1) - value)};
}

template <class T>
UQPOT_INLINE Sloped<T> activate(Activation activation, T x) {
  using S = Scalar<T>;
  const T one = constant<T>(1);
  switch (activation) {
    case Activation::kTanh:
      return tanh(x);
    case Activation::kLogistic:
      return logistic(x);
    case Activation::kSoftplus: {
      const T tail = exp(smaller(x, -x));
      return {larger(T{}, x) + log(tail + one), (x > T{} ? one : tail) / (tail + one)};
    }
    case Activation::kRelu:
      return {larger(T{}, x), x > T{} ? one : T{}};
    case Activation::kGaussian: {
      const T value = exp(x * x * S(-0.5));
      return {value, -x * value};
    }
    case Activation::kCosine:
      return cosine(x);
    case Activation::kReverseLogistic: {
      const Sloped<T> mirrored = logistic(-x);
      return {mirrored.value, -mirrored.slope};
    }
    case Activation::kDecay: {
      const T value = exp(smaller(constant<T>(kSingle<T> ? 88 : 709), -x));
      return {value, -value};
    }
    case Activation::kSquare:
      return {x * x, x + x};
    case Activation::kGelu: {  // The tanh form of Hendrycks and Gimpel.
      constexpr double linear = 1.5957691216057308, cubic = linear * 0.044715;
      const Sloped<T> gate = logistic(x * (x * x * S(cubic) + S(linear)));
      return product<T>({x, one}, {gate.value, gate.slope * (x * x * S(3 * cubic) + S(linear))});
    }
    case Activation::kLeakyRelu: {
      const T slope = x > T{} ? one : constant<T>(0.01);
      return {x * slope, slope};
    }
    case Activation::kSwish:
      return product<T>({x, one}, logistic(x));
    default:
      return {x, one};
  }
}

template <class T>
UQPOT_INLINE T bounded_variance(T output) {
  using S = Scalar<T>;
  return exp(tanh(output * S(1 / kLogVarianceBound)).value * S(kLogVarianceBound));
}

}  // namespace uqpot::math
