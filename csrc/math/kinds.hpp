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

// A compact function of a distance or an angle: a cutoff shape on either side of a centre.
struct Window {
  CutoffShape shape = CutoffShape::kHard;
  bool asymmetric = false;  // The shape is then taken at (2 - x) x, which narrows its peak.
  double centre = 0, inverse_reach = 0;

  bool operator==(const Window& other) const {
    return shape == other.shape && asymmetric == other.asymmetric && centre == other.centre &&
           inverse_reach == other.inverse_reach;
  }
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
