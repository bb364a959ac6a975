// From the networks' own results to force variances and doubt, for the CPU and the GPU alike.
#pragma once

#include <cmath>

#include "core/sites.hpp"
#include "math/doubt.hpp"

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

// The second pass: calibrated force variances and doubt, once the host has exchanged the ghosts'
// channel forces.
struct ForceVariances {
  SpreadLayout layout;
  double cutoff;
  Distances of_sigma, of_doubt;  // which each reads
  const ElementTrust* elements;
  Outputs outputs;
  Variance* variances;  // (centres, 3)
  Doubt* doubts;        // may be null

  // for_each_neighbour(visit) calls visit(site, squared distance).
  template <class ForEach>
  UQPOT_MEMBER void set(std::size_t centre, int element, ForEach for_each_neighbour) const {
    const double scale = elements[element].force_scale;
    const double* record = outputs.spreads + centre * layout.size();
    const double* forces = outputs.channel_forces + 3 * centre * layout.force_channels();
    Variance raw;
    if (layout.twin) {
      TwinVariance twin(forces, cutoff);
      for_each_neighbour([&](std::size_t site, double distance_square) {
        twin.include(outputs.channel_forces + 3 * site, distance_square);
      });
      raw.epistemic = twin.value();
    }
    // Where sigma reads novelty, a value above 1 multiplies its epistemic part.
    const double widened = of_sigma.novelty ? scale * larger(1.0, outputs.novelty[centre]) : scale;
    Variance* const axes = variances + 3 * centre;
    double total = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (!layout.twin) raw = channel_variance(layout, record, forces + axis);
      const double aleatoric = record[SpreadLayout::kForceVariance + axis] + raw.aleatoric;
      axes[axis] = {raw.epistemic * widened * widened, aleatoric * scale * scale};
      total += axes[axis].epistemic + axes[axis].aleatoric;
    }
    if (!doubts) return;
    doubts[centre] = doubt_of(elements[element], std::sqrt(total),
                              of_doubt.novelty ? outputs.novelty[centre] : 0,
                              of_doubt.remoteness ? outputs.remoteness[centre] : 0);
  }
};

// Turns n networks' own numbers, `step` apart, into departures whose squares add up to a variance.
UQPOT_INLINE void to_departures(double* first, int n, int step) {
  const double scale = 1 / std::sqrt(double(n));
  double mean = 0;
  for (int k = 0; k < n; ++k) mean += first[k * step] / n;
  for (int k = 0; k < n; ++k) first[k * step] = (first[k * step] - mean) * scale;
}

// Turns the networks' own energies and forces into the departures that SpreadLayout describes.
struct Departures {
  SpreadLayout layout;
  int n_networks;
  Outputs outputs;

  constexpr bool are_needed() const { return n_networks > 1 && outputs.spreads; }

  UQPOT_MEMBER void of_energies(std::size_t centre) const {
    to_departures(outputs.spreads + centre * layout.size() + SpreadLayout::kChannels, n_networks,
                  1);
  }

  UQPOT_MEMBER void of_forces(std::size_t site, int axis) const {
    if (layout.takes_difference(outputs)) {
      // The second network has no added terms, so sigma is large wherever the core takes over.
      outputs.channel_forces[3 * site + axis] -= outputs.forces[3 * site + axis];
    } else {
      of_column(outputs.channel_forces, 3, site, axis);
    }
  }

  // Of an array (sites, channels, width).
  UQPOT_MEMBER void of_column(double* rows, int width, std::size_t site, int column) const {
    to_departures(rows + site * layout.channels() * width + column, n_networks, width);
  }
};

}  // namespace uqpot::math
