// From the networks' own results to raw force variances, for the CPU and the GPU alike.
#pragma once

#include <cmath>

#include "core/sites.hpp"
#include "math/common.hpp"

namespace uqpot::math {

// One difference is a poor estimate of a variance, and nearby atoms have much the same one. So its
// square is averaged with the neighbours', of which `summed` is the sum with weights that add up to
// `count`. The result is for each axis.
UQPOT_INLINE double twin_variance(double own, double summed, double count) {
  constexpr double kOwnShare = 1.0 / 6;  // of its own difference, beside its neighbours'
  constexpr double kLoneWeight = 1e-3;   // Neighbours whose weights add up to less fade out.
  const double around = (kLoneWeight * own + summed) / (kLoneWeight + count);
  return (kOwnShare * own + (1 - kOwnShare) * around) / 3;
}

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
