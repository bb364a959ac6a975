// From what the CPU's kernels give for each channel to an atom's force variances.
#pragma once

#include "core/model/model.hpp"

namespace uqpot {

// Whether a novelty above 1 multiplies the epistemic force sigma.
inline bool widens_sigma(const Model& model) {
  return model.novelty_widens && model.elements[0].novelty.n_outputs > 0;
}

// See math::Departures.
void form_departures(const Model& model, const Sites& sites, const Outputs& outputs);

// One centre's part of Engine::force_variances.
void set_force_variances(const Model& model, const Sites& sites, const Outputs& outputs,
                         std::size_t site, Variance* axes);

}  // namespace uqpot
