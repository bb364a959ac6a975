#include "pair_uqpot.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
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

void PairUqpot::compute(int eflag, int vflag) {
  ev_init(eflag, vflag);
  evaluated_ = false;
  local_energies_.forget();
  final_positions_.clear();
  check_heat_flux();
  check_exchange();
  choose_precision();
  step_ = update->ntimestep;
  factor_ = energy_unit_ * uniform_scale();
  hybrid_factor_ = hybrid_factor();
  n_owned_ = atom->nlocal;
  const bool new_list = neighbor->ago == 0 || neighbor->ncalls != list_builds_;
  if (new_list) ++list_stamp_;
  if (uses_list_) choose_centres();
  const std::size_t n_sites = atom->nlocal + atom->nghost;
  double* positions = nullptr;
  if (on_gpu_) {
    reporting_faults([&] { positions = engine_->gpu()->stage(int(n_sites)); });
  } else {
    copied_positions_.resize(3 * n_sites);
    positions = copied_positions_.data();
  }
  if (n_sites > 0) std::copy_n(atom->x[0], 3 * n_sites, positions);
  positions_ = positions;
  elements_.resize(n_sites);
  for (std::size_t site = 0; site < n_sites; ++site) {
    elements_[site] = element_of_type_[atom->type[site]];
  }
  if (new_list) list_neighbours();
  prepare_long_range();

  computed_ = {};
  const Found found = evaluate(true, due_this_step());
  evaluated_ = true;
  list_builds_ = neighbor->ncalls;
  tally(found);
}

// A compute or fix that is due on this step gets its signals from the pass that makes the forces.
Signals PairUqpot::due_this_step() const {
  Signals due;
  for (Compute* compute : modify->get_compute_list()) {
    auto* watcher = dynamic_cast<ComputeUqpotAtom*>(compute);
    if (watcher && watcher->matchstep(update->ntimestep)) due |= watcher->signals();
  }
  for (Fix* fix : modify->get_fix_list()) {
    if (auto* watcher = dynamic_cast<SignalWatcher*>(fix)) due |= watcher->due(update->ntimestep);
  }
  return due;
}

void PairUqpot::form_variances() {
  ghosts_.sum_onto_owners(channel_forces, 3 * engine_->spread().force_channels());
  if (engine_->reads(computed_.doubt).remoteness) ghosts_.sum_onto_owners(model_forces_, 3);
  if (on_gpu_) {
    return reporting_faults([&] {
      const uqpot::Downloads got = engine_->gpu()->variances(computed_.doubt, ghosts_);
      variances = reinterpret_cast<const uqpot::Variance*>(got[uqpot::kVariances].values);
      doubts_ = reinterpret_cast<const uqpot::Doubt*>(got[uqpot::kDoubts].values);
    });
  }
  uqpot::Outputs outputs;
  outputs.spreads = spreads, outputs.channel_forces = channel_forces;
  outputs.forces = model_forces_;
  outputs.novelty = novelty, outputs.remoteness = remoteness_.data();
  variances_.resize(3 * std::size_t(n_owned_) + 1);
  host_doubts_.resize(std::size_t(n_owned_) + 1);
  uqpot::Doubt* const doubts = computed_.doubt ? host_doubts_.data() : nullptr;
  engine_->force_variances(sites(list), outputs, ghosts_, variances_.data(), doubts);
  variances = variances_.data(), doubts_ = doubts;
}

void PairUqpot::require_doubt() const {
  if (engine_->has_doubt()) return;
  error->all(FLERR, "This uqpot model has no doubt. Add uncertainty with 'uqpot calibrate'");
}

const uqpot::Doubt* PairUqpot::doubts() {
  Signals wanted;
  wanted.doubt = true;
  update_signals(wanted);
  if (!variances) form_variances();
  return doubts_;
}

std::string PairUqpot::cause(int site) {
  // Where the GPU keeps the list, every site is a candidate.
  std::vector<int> all(uses_list_ ? 0 : elements_.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> counts(all.size(), int(all.size()));
  const std::vector<const int*> rows(all.size(), all.data());
  const uqpot::Sites unlisted{int(all.size()), positions_,    elements_.data(), 1,
                              &site,           counts.data(), rows.data()};
  std::string words;
  reporting_faults(
      [&] { words = engine_->cause(uses_list_ ? sites(list) : unlisted, site, doubts_[site]); });
  return words;
}

std::vector<double> PairUqpot::core_marks() {
  std::vector<double> marks(elements_.size());
  reporting_faults([&] {
    if (!on_gpu_) return engine_->mark_cores(sites(list), marks.data());
    std::copy_n(engine_->gpu()->core_marks().values, marks.size(), marks.data());
  });
  ghosts_.sum_onto_owners(marks.data(), 1);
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

PairUqpot::Found PairUqpot::evaluate(bool with_forces, Signals signals) {
  if (signals.doubt) require_doubt();
  signals.sigma |= signals.doubt;
  signals.doubt |= signals.sigma && computed_.doubt;
  signals.novelty |= signals.sigma && engine_->reads(signals.doubt).novelty;
  signals.spreads |= signals.sigma && !on_gpu_;
  Found found;
  reporting_faults([&] {
    found = on_gpu_ ? evaluate_on_gpu(with_forces, signals) : evaluate_on_cpu(with_forces, signals);
  });
  if (signals.novelty) novelty = found.novelty, computed_.novelty = true;
  if (signals.spreads) spreads = found.spreads, computed_.spreads = true;
  if (signals.sigma) {
    channel_forces = found.channel_forces, variances = nullptr, computed_.sigma = true;
    model_forces_ = found.forces, computed_.doubt = signals.doubt;
  }
  return found;
}

uqpot::Far PairUqpot::far(bool with_charges) {
  uqpot::Far found = far_.far();
  if (with_charges && engine_->has_charges()) charges = found.charges = zeroed(charges_, n_owned_);
  return found;
}

PairUqpot::Found PairUqpot::evaluate_on_cpu(bool with_forces, Signals signals) {
  const std::size_t n_sites = elements_.size();
  Found found;
  if (with_forces || signals.doubt) found.forces = zeroed(forces_, 3 * n_sites);
  if (with_forces) {
    if (eflag_either) found.energies = zeroed(energies_, n_owned_);
    if (vflag_atom) found.virials = zeroed(virials_, 9 * n_sites);
    if (cvflag_atom) found.centroid_virials = zeroed(centroid_virials_, 9 * n_sites);
  }
  if (signals.novelty) found.novelty = zeroed(novelty_, n_owned_);
  if (signals.sigma) {
    if (engine_->reads(signals.doubt).remoteness) found.remoteness = zeroed(remoteness_, n_owned_);
    found.spreads = zeroed(spreads_, std::size_t(n_owned_) * engine_->spread().size());
    found.channel_forces =
        zeroed(channel_forces_, 3 * n_sites * engine_->spread().force_channels());
  }
  uqpot::Far far = this->far(with_forces);
  if (with_forces && vflag_global) far.virial = found.far_virial.data();
  engine_->evaluate(sites(list), found, ghosts_, far);
  return found;
}

void PairUqpot::tally(const Found& found) {
  const std::size_t n_sites = elements_.size();
  const double unit = factor_;
  double* const total = n_sites > 0 ? atom->f[0] : nullptr;
  for (std::size_t k = 0; k < 3 * n_sites; ++k) total[k] += unit * found.forces[k];
  if (found.total_energy) eng_vdwl += unit * *found.total_energy;
  for (int site = 0; found.energies && site < n_owned_; ++site) {
    if (eflag_global && !found.total_energy) eng_vdwl += unit * found.energies[site];
    if (eflag_atom) eatom[site] += unit * found.energies[site];
  }
  const bool sums_virial = vflag_global && !found.strain_gradient;
  for (std::size_t site = 0; (sums_virial || vflag_atom || cvflag_atom) && site < n_sites; ++site) {
    for (int k = 0; k < 9; ++k) {
      const int a = kComponents[k] / 3, b = kComponents[k] % 3;
      if (k < 6 && sums_virial)
        virial[k] += unit * positions_[3 * site + a] * found.forces[3 * site + b];
      if (k < 6 && vflag_atom) vatom[site][k] += unit * found.virials[9 * site + kComponents[k]];
      if (cvflag_atom) cvatom[site][k] += unit * found.centroid_virials[9 * site + kComponents[k]];
    }
  }
  for (int k = 0; k < 6; ++k) virial[k] += unit * found.far_virial[kComponents[k]];
  if (found.strain_gradient) {
    for (int k = 0; k < 6; ++k) virial[k] -= unit * found.strain_gradient[k < 3 ? k : 8 - k];
  } else if (vflag_fdotr) {
    virial_fdotr_compute();
  }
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
  const double* positions = ended ? final_positions_.data() : positions_;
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
  const bool spreads_missing = wanted.spreads && !computed_.spreads;
  const Signals missing{(wanted.sigma && !computed_.sigma) || spreads_missing,
                        wanted.novelty && !computed_.novelty, spreads_missing,
                        wanted.doubt && !computed_.doubt};
  if (missing.sigma || missing.novelty || missing.doubt) evaluate(false, missing);
}

double PairUqpot::memory_usage() {
  double bytes = Pair::memory_usage() + (engine_ ? engine_->term_bytes() : 0) +
                 (elements_.capacity() + own_entries_.capacity()) * sizeof(int) +
                 variances_.capacity() * sizeof(uqpot::Variance) +
                 host_doubts_.capacity() * sizeof(uqpot::Doubt);
  for (const auto* array :
       {&novelty_, &remoteness_, &spreads_, &channel_forces_, &copied_positions_, &final_positions_,
        &forces_, &energies_, &virials_, &centroid_virials_, &charges_}) {
    bytes += array->capacity() * sizeof(double);
  }
  return bytes;
}

}  // namespace LAMMPS_NS
