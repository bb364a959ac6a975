#include "pair_uqpot.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "atom.h"
#include "comm.h"
#include "compute_atom.hpp"
#include "error.h"
#include "force.h"
#include "memory.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "update.h"

namespace LAMMPS_NS {
namespace {

constexpr double kKcalPerMolInEv = 23.060549;

// Row-major positions of LAMMPS's tensor components: xx yy zz xy xz yz yx zx zy.
constexpr int kComponents[9] = {0, 4, 8, 1, 2, 5, 3, 6, 7};

// Never null, so that a rank without atoms asks for the same outputs as the others.
double* zeroed(std::vector<double>& array, std::size_t size) {
  array.assign(size + 1, 0.0);
  return array.data();
}

// This rank's number on its node, as the usual launchers state it.
int local_rank(int otherwise) {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(name)) return std::abs(std::atoi(value));
  }
  return otherwise;
}

}  // namespace

PairUqpot::PairUqpot(LAMMPS* lmp) : Pair(lmp) {
  single_enable = 0;
  restartinfo = 0;
  one_coeff = 1;
  manybody_flag = 1;
  centroidstressflag = CENTROID_AVAIL;
}

PairUqpot::~PairUqpot() {
  if (!allocated) return;
  memory->destroy(setflag);
  memory->destroy(cutsq);
}

PairUqpot& PairUqpot::find(LAMMPS* lmp) {
  auto* pair =
      lmp->force->pair ? dynamic_cast<PairUqpot*>(lmp->force->pair_match("uqpot", 1)) : nullptr;
  if (!pair || !pair->engine_) {
    lmp->error->all(FLERR, "uqpot computes need exactly one pair_style uqpot, and its pair_coeff");
  }
  return *pair;
}

void PairUqpot::settings(int n_words, char** words) {
  double_precision_ = false;
  on_gpu_ = false;
  threads_ = 0;
  for (int k = 0; k < n_words; k += 2) {
    const std::string key = words[k], value = k + 1 < n_words ? words[k + 1] : "";
    if (key == "precision" && (value == "mixed" || value == "double")) {
      double_precision_ = value == "double";
    } else if (key == "device" && (value == "cpu" || value == "cuda")) {
      on_gpu_ = value == "cuda";
    } else if (key == "threads" && utils::is_integer(value)) {
      threads_ = utils::inumeric(FLERR, value, false, lmp);
      if (threads_ < 1) error->all(FLERR, "pair_style uqpot: threads must be 1 or more");
    } else {
      error->all(FLERR,
                 "pair_style uqpot: cannot use '{} {}'. The options are 'precision mixed|double', "
                 "'device cpu|cuda' and 'threads N'; the model file belongs in pair_coeff",
                 key, value);
    }
  }
  // LAMMPS keeps this object when the style is given again; the settings apply from pair_coeff.
  engine_.reset();
  evaluated_ = false;
}

void PairUqpot::coeff(int n_words, char** words) {
  const int n_types = atom->ntypes;
  if (n_words != 3 + n_types || std::string(words[0]) != "*" || std::string(words[1]) != "*") {
    error->all(FLERR,
               "pair_style uqpot needs 'pair_coeff * * MODEL', then an element or NULL for each "
               "of the {} atom types",
               n_types);
  }
  if (!allocated) {
    memory->create(setflag, n_types + 1, n_types + 1, "pair:setflag");
    memory->create(cutsq, n_types + 1, n_types + 1, "pair:cutsq");
    allocated = 1;
  }
  evaluated_ = false;
  for (int i = 0; i <= n_types; ++i) std::fill_n(setflag[i], n_types + 1, 0);
  load(words[2]);
  map_types(words + 3);
}

void PairUqpot::load(const char* path) {
  const std::string found = utils::get_potential_file_path(path);
  std::ifstream file(found, std::ios::binary);
  if (!file) error->all(FLERR, "Cannot read the uqpot model {}: no such readable file", path);
  std::ostringstream content;
  content << file.rdbuf();
  const std::string bytes = content.str();
  try {
    engine_.reset(new uqpot::Engine(bytes.data(), bytes.size(), double_precision_,
                                    threads_ > 0 ? threads_ : comm->nthreads));
    engine_->verify();
  } catch (const std::exception& failure) {
    engine_.reset();
    error->all(FLERR, "Cannot load the uqpot model {}: {}", path, failure.what());
  }
  try {
    if (on_gpu_) engine_->use_gpu(UQPOT_CUDA_LIBRARY, local_rank(comm->me), true);
  } catch (const uqpot::DeviceError& failure) {
    engine_.reset();
    error->one(FLERR, "pair_style uqpot device cuda: {}", failure.what());
  }
  if (comm->me == 0) {
    if (engine_->has_kinks()) {
      error->warning(FLERR,
                     "This uqpot model's ReLU activation makes forces jump, so dynamics will not "
                     "conserve energy well");
    }
    utils::logmesg(lmp, "uqpot: {}, cutoff {:.4g} Angstrom, {} precision, {} kernels\n", path,
                   engine_->cutoff(), double_precision_ ? "double" : "mixed",
                   engine_->instruction_set());
  }
}

void PairUqpot::map_types(char** symbols) {
  element_of_type_.assign(atom->ntypes + 1, -1);
  for (int type = 1; type <= atom->ntypes; ++type) {
    const std::string symbol = symbols[type - 1];
    std::string known;
    for (int index = 0; index < engine_->n_elements(); ++index) {
      if (symbol == engine_->symbol(index)) element_of_type_[type] = index;
      known += std::string(" ") + engine_->symbol(index);
    }
    if (element_of_type_[type] < 0 && symbol != "NULL") {
      error->all(FLERR, "The uqpot model does not know the element {}. It knows{}", symbol, known);
    }
  }
  for (int i = 1; i <= atom->ntypes; ++i) {
    for (int j = i; j <= atom->ntypes; ++j) {
      setflag[i][j] = element_of_type_[i] >= 0 && element_of_type_[j] >= 0;
    }
  }
}

void PairUqpot::init_style() {
  if (!engine_) error->all(FLERR, "pair_style uqpot has no model: give pair_coeff after it");
  if (!force->newton_pair) error->all(FLERR, "pair_style uqpot needs 'newton on'");
  const std::string units = update->unit_style;
  if (units != "metal" && units != "real") {
    error->all(FLERR, "pair_style uqpot needs units metal or real, not {}", units);
  }
  energy_unit = units == "real" ? kKcalPerMolInEv : 1.0;
  evaluated_ = false;
  neighbor->add_request(this, NeighConst::REQ_FULL);
}

double PairUqpot::init_one(int i, int j) {
  if (!setflag[i][j]) {
    error->all(FLERR, "All pair coeffs are not set: NULL types need pair_style hybrid");
  }
  return engine_->cutoff();
}

void PairUqpot::compute(int eflag, int vflag) {
  ev_init(eflag, vflag);
  evaluated_ = false;
  n_owned_ = atom->nlocal;
  if (neighbor->ago == 0 || neighbor->ncalls != list_builds_) ++list_stamp_;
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
  return {int(elements_.size()), positions_.data(), elements_.data(), list->inum, list->ilist,
          list->numneigh,        list->firstneigh,  NEIGHMASK,        list_stamp_};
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
  try {
    engine_->evaluate(sites(), outputs);
  } catch (const uqpot::GeometryError& fault) {
    const std::string other = fault.other < 0 ? "" : fmt::format(" and {}", atom->tag[fault.other]);
    error->one(FLERR, "uqpot: atom ID {}{} at step {}: {}", atom->tag[fault.site], other,
               update->ntimestep, fault.what());
  } catch (const std::exception& failure) {
    error->one(FLERR, "uqpot: {}", failure.what());
  }
  computed_.sigma |= signals.sigma;
  computed_.novelty |= signals.novelty;
}

void PairUqpot::tally(const uqpot::Outputs& outputs) {
  const std::size_t n_sites = elements_.size();
  const double unit = energy_unit;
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

// Within a step, fixes may rescale positions after the forces; the signals belong with the forces.
bool PairUqpot::atoms_unchanged() const {
  if (!evaluated_ || n_owned_ != atom->nlocal || list_builds_ != neighbor->ncalls) return false;
  if (update->whichflag != 0) return true;
  if (elements_.size() != std::size_t(atom->nlocal + atom->nghost)) return false;
  for (int site = 0; site < n_owned_; ++site) {
    if (elements_[site] != element_of_type_[atom->type[site]]) return false;
    for (int axis = 0; axis < 3; ++axis) {
      if (!(std::abs(atom->x[site][axis] - positions_[3 * site + axis]) < 1e-8)) return false;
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
  for (const auto* array : {&novelty, &spreads, &channel_forces, &positions_, &forces_, &energies_,
                            &virials_, &centroid_virials_}) {
    bytes += array->capacity() * sizeof(double);
  }
  return bytes;
}

}  // namespace LAMMPS_NS
