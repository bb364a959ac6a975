// From what the CPU's kernels give for each channel to an atom's force variances and doubt.
#pragma once

#include "core/trust/trust.hpp"

namespace uqpot {

// See math::Departures.
void form_departures(const Model& model, const Sites& sites, const Outputs& outputs);

// See Engine::force_variances.
void set_force_variances(const Model& model, const Trust& trust, const Sites& sites,
                         const Outputs& outputs, int n_threads, Variance* axes, Doubt* doubts);

}  // namespace uqpot
