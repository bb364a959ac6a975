#include "pair_uqpot.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "atom.h"
#include "compute_atom.hpp"
#include "error.h"
#include "fix.h"
#include "force.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "update.h"

namespace LAMMPS_NS {
namespace {

// Row-major positions of LAMMPS's tensor components: xx yy zz xy xz yz yx zx zy.
constexpr int kComponents[9] = {0, 4, 8, 1, 2, 5, 3, 6, 7};

// Never null, so that a rank without atoms asks for the same outputs as the others.
double* zeroed(std::vector<double>& array, std::size_t size) {
  array.assign(size + 1, 0.0);
  return array.data();
}

}  // namespace

PairUqpot& PairUqpot::find(LAMMPS* lmp) {
  auto* pair =
      lmp->force->pair ? dynamic_cast<PairUqpot*>(lmp->force->pair_match("uqpot", 1)) : nullptr;
  if (!pair || !pair->engine_) {
    lmp->error->all(FLERR, "uqpot computes need exactly one pair_style uqpot, and its pair_coeff");
  }
  return *pair;
}

// Whether an integrator wants these forces. Set-up, minimisers and finite differences are no steps
// of dynamics, and nor is any further evaluation within a step. A fix that has asked for new
// neighbour lists on this step is about to compare energies, as all those of Monte Carlo do.
bool PairUqpot::is_time_step() const {
  if (update->whichflag != 1 || update->setupflag || update->ntimestep == step_) return false;
  bool integrates = false;
  for (int index = 0; index < modify->nfix; ++index) {
    const Fix& fix = *modify->fix[index];
    if (fix.force_reneighbor && fix.next_reneighbor == update->ntimestep) return false;
    integrates |= fix.time_integrate != 0;
  }
  return integrates;
}

void PairUqpot::compute(int eflag, int vflag) {
  ev_init(eflag, vflag);
  evaluated_ = false;
  local_energies_.forget();
  final_positions_.clear();
  if (precision_ == Precision::kAuto) engine_->set_double_precision(!is_time_step());
  step_ = update->ntimestep;
  factor_ = energy_unit_ * uniform_scale();
  hybrid_factor_ = hybrid_factor();
  n_owned_ = atom->nlocal;
  if (neighbor->ago == 0 || neighbor->ncalls != list_builds_) ++list_stamp_;
  choose_centres();
  const std::size_t n_sites = atom->nlocal + atom->nghost;
  positions_.resize(3 * n_sites);
  elements_.resize(n_sites);
  if (n_sites > 0) std::copy_n(atom->x[0], 3 * n_sites, positions_.data());
  for (std::size_t site = 0; site < n_sites; ++site) {
    elements_[site] = element_of_type_[atom->type[site]];
  }

  uqpot::Outputs outputs;
  outputs.forces = zeroed(forces_, 3 * n_sites);
  if (eflag_either) outputs.energies = zeroed(energies_, n_owned_);
  if (vflag_atom) outputs.virials = zeroed(virials_, 9 * n_sites);
  if (cvflag_atom) outputs.centroid_virials = zeroed(centroid_virials_, 9 * n_sites);
  computed_ = {};
  evaluate(outputs, due_this_step());
  evaluated_ = true;
  list_builds_ = neighbor->ncalls;
  tally(outputs);
}

// A compute that is due on this step gets its signals from the pass that makes the forces.
Signals PairUqpot::due_this_step() const {
  Signals due;
  for (int index = 0; index < modify->ncompute; ++index) {
    auto* watcher = dynamic_cast<ComputeUqpotAtom*>(modify->compute[index]);
    if (!watcher || !watcher->matchstep(update->ntimestep)) continue;
    due.sigma |= watcher->signals().sigma;
    due.novelty |= watcher->signals().novelty;
  }
  return due;
}

uqpot::Sites PairUqpot::sites() const {
  return {int(elements_.size()), positions_.data(), elements_.data(),
          int(centres_.size()),  centres_.data(),   list->numneigh,
          list->firstneigh,      NEIGHMASK,         list_stamp_};
}

void PairUqpot::form_variances() {
  uqpot::Outputs outputs;
  outputs.spreads = spreads.data();
  outputs.channel_forces = channel_forces.data();
  if (engine_->novelty_widens()) outputs.novelty = novelty.data();
  variances.resize(3 * std::size_t(n_owned_));
  engine_->force_variances(sites(), outputs, variances.data());
  has_variances = true;
}

std::vector<double> PairUqpot::core_marks() const {
  std::vector<double> marks(elements_.size());
  engine_->mark_cores(sites(), marks.data());
  return marks;
}

void PairUqpot::reporting_faults(const std::function<void()>& work) {
  try {
    work();
  } catch (const uqpot::GeometryError& fault) {
    local_energies_.forget();
    const std::string other =
        fault.other < 0 ? "" : " and " + std::to_string(atom->tag[fault.other]);
    error->one(FLERR, "uqpot: atom ID {}{} at step {}: {}", atom->tag[fault.site], other,
               update->ntimestep, fault.what());
  } catch (const std::exception& failure) {
    error->one(FLERR, "uqpot: {}", failure.what());
  }
}

void PairUqpot::evaluate(uqpot::Outputs outputs, Signals signals) {
  const std::size_t n_sites = elements_.size();
  signals.novelty |= signals.sigma && engine_->novelty_widens();
  if (signals.novelty) outputs.novelty = zeroed(novelty, n_owned_);
  if (signals.sigma) {
    outputs.spreads = zeroed(spreads, std::size_t(n_owned_) * engine_->spread().size());
    outputs.channel_forces =
        zeroed(channel_forces, 3 * n_sites * engine_->spread().force_channels());
    has_variances = false;
  }
  reporting_faults([&] { engine_->evaluate(sites(), outputs); });
  computed_.sigma |= signals.sigma;
  computed_.novelty |= signals.novelty;
}

void PairUqpot::tally(const uqpot::Outputs& outputs) {
  const std::size_t n_sites = elements_.size();
  const double unit = factor_;
  double* const total = n_sites > 0 ? atom->f[0] : nullptr;
  for (std::size_t k = 0; k < 3 * n_sites; ++k) total[k] += unit * outputs.forces[k];
  for (int site = 0; outputs.energies && site < n_owned_; ++site) {
    if (eflag_global) eng_vdwl += unit * outputs.energies[site];
    if (eflag_atom) eatom[site] += unit * outputs.energies[site];
  }
  for (std::size_t site = 0; (vflag_global || vflag_atom || cvflag_atom) && site < n_sites;
       ++site) {
    for (int k = 0; k < 9; ++k) {
      const int a = kComponents[k] / 3, b = kComponents[k] % 3;
      if (k < 6 && vflag_global)
        virial[k] += unit * positions_[3 * site + a] * forces_[3 * site + b];
      if (k < 6 && vflag_atom) vatom[site][k] += unit * virials_[9 * site + kComponents[k]];
      if (cvflag_atom) cvatom[site][k] += unit * centroid_virials_[9 * site + kComponents[k]];
    }
  }
  if (vflag_fdotr) virial_fdotr_compute();
}

// Within a step, fixes may move atoms or change types after the forces, and the signals belong with
// the forces. So what counts as a change is one that comes after the run's end.
void PairUqpot::finish() {
  if (!final_positions_.empty() || n_owned_ == 0 || n_owned_ != atom->nlocal) return;
  final_positions_.assign(atom->x[0], atom->x[0] + 3 * std::size_t(n_owned_));
  final_elements_.resize(n_owned_);
  for (int site = 0; site < n_owned_; ++site) {
    final_elements_[site] = element_of_type_[atom->type[site]];
  }
}

bool PairUqpot::atoms_unchanged() const {
  if (!evaluated_ || n_owned_ != atom->nlocal || list_builds_ != neighbor->ncalls) return false;
  if (update->whichflag != 0) return true;
  if (elements_.size() != std::size_t(atom->nlocal + atom->nghost)) return false;
  const bool ended = !final_positions_.empty();
  const std::vector<int>& elements = ended ? final_elements_ : elements_;
  const std::vector<double>& positions = ended ? final_positions_ : positions_;
  for (int site = 0; site < n_owned_; ++site) {
    if (elements[site] != element_of_type_[atom->type[site]]) return false;
    for (int axis = 0; axis < 3; ++axis) {
      if (!(std::abs(atom->x[site][axis] - positions[3 * site + axis]) < 1e-8)) return false;
    }
  }
  return true;
}

void PairUqpot::update_signals(Signals wanted) {
  if (!atoms_unchanged()) {
    error->one(FLERR,
               "uqpot: atoms or settings have changed since forces were last computed, so the "
               "uncertainty would be stale. Add 'run 0' before this command");
  }
  const Signals missing{wanted.sigma && !computed_.sigma, wanted.novelty && !computed_.novelty};
  if (missing.sigma || missing.novelty) evaluate({}, missing);
}

double PairUqpot::memory_usage() {
  double bytes = Pair::memory_usage() + elements_.capacity() * sizeof(int) +
                 variances.capacity() * sizeof(uqpot::Variance);
  for (const auto* array : {&novelty, &spreads, &channel_forces, &positions_, &final_positions_,
                            &forces_, &energies_, &virials_, &centroid_virials_}) {
    bytes += array->capacity() * sizeof(double);
  }
  return bytes;
}

}  // namespace LAMMPS_NS
