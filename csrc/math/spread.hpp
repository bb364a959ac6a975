// From an atom's spread record and channel forces to its force variances.
#pragma once

#include <cmath>

#include "core/sites.hpp"
#include "math/common.hpp"

namespace uqpot::math {

// One difference is a poor estimate of a variance, and nearby atoms have much the same one. So its
// mean square over the axes is averaged over the neighbours, with weights (1 - r²/cutoff²)².
class TwinVariance {
 public:
  UQPOT_MEMBER TwinVariance(const double* difference, double cutoff)
      : inverse_(1 / (cutoff * cutoff)), own_(square(difference)), total_(kLoneWeight * own_) {}

  UQPOT_MEMBER void include(const double* difference, double distance_square) {
    const double inside = 1 - distance_square * inverse_;
    const double weight = inside * (inside + std::abs(inside)) / 2;  // with no branch to mispredict
    total_ += weight * square(difference);
    weights_ += weight;
  }

  UQPOT_MEMBER double value() const {
    return (kOwnShare * own_ + (1 - kOwnShare) * total_ / weights_) / 3;
  }

  UQPOT_MEMBER static double square(const double* v) {
    return v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
  }

 private:
  static constexpr double kOwnShare = 1.0 / 6;  // of its own difference, beside its neighbours'
  static constexpr double kLoneWeight = 1e-3;   // Neighbours whose weights add up to less fade out.
  double inverse_, own_, total_, weights_ = kLoneWeight;
};

// Of one axis, whose forces lie three apart.
UQPOT_INLINE Variance channel_variance(const SpreadLayout& layout, const double* record,
                                       const double* forces) {
  const double* weights = record + SpreadLayout::kChannels;
  Variance found;
  for (int k = 0; k < layout.members; ++k) found.epistemic += forces[3 * k] * forces[3 * k];
  for (int mixture = 0; mixture < layout.mixtures; ++mixture) {
    const int first = layout.members + mixture * layout.components;
    double mean = 0;
    for (int k = first; k < first + layout.components; ++k) mean += weights[k] * forces[3 * k];
    for (int k = first; k < first + layout.components; ++k) {
      const double departure = forces[3 * k] - mean;
      found.aleatoric += weights[k] * departure * departure / layout.mixtures;
    }
  }
  return found;
}

// A twin has its `twin_variance` in place of `forces`. A `novelty` above 1 widens the epistemic
// part.
UQPOT_INLINE void calibrated_variances(const SpreadLayout& layout, const double* record,
                                       const double* forces, double twin_variance, double scale,
                                       double novelty, Variance* axes) {
  const double widened = scale * larger(1.0, novelty);
  for (int axis = 0; axis < 3; ++axis) {
    const Variance raw =
        layout.twin ? Variance{twin_variance, 0} : channel_variance(layout, record, forces + axis);
    const double aleatoric = record[SpreadLayout::kForceVariance + axis] + raw.aleatoric;
    axes[axis] = {raw.epistemic * widened * widened, aleatoric * scale * scale};
  }
}

// Turns n networks' own numbers, `step` apart, into departures whose squares add up to a variance.
UQPOT_INLINE void to_departures(double* first, int n, int step) {
  const double scale = 1 / std::sqrt(double(n));
  double mean = 0;
  for (int k = 0; k < n; ++k) mean += first[k * step] / n;
  for (int k = 0; k < n; ++k) first[k * step] = (first[k * step] - mean) * scale;
}

}  // namespace uqpot::math
