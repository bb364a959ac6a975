#include "core/cpu_step.hpp"

#include <algorithm>

#include "core/trust/spread.hpp"
#include "math/far_sums.hpp"

namespace uqpot {

// Each is made when its precision first needs it.
const std::vector<std::unique_ptr<cpu::PotentialKernel>>& CpuStep::kernels(int n_threads) {
  auto& own = kernels_[double_precision_];
  while (int(own.size()) < n_threads) {
    own.emplace_back(cpu::chosen_backend().potential(model_, double_precision_));
  }
  return own;
}

FarSums CpuStep::far_sums(const Sites& sites, const Outputs& outputs) {
  FarSums sums{sites.n_sites, sites.n_sites, model_.long_range.count_fits(outputs.spreads),
               outputs.virials || outputs.centroid_virials,
               model_.long_range.first_fit(outputs.spreads)};
  sums.n_centres = sites.n_centres == 0
                       ? 0
                       : 1 + *std::max_element(sites.centres, sites.centres + sites.n_centres);
  far_sums_.assign(sums.room() + 1, 0.0);
  sums.memory = far_sums_.data();
  return sums;
}

// Returns the sites with only the neighbours inside the cutoff, which spares the next pass a
// search.
Sites CpuStep::find_gains(const Sites& sites, const FarSums& sums) {
  const int n_threads = thread_count(threads_, sites.n_centres);
  const auto& own = kernels(n_threads);
  counts_.resize(sums.n_centres), rows_.resize(sums.n_centres);
  shortlists_.resize(std::max<std::size_t>(shortlists_.size(), n_threads));
  parallel_.run(n_threads, sites.n_centres, {{sums.memory, sums.potentials_size()}},
                [&](int thread, cpu::Range range, double* const* copies) {
                  shortlists_[thread].restart(counts_.data(), rows_.data());
                  own[thread]->transfer(sites, range, {sums.first_fit, sums.n_fits}, copies[0],
                                        shortlists_[thread]);
                });
  Sites near = sites;
  near.counts = counts_.data(), near.candidates = rows_.data(), near.sifted = true;
  return near;
}

void CpuStep::run(const Sites& sites, Outputs outputs, const Exchange& host, const Far& far) {
  if (model_.spread.takes_difference(outputs) && !outputs.forces) {
    forces_.assign(3 * std::size_t(sites.n_sites) + 1, 0.0);
    outputs.forces = forces_.data();
  }
  const LongRange& terms = model_.long_range;
  Sites near = sites;
  FarSums sums;
  if (!terms.fits.empty()) {
    sums = far_sums(sites, outputs);
    if (terms.coulomb) near = find_gains(sites, sums);
    far_step_.wants_virial = far.virial || far.channel_virials;
    far_step_.run({terms, far, sites.elements, host, double_precision_, threads_}, sums);
    if (far_step_.wants_virial) add_far_virials(far, sums);
  }
  const int n_threads = thread_count(threads_, sites.n_centres);
  const auto& own = kernels(n_threads);
  parallel_.run(n_threads, near, outputs, model_.spread.held(outputs).count,
                [&](int thread, cpu::Range range, const Outputs& part) {
                  own[thread]->run(near, range, sums, part);
                });
  if (!model_.second_hop.fits.empty()) {
    double_precision_ ? hop<double>(near, outputs, host) : hop<float>(near, outputs, host);
  }
  for (int fit = sums.first_fit; fit < sums.n_fits; ++fit) {
    const math::AddFarSums add{sums[fit], terms.fits[fit].share, model_.spread, outputs};
    for (int k = 0; k < sites.n_centres; ++k) add.of_centre(sites.centres[k]);
  }
  form_departures(model_, sites, outputs);
}

void CpuStep::add_far_virials(const Far& far, const FarSums& sums) {
  far_step_.leave_out_moments(far, sums);
  const auto put = [](const std::vector<double>& row, int index, double* rows) {
    std::copy(row.begin(), row.end(), rows + index * row.size());
  };
  const LongRange& terms = model_.long_range;
  for (int k = 0; k < far.n_structures; ++k) {
    if (far.virial) put(far_step_.virial(terms, k), k, far.virial);
    if (far.channel_virials) {
      put(far_step_.channel_virials(terms, k, model_.spread.channels()), k, far.channel_virials);
    }
  }
}

template <class Real>
void CpuStep::hop(const Sites& sites, const Outputs& outputs, const Exchange& host) {
  auto& step = std::get<std::optional<HopStep<Real>>>(hops_);
  if (!step) step.emplace(model_);
  step->run(sites, outputs, host, thread_count(threads_, sites.n_centres));
}

void CpuStep::local_energies(const Sites& sites, double* energies) {
  Outputs outputs;
  outputs.energies = energies;
  kernels(1)[0]->run(sites, {0, sites.n_centres}, {}, outputs);
}

// They are the forces in a uniform field, in which a site's potential is minus its coordinate.
void CpuStep::born_charges(const Sites& sites, const Exchange& host, const Far& far, double* born) {
  const LongRange& terms = model_.long_range;
  const FarSums sums = far_sums(sites, {});
  const Sites near = find_gains(sites, sums);
  const std::size_t n = sites.n_sites;
  std::vector<double> potentials(n), forces;
  for (int fit = sums.first_fit; fit < sums.n_fits; ++fit) {
    double* const charges = sums[fit].potentials;
    FarStep::to_charges({terms, far, sites.elements, host, true, threads_}, fit, charges);
    for (int axis = 0; axis < 3; ++axis) {
      for (std::size_t site = 0; site < n; ++site)
        potentials[site] = -sites.positions[3 * site + axis];
      forces.assign(3 * n + 1, 0.0);
      kernels(1)[0]->pull_transfers(near, fit, potentials.data(), forces.data());
      host.sum_onto_owners(forces.data(), 3);
      for (int k = 0; k < sites.n_centres; ++k) {
        const std::size_t site = sites.centres[k];
        forces[3 * site + axis] += charges[site];
        for (int a = 0; a < 3; ++a) {
          born[9 * site + 3 * axis + a] += terms.fits[fit].share.weight * forces[3 * site + a];
        }
      }
    }
  }
}

double CpuStep::term_bytes() const {
  double bytes = far_step_.bytes() + far_sums_.capacity() * sizeof(double) +
                 counts_.capacity() * (sizeof(int) + sizeof(int*));
  for (const cpu::Shortlist& list : shortlists_) bytes += list.bytes();
  if (hops_.first) bytes += hops_.first->bytes();
  if (hops_.second) bytes += hops_.second->bytes();
  return bytes;
}

}  // namespace uqpot
