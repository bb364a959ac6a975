// From what the kernels give for each channel to an atom's force variances.
#pragma once

#include "core/engine.hpp"
#include "core/model.hpp"

namespace uqpot {

// Whether `outputs` takes a twin's one channel, which needs the model's forces too.
bool takes_difference(const Model& model, const Outputs& outputs);

// Turns the networks' own energies and forces into departures, as SpreadLayout describes them.
void form_departures(const Model& model, const Sites& sites, const Outputs& outputs);

// One centre's part of Engine::force_variances.
void set_force_variances(const Model& model, const Sites& sites, const Outputs& outputs,
                         std::size_t site, Variance* axes);

}  // namespace uqpot
