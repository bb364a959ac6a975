#include "core/spread.hpp"

#include <algorithm>
#include <cmath>

namespace uqpot {
namespace {

constexpr double kOwnShare = 1.0 / 6;  // of an atom's own difference, beside its neighbours'
constexpr double kLoneWeight = 1e-3;   // Neighbours whose weights add up to less fade out.

double square(const double* v) { return v[0] * v[0] + v[1] * v[1] + v[2] * v[2]; }

// One difference is a poor estimate of a variance, and nearby atoms have much the same one. So its
// mean square over the axes is averaged over the neighbours, with weights (1 - r²/cutoff²)².
double twin_variance(const Sites& sites, std::size_t site, const double* differences,
                     double cutoff) {
  const double *centre = sites.positions + 3 * site, inverse = 1 / (cutoff * cutoff);
  const int* const candidates = sites.candidates[site];
  const double own = square(differences + 3 * site);
  double total = kLoneWeight * own, weights = kLoneWeight;
  for (int k = 0; k < sites.counts[site]; ++k) {
    const std::size_t other = candidates[k] & sites.index_mask;
    const double* at = sites.positions + 3 * other;
    const double vector[] = {at[0] - centre[0], at[1] - centre[1], at[2] - centre[2]};
    const double inside = 1 - square(vector) * inverse;
    const double weight = inside * (inside + std::abs(inside)) / 2;  // with no branch to mispredict
    total += weight * square(differences + 3 * other);
    weights += weight;
  }
  return (kOwnShare * own + (1 - kOwnShare) * total / weights) / 3;
}

// Of one axis, whose forces lie three apart. `record` is the atom's spread record.
Variance channel_variance(const SpreadLayout& layout, const double* record, const double* forces) {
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

}  // namespace

bool takes_difference(const Model& model, const Outputs& outputs) {
  return model.spread.twin && outputs.channel_forces && !outputs.every_channel;
}

void form_departures(const Model& model, const Sites& sites, const Outputs& outputs) {
  const int n = int(model.network_weights.size());
  if (n == 1 || !outputs.spreads) return;
  const double scale = 1 / std::sqrt(n);
  const auto centre = [=](double* first, int step) {
    double mean = 0;
    for (int k = 0; k < n; ++k) mean += first[k * step] / n;
    for (int k = 0; k < n; ++k) first[k * step] = (first[k * step] - mean) * scale;
  };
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
  const double* record = outputs.spreads + site * layout.size();
  const double scale = model.elements[sites.elements[site]].force_scale;
  const bool widens = model.novelty_widens && outputs.novelty;
  const double widened = widens ? scale * std::max(outputs.novelty[site], 1.0) : scale;
  Variance raw;
  if (layout.twin) {
    raw.epistemic = twin_variance(sites, site, outputs.channel_forces, model.descriptor.reach);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!layout.twin) {
      const double* forces = outputs.channel_forces + 3 * site * layout.channels() + axis;
      raw = channel_variance(layout, record, forces);
    }
    const double aleatoric = record[SpreadLayout::kForceVariance + axis] + raw.aleatoric;
    axes[axis] = {raw.epistemic * widened * widened, aleatoric * scale * scale};
  }
}

}  // namespace uqpot
