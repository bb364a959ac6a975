#include "core/spread.hpp"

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

void set_force_variances(const Model& model, const Sites& sites, const Outputs& outputs,
                         std::size_t site, Variance* axes) {
  const auto for_each_neighbour = [&](auto visit) {
    const double* centre = sites.positions + 3 * site;
    const int* const candidates = sites.candidates[site];
    for (int k = 0; k < sites.counts[site]; ++k) {
      const std::size_t other = candidates[k] & sites.index_mask;
      const double* at = sites.positions + 3 * other;
      const double vector[] = {at[0] - centre[0], at[1] - centre[1], at[2] - centre[2]};
      visit(other, math::TwinVariance::square(vector));
    }
  };
  const math::ForceVariances variances{model.spread, model.descriptor.reach, widens_sigma(model),
                                       outputs};
  variances.set(site, model.elements[sites.elements[site]].force_scale, for_each_neighbour, axes);
}

}  // namespace uqpot
