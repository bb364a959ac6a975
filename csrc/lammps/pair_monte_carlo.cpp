// pair_style uqpot: what fix gcmc, fix sgcmc and their like need of it.
#include <algorithm>
#include <cmath>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "domain.h"
#include "error.h"
#include "fix.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {
namespace {

constexpr const char* kCountsId = "uqpot_type_counts";
// Of a chemical potential, in eV. The first is kT at 600 K, and past the second no sample is of
// use.
constexpr double kWideSigma = 0.05, kOpenSigma = 0.5;

}  // namespace

std::vector<double> PairUqpot::element_counts(const std::string& compute_id) const {
  Compute* by_type = modify->get_compute_by_id(compute_id);
  if (!by_type) error->all(FLERR, "uqpot needs its compute {}", compute_id);
  by_type->compute_vector();
  std::vector<double> counts(engine_->n_elements());
  for (int type = 1; type <= atom->ntypes; ++type) {
    if (element_of_type_[type] >= 0) counts[element_of_type_[type]] += by_type->vector[type - 1];
  }
  return counts;
}

void PairUqpot::watch_exchanges() {
  exchanges_ = {};
  if (!engine_->has_open_zeros()) return;
  for (const Fix* fix : modify->get_fix_list()) {
    const auto is_among = [&](std::initializer_list<std::string> styles) {
      return std::count(styles.begin(), styles.end(), fix->style) > 0;
    };
    if (is_among({"gcmc", "widom", "gemc", "charge/regulation"})) {
      exchanges_.fix_style = fix->style, exchanges_.changes_total = true;
    } else if (is_among({"atom/swap", "mol/swap", "sgcmc"}) && !exchanges_.changes_total) {
      exchanges_.fix_style = fix->style;
    }
  }
  if (!exchanges_.fix_style.empty() && !modify->get_compute_by_id(kCountsId)) {
    modify->add_compute(std::string(kCountsId) + " all count/type atom");
  }
}

// The fixes do not tell what they exchange, so it is read from the compositions that they try.
// Whole molecules of the data's own composition pass, as do swaps that keep each element's count.
void PairUqpot::check_exchange() {
  if (exchanges_.fix_style.empty()) return;
  std::vector<double> change = std::exchange(exchanges_.counts, element_counts(kCountsId));
  double total = 0, largest = 0;
  for (std::size_t k = 0; k < change.size(); ++k) {
    change[k] = exchanges_.counts[k] - change[k];
    total += change[k], largest = std::max(largest, std::abs(change[k]));
  }
  if (largest == 0 || (total != 0 && !exchanges_.changes_total)) return;
  const double sigma = std::sqrt(engine_->open_variance(change.data())) / largest;
  if (sigma < kWideSigma || (sigma < kOpenSigma && std::exchange(exchanges_.warned, true))) return;
  std::string listed;
  for (int k = 0; k < engine_->n_elements(); ++k) {
    if (change[k] != 0)
      listed += " " + std::string(engine_->symbol(k)) + (change[k] > 0 ? " +" : " ") +
                std::to_string(std::lround(change[k]));
  }
  constexpr const char* message =
      "uqpot: the composition changes by{} in this run with fix {}. The compositions of the "
      "model's training frames leave the chemical potential of that change open, with a sigma of "
      "{:.2g} eV for each atom. Train on frames of other compositions too";
  if (sigma >= kOpenSigma) error->all(FLERR, message, listed, exchanges_.fix_style, sigma);
  if (comm->me == 0) error->warning(FLERR, message, listed, exchanges_.fix_style, sigma);
}

// A swap changes the energy of ghosts, whose own neighbours must then be there too.
void PairUqpot::widen_ghosts_for_swaps() {
  const double needed = 2 * engine_->cutoff() + neighbor->skin;
  if (!engine_->is_local()) return;
  if (modify->get_fix_by_style("^sgcmc").empty() || comm->cutghostuser >= needed) return;
  comm->cutghostuser = needed;
  if (comm->me == 0) {
    utils::logmesg(lmp, "uqpot: ghost cutoff raised to {:.4g} Angstrom for fix sgcmc\n", needed);
  }
}

// fix gcmc tries a deletion by taking atoms out of every group, even "all", and so out of the
// others' neighbour lists. Their own energy has to go too.
void PairUqpot::choose_centres() {
  centres_.clear();
  for (int index = 0; index < list->inum; ++index) {
    if (atom->mask[list->ilist[index]] & 1) centres_.push_back(list->ilist[index]);
  }
}

double PairUqpot::compute_atomic_energy(int site, NeighList* with_ghosts) {
  if (!engine_->is_local()) {
    error->one(
        FLERR,
        "uqpot: with this model's charges, dispersion or second hop a swap changes the energy "
        "of distant atoms, so atomic/energy cannot give it. Use 'atomic/energy no' on one "
        "rank, or fix atom/swap on several, or train with --no-charges --no-dispersion "
        "--no-second-hop");
  }
  if (!own_rows_.empty()) {
    error->one(FLERR,
               "uqpot: fix sgcmc finds the atoms that a swap affects in LAMMPS's list, which lacks "
               "bonded pairs. Set 'special_bonds lj/coul 1 1 1', and exclude no molecule's pairs");
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!domain->periodicity[axis] || domain->prd[axis] >= 2 * engine_->cutoff()) continue;
    error->one(FLERR,
               "uqpot: local energy changes need a box of at least twice the cutoff, {:.4g} "
               "Angstrom, so that no atom sees two images of another",
               2 * engine_->cutoff());
  }
  const uqpot::Sites all = sites(with_ghosts);
  double energy = 0;
  reporting_faults([&] {
    energy = local_energies_.of(site, all, atom->type, element_of_type_.data(), *engine_);
  });
  return factor_ * energy;
}

}  // namespace LAMMPS_NS
