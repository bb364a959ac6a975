#include "core/hop/step.hpp"

#include "core/trust/spread.hpp"
#include "math/far_sums.hpp"

namespace uqpot {
namespace {

// The first three of each site's `width` forces gain `factor` times minus the gradient.
template <class Real>
void add_forces(const HopTask<Real>& task, double factor, double* forces, std::size_t width) {
  const HopList<Real>& list = task.list;
  for (std::size_t index = 0; index < list.centres.size(); ++index) {
    double total[3] = {};
    for (std::size_t k = list.firsts[index]; k < list.firsts[index + 1]; ++k) {
      for (int a = 0; a < 3; ++a) {
        const double part = factor * task.gradients[3 * k + a];
        forces[width * list.pairs[k].site + a] -= part, total[a] += part;
      }
    }
    for (int a = 0; a < 3; ++a) forces[width * list.centres[index] + a] += total[a];
  }
}

// Each pair's virial goes by `share` to the neighbour, and otherwise to the centre. Only all pairs
// together exert no torque, so the centre takes the symmetric part.
template <class Real>
void add_virials(const HopTask<Real>& task, double factor, double share, double* virials) {
  task.list.for_each_pair([&](std::size_t centre, const HopPair<Real>& u, std::size_t k) {
    const double unit[] = {u.x, u.y, u.z};
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) {
        const double part = factor * u.r * unit[a] * task.gradients[3 * k + b];
        virials[9 * std::size_t(u.site) + 3 * a + b] -= share * part;
        virials[9 * centre + 3 * a + b] -= (1 - share) / 2 * part;
        virials[9 * centre + 3 * b + a] -= (1 - share) / 2 * part;
      }
    }
  });
}

}  // namespace

template <class Real>
HopStep<Real>::HopStep(const Model& model)
    : model_(model), kernel_(std::get<cpu::RunHop<Real>>(cpu::chosen_backend().hop)) {
  const SecondHop& hop = model.second_hop;
  for (const SecondHop::Fit& fit : hop.fits) {
    weights_.push_back(hop.weights<Real>(fit, hop.reversed.data(), [&](const auto& array) {
      return arrays_.emplace_back(array.begin(), array.end()).data();
    }));
  }
}

template <class Real>
void HopStep<Real>::list_pairs(const Sites& sites, cpu::Range range, Share& share) const {
  share.list.clear();
  for (int index = range.begin; index < range.end; ++index) {
    const std::size_t centre = sites.centres[index];
    const int element = sites.elements[centre], first_kind = element * int(model_.elements.size());
    const double* const origin = sites.positions + 3 * centre;
    Near{sites, centre, model_.second_hop.reach}([&](int site, int other, double) {
      const double* const at = sites.positions + 3 * std::size_t(site);
      share.list.add_pair(Real(at[0] - origin[0]), Real(at[1] - origin[1]), Real(at[2] - origin[2]),
                          site, first_kind + other);
    });
    share.list.add_centre(int(centre), element);
  }
  share.gradients.resize(3 * share.list.pairs.size());
}

template <class Real>
void HopStep<Real>::run(const Sites& sites, const Outputs& outputs, const Exchange& host,
                        int n_threads) {
  const std::size_t n = sites.n_sites;
  const Channels held = model_.spread.held(outputs);
  shares_.resize(n_threads), energies_.resize(n), rows_.resize(HopRows<Real>::room(n));
  const auto rows = HopRows<Real>::in(rows_.data(), n);
  std::fill(rows.messages, rows.moments, Real(0));  // A site that is no centre sends nothing.
  parallel_.run(n_threads, sites.n_centres, {}, [&](int thread, cpu::Range range, double* const*) {
    list_pairs(sites, range, shares_[thread]);
  });
  for (std::size_t fit = 0; fit < weights_.size(); ++fit) {
    const FitShare share = model_.second_hop.fits[fit].share;
    if (share.weight == 0 && !outputs.spreads) continue;
    const auto task = [&](int thread) -> HopTask<Real> {
      Share& own = shares_[thread];
      return {own.list, weights_[fit], rows, energies_.data(), own.gradients.data()};
    };
    const auto run_pass = [&](HopPass pass) {
      parallel_.run(n_threads, sites.n_centres, {},
                    [&](int thread, cpu::Range, double* const*) { kernel_(pass, task(thread)); });
    };
    run_pass(HopPass::kSend);
    host.copy_rows_to_ghosts(rows.messages, kHopRow);
    run_pass(HopPass::kReceive);
    for (int k = 0; k < sites.n_centres; ++k) {
      const int centre = sites.centres[k];
      math::add_energy(share, model_.spread, outputs, centre, energies_[centre]);
    }
    if (!outputs.forces && held.count == 0) continue;
    host.copy_rows_to_ghosts(rows.received_seeds, kHopRow);
    parallel_.run(
        n_threads, sites, outputs, held.count,
        [&](int thread, cpu::Range, const Outputs& own) { pull(task(thread), share, own); });
  }
}

template <class Real>
void HopStep<Real>::pull(HopTask<Real> task, FitShare share, const Outputs& outputs) const {
  kernel_(HopPass::kPull, task);
  const Channels held = model_.spread.held(outputs);
  for (int k = 0; k < held.count; ++k) {
    if (!share.channels.has(held.first + k)) continue;
    add_forces(task, 1, outputs.channel_forces + 3 * k, 3 * held.count);
  }
  if (!outputs.forces || share.weight == 0) return;
  add_forces(task, share.weight, outputs.forces, 3);
  if (outputs.virials) add_virials(task, share.weight, 0.5, outputs.virials);
  if (!outputs.centroid_virials) return;
  add_virials(task, share.weight, 1, outputs.centroid_virials);
  for (task.axis = 0; task.axis < 3; ++task.axis) {
    kernel_(HopPass::kPull, task);
    add_forces(task, share.weight, outputs.centroid_virials + 3 * task.axis, 9);
  }
}

template <class Real>
double HopStep<Real>::bytes() const {
  double total = rows_.capacity() * sizeof(Real) + energies_.capacity() * sizeof(double);
  for (const auto& [list, gradients] : shares_) {
    total += list.pairs.capacity() * sizeof list.pairs[0] + gradients.capacity() * sizeof(Real);
  }
  return total;
}

template class HopStep<float>;
template class HopStep<double>;

}  // namespace uqpot
