// Adds what one fit's terms give to a step's outputs, whose channels still hold the networks' own
// energies and forces.
#pragma once

#include "core/model/long_range.hpp"
#include "math/common.hpp"

namespace uqpot::math {

UQPOT_INLINE void add_energy(FitShare share, const SpreadLayout& layout, const Outputs& outputs,
                             std::size_t site, double energy) {
  if (outputs.energies) outputs.energies[site] += share.weight * energy;
  for (int k = share.channels.first; outputs.spreads && share.channels.has(k); ++k) {
    outputs.spreads[site * layout.size() + SpreadLayout::kChannels + k] += energy;
  }
}

// Of charges and dispersion, at fixed charges.
struct AddFarSums {
  FarSums::Fit sums;
  FitShare share;
  SpreadLayout layout;
  Outputs outputs;

  UQPOT_MEMBER void of_centre(std::size_t site) const {
    const auto add = [&](double* to, const double* from, int width, double weight) {
      for (int k = 0; k < width; ++k) to[k] += weight * from[site * width + k];
    };
    add_energy(share, layout, outputs, site, sums.energies[site]);
    if (outputs.forces) add(outputs.forces + 3 * site, sums.forces, 3, share.weight);
    if (outputs.virials) add(outputs.virials + 9 * site, sums.virials, 9, share.weight);
    if (outputs.centroid_virials) {
      add(outputs.centroid_virials + 9 * site, sums.virials, 9, share.weight);
    }
    const Channels held = layout.held(outputs);
    for (int k = share.channels.first; share.channels.has(k); ++k) {
      if (!held.has(k)) continue;
      add(outputs.channel_forces + 3 * (site * held.count + k - held.first), sums.forces, 3, 1);
    }
  }
};

}  // namespace uqpot::math
