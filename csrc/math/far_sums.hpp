// Adds what one fit's charges and dispersion give at fixed charges to a step's outputs.
#pragma once

#include "core/model/long_range.hpp"
#include "math/common.hpp"

namespace uqpot::math {

struct AddFarSums {
  FarSums::Fit sums;
  FitShare share;
  SpreadLayout layout;
  Outputs outputs;

  // The networks' channels still hold their own energies and forces.
  UQPOT_MEMBER void of_centre(std::size_t site) const {
    const auto add = [&](double* to, const double* from, int width, double weight) {
      for (int k = 0; k < width; ++k) to[k] += weight * from[site * width + k];
    };
    if (outputs.energies) add(outputs.energies + site, sums.energies, 1, share.weight);
    if (outputs.forces) add(outputs.forces + 3 * site, sums.forces, 3, share.weight);
    if (outputs.virials) add(outputs.virials + 9 * site, sums.virials, 9, share.weight);
    if (outputs.centroid_virials) {
      add(outputs.centroid_virials + 9 * site, sums.virials, 9, share.weight);
    }
    const Channels held = layout.held(outputs);
    for (int k = share.channels.first; outputs.spreads && share.channels.has(k); ++k) {
      add(outputs.spreads + site * layout.size() + SpreadLayout::kChannels + k, sums.energies, 1,
          1);
      if (!held.has(k)) continue;
      add(outputs.channel_forces + 3 * (site * held.count + k - held.first), sums.forces, 3, 1);
    }
  }
};

}  // namespace uqpot::math
