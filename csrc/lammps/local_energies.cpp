#include "local_energies.hpp"

#include <utility>

namespace uqpot {

double LocalEnergies::of(int site, const Sites& sites, const int* types, const int* element_of_type,
                         Engine& engine) {
  if (records_.empty()) {
    const std::size_t n = sites.n_sites;
    records_.resize(n), elements_.resize(n), counts_.resize(n), rows_.resize(n),
        energies_.resize(n);
  }
  due_.clear();
  const auto consider = [&](int candidate) {
    if (!records_[candidate].listed) list_neighbours(candidate, sites, engine.cutoff());
    if (!recall(candidate, types)) due_.push_back(candidate);
  };
  consider(site);
  if (due_.empty()) return records_[site].latest.energy;
  for (int neighbour : records_[site].neighbours) consider(neighbour);

  for (int centre : due_) {
    elements_[centre] = element_of_type[types[centre]];
    for (int other : records_[centre].neighbours) elements_[other] = element_of_type[types[other]];
  }
  engine.local_energies({sites.n_sites, sites.positions, elements_.data(), int(due_.size()),
                         due_.data(), counts_.data(), rows_.data()},
                        energies_.data());
  for (int centre : due_) records_[centre].latest.energy = energies_[centre];
  return records_[site].latest.energy;
}

void LocalEnergies::list_neighbours(int site, const Sites& sites, double cutoff) {
  Record& record = records_[site];
  const double* origin = sites.positions + 3 * std::size_t(site);
  for (int k = 0; k < sites.counts[site]; ++k) {
    const int other = sites.candidates[site][k] & sites.index_mask;
    const double* at = sites.positions + 3 * std::size_t(other);
    const double x = at[0] - origin[0], y = at[1] - origin[1], z = at[2] - origin[2];
    if (!(x * x + y * y + z * z >= cutoff * cutoff)) record.neighbours.push_back(other);
  }
  record.listed = true;
  counts_[site] = int(record.neighbours.size());
  rows_[site] = record.neighbours.data();
}

// Makes the present pattern the site's latest, and says whether its energy is known.
bool LocalEnergies::recall(int site, const int* types) {
  Record& record = records_[site];
  std::uint64_t pattern = types[site];
  for (int other : record.neighbours) {
    pattern *= 0x9e3779b97f4a7c15;
    pattern = (pattern ^ pattern >> 32) + types[other];
  }
  pattern |= std::uint64_t(1) << 63;
  if (record.latest.pattern == pattern) return true;
  std::swap(record.latest, record.earlier);
  return std::exchange(record.latest.pattern, pattern) == pattern;
}

}  // namespace uqpot
