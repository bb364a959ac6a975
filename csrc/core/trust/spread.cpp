#include "core/trust/spread.hpp"

#include "math/spread.hpp"

namespace uqpot {

void form_departures(const Model& model, const Sites& sites, const Outputs& outputs) {
  const math::Departures departures{model.spread, int(model.network_weights.size()), outputs};
  if (!departures.are_needed()) return;
  for (int index = 0; index < sites.n_centres; ++index)
    departures.of_energies(sites.centres[index]);
  for (int site = 0; outputs.channel_forces && site < sites.n_sites; ++site) {
    for (int axis = 0; axis < 3; ++axis) departures.of_forces(site, axis);
  }
}

void set_force_variances(const Model& model, const Trust& trust, const Sites& sites,
                         const Outputs& outputs, int n_threads, Variance* axes, Doubt* doubts) {
  const math::ForceVariances formula{model.spread,
                                     model.descriptor.reach,
                                     trust.of_sigma,
                                     trust.of_doubt,
                                     trust.elements.data(),
                                     outputs,
                                     axes,
                                     doubts};
#pragma omp parallel for num_threads(n_threads)
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t site = sites.centres[index];
    formula.set(site, sites.elements[site], [&](auto visit) {
      const double* centre = sites.positions + 3 * site;
      const int* const candidates = sites.candidates[site];
      for (int k = 0; k < sites.counts[site]; ++k) {
        const std::size_t other = candidates[k] & sites.index_mask;
        const double* at = sites.positions + 3 * other;
        const double vector[] = {at[0] - centre[0], at[1] - centre[1], at[2] - centre[2]};
        visit(other, math::TwinVariance::square(vector));
      }
    });
  }
}

}  // namespace uqpot
