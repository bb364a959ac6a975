// Codes that the model file stores. Their values never change.
#pragma once

namespace uqpot {

// Numbered as n2p2's cutoff_type.
enum class CutoffShape {
  kHard,
  kCosine,
  kTanh,
  kTanhNormalised,
  kExponential,
  kPolynomial1,
  kPolynomial2,
  kPolynomial3,
  kPolynomial4,
  kCount
};

enum class Activation {
  kIdentity,
  kTanh,
  kLogistic,
  kSoftplus,
  kRelu,
  kGaussian,
  kCosine,
  kReverseLogistic,
  kDecay,
  kSquare,
  kGelu,
  kLeakyRelu,
  kSwish,
  kCount
};

// A variance output moves its logarithm by at most this much either way.
constexpr double kLogVarianceBound = 8.0;

}  // namespace uqpot
