#include "core/spread.hpp"

#include "math/spread.hpp"

namespace uqpot {
namespace {

double twin_variance(const Sites& sites, std::size_t site, const double* differences,
                     double cutoff) {
  const double* centre = sites.positions + 3 * site;
  const int* const candidates = sites.candidates[site];
  math::TwinVariance variance(differences + 3 * site, cutoff);
  for (int k = 0; k < sites.counts[site]; ++k) {
    const std::size_t other = candidates[k] & sites.index_mask;
    const double* at = sites.positions + 3 * other;
    const double vector[] = {at[0] - centre[0], at[1] - centre[1], at[2] - centre[2]};
    variance.include(differences + 3 * other, variance.square(vector));
  }
  return variance.value();
}

}  // namespace

bool takes_difference(const Model& model, const Outputs& outputs) {
  return model.spread.twin && outputs.channel_forces && !outputs.every_channel;
}

void form_departures(const Model& model, const Sites& sites, const Outputs& outputs) {
  const int n = int(model.network_weights.size());
  if (n == 1 || !outputs.spreads) return;
  const auto centre = [=](double* first, int step) { math::to_departures(first, n, step); };
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t site = sites.centres[index];
    centre(outputs.spreads + site * model.spread.size() + SpreadLayout::kChannels, 1);
  }
  const std::size_t n_sites = sites.n_sites;
  if (takes_difference(model, outputs)) {
    // The second network has no added terms, so sigma is large wherever the core takes over.
    for (std::size_t k = 0; k < 3 * n_sites; ++k) outputs.channel_forces[k] -= outputs.forces[k];
    return;
  }
  for (std::size_t site = 0; outputs.channel_forces && site < n_sites; ++site) {
    for (int axis = 0; axis < 3; ++axis) {
      centre(outputs.channel_forces + 3 * site * model.spread.channels() + axis, 3);
    }
  }
}

void set_force_variances(const Model& model, const Sites& sites, const Outputs& outputs,
                         std::size_t site, Variance* axes) {
  const SpreadLayout& layout = model.spread;
  const double twin =
      layout.twin ? twin_variance(sites, site, outputs.channel_forces, model.descriptor.reach) : 0;
  math::calibrated_variances(layout, outputs.spreads + site * layout.size(),
                             outputs.channel_forces + 3 * site * layout.force_channels(), twin,
                             model.elements[sites.elements[site]].force_scale,
                             model.novelty_widens && outputs.novelty ? outputs.novelty[site] : 1,
                             axes);
}

}  // namespace uqpot
