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

void run_second_pass(const math::SecondPass& pass, const Sites& sites, const Exchange& host,
                     int n_threads) {
#pragma omp parallel for num_threads(n_threads)
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t site = sites.centres[index];
    double measures[math::count_measures(kMaxElements + 1)];
    pass.set_local(site, sites.elements[site], Near{sites, site, pass.layout.cutoff}, measures);
  }
  if (pass.reads_neighbours()) {
    host.copy_to_ghosts(reinterpret_cast<double*>(pass.locals), math::Local::kColumns);
  }
#pragma omp parallel for num_threads(n_threads)
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t site = sites.centres[index];
    pass.finish(site, sites.elements[site], Near{sites, site, pass.layout.cutoff});
  }
}

}  // namespace uqpot
