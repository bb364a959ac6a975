// pair_style uqpot: its commands, and the checks before a run.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "error.h"
#include "force.h"
#include "masses.hpp"
#include "memory.h"
#include "modify.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"
#include "update.h"

namespace LAMMPS_NS {
namespace {

constexpr double kKcalPerMolInEv = 23.060549;
// As it stands in the file's header, where the model's record is JSON within a JSON string.
constexpr std::string_view kUnfinished = R"(\"unfinished\": true)";

// This rank's number on its node, as the usual launchers state it.
int local_rank(int otherwise) {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(name)) return std::abs(std::atoi(value));
  }
  return otherwise;
}

// The second is chosen for a LAMMPS whose Pair has no such flag.
template <class Style>
auto enable_atomic_energy(Style& style, int) -> decltype(void(style.atomic_energy_enable)) {
  style.atomic_energy_enable = 1;
}
[[maybe_unused]] void enable_atomic_energy(Pair&, ...) {}

}  // namespace

PairUqpot::PairUqpot(LAMMPS* lmp) : Pair(lmp) {
  single_enable = 0;
  restartinfo = 0;
  one_coeff = 1;
  manybody_flag = 1;
  comm_forward = comm_reverse = Ghosts::kMostColumns;
  centroidstressflag = CENTROID_AVAIL;
  enable_atomic_energy(*this, 0);
}

PairUqpot::~PairUqpot() {
  if (!allocated) return;
  memory->destroy(setflag);
  memory->destroy(cutsq);
  memory->destroy(scale_);
}

void PairUqpot::settings(int n_words, char** words) {
  precision_ = Precision::kAuto;
  on_gpu_ = false;
  threads_ = 0;
  member_.reset();
  far_.total_charge.reset();
  for (int k = 0; k < n_words; k += 2) {
    const std::string key = words[k], value = k + 1 < n_words ? words[k + 1] : "";
    if (key == "precision" && value == "auto") {
      precision_ = Precision::kAuto;
    } else if (key == "precision" && (value == "mixed" || value == "double")) {
      precision_ = value == "double" ? Precision::kDouble : Precision::kMixed;
    } else if (key == "device" && (value == "cpu" || value == "cuda")) {
      on_gpu_ = value == "cuda";
    } else if (key == "threads" && utils::is_integer(value)) {
      threads_ = utils::inumeric(FLERR, value, false, lmp);
      if (threads_ < 1) error->all(FLERR, "pair_style uqpot: threads must be 1 or more");
    } else if (key == "member" && utils::is_integer(value)) {
      member_ = utils::inumeric(FLERR, value, false, lmp);
    } else if (key == "charge" && utils::is_double(value)) {
      far_.total_charge = utils::numeric(FLERR, value, false, lmp);
    } else {
      error->all(FLERR,
                 "pair_style uqpot: cannot use '{} {}'. The options are "
                 "'precision auto|mixed|double', 'device cpu|cuda', 'threads N', 'member K' and "
                 "'charge Q'; "
                 "the model file belongs in pair_coeff",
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
    memory->create(scale_, n_types + 1, n_types + 1, "pair:scale");
    allocated = 1;
  }
  evaluated_ = masses_checked_ = false;
  for (int i = 0; i <= n_types; ++i) {
    std::fill_n(setflag[i], n_types + 1, 0);
    std::fill_n(scale_[i], n_types + 1, 1.0);
  }
  load(words[2], words + 3);
  map_types(words + 3);
}

void PairUqpot::load(const char* path, char** symbols) {
  const std::string found = utils::get_potential_file_path(path);
  std::ifstream file(found, std::ios::binary);
  if (!file) error->all(FLERR, "Cannot read the uqpot model {}: no such readable file", path);
  std::ostringstream content;
  content << file.rdbuf();
  const std::string bytes = content.str();
  try {
    engine_.reset(new uqpot::Engine(bytes.data(), bytes.size(), precision_ != Precision::kMixed,
                                    threads_ > 0 ? threads_ : comm->nthreads, member_));
    engine_->verify();
    std::vector<int> used;
    for (int index = 0; index < engine_->n_stored(); ++index) {
      const std::string_view symbol = engine_->stored_symbol(index);
      if (std::count(symbols, symbols + atom->ntypes, symbol)) used.push_back(index);
    }
    engine_->use_elements(used.data(), int(used.size()));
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
    if (bytes.find(kUnfinished) != std::string::npos) {
      error->warning(FLERR,
                     "The training of the uqpot model {} was interrupted. Finish it with --resume",
                     path);
    }
    constexpr const char* kPrecisions[] = {"auto", "mixed", "double"};
    utils::logmesg(lmp, "uqpot: {}, cutoff {:.4g} Angstrom, {} precision, {} kernels{}\n", path,
                   engine_->cutoff(), kPrecisions[int(precision_)], engine_->instruction_set(),
                   member_ ? ", member " + std::to_string(*member_) : "");
  }
}

void PairUqpot::map_types(char** symbols) {
  element_of_type_.assign(atom->ntypes + 1, -1);
  for (int type = 1; type <= atom->ntypes; ++type) {
    const std::string symbol = symbols[type - 1];
    for (int index = 0; index < engine_->n_elements(); ++index) {
      if (symbol == engine_->symbol(index)) element_of_type_[type] = index;
    }
    if (element_of_type_[type] < 0 && symbol != "NULL") {
      std::string known;
      for (int k = 0; k < engine_->n_stored(); ++k)
        known += std::string(" ") + engine_->stored_symbol(k);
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
  energy_unit_ = units == "real" ? kKcalPerMolInEv : 1.0;
  evaluated_ = false;
  uses_list_ = !gpu_can_search();
  if (uses_list_) neighbor->add_request(this, NeighConst::REQ_FULL);
  if (!std::exchange(masses_checked_, true) && comm->me == 0) check_masses();
  init_long_range();
  if (comm->me == 0) warn_of_exclusions();
  widen_ghosts_for_swaps();
  watch_exchanges();
}

// compute heat/flux does not tell which stress it reads, but one that reads the centroid stress
// invokes it. With stress/atom, the flux of a many-body potential is wrong by tens of percent.
void PairUqpot::check_heat_flux() {
  bigint flux = -2, centroid = -2;  // the last steps on which they ran, which start as -1
  for (const Compute* compute : modify->get_compute_list()) {
    const std::string_view style = compute->style;
    if (style == "heat/flux") flux = std::max(flux, compute->invoked_vector);
    if (style == "centroid/stress/atom") centroid = std::max(centroid, compute->invoked_peratom);
  }
  if (flux <= centroid) return;
  error->all(FLERR,
             "pair_style uqpot is a many-body potential, so compute heat/flux gives a wrong flux "
             "with stress/atom. Give it a compute centroid/stress/atom instead");
}

// A data file numbers its types as it likes, and nothing else would show that two are swapped.
void PairUqpot::check_masses() {
  for (int type = 1; atom->mass && type <= atom->ntypes; ++type) {
    if (element_of_type_[type] < 0 || !atom->mass_setflag[type]) continue;
    const double mass = atom->mass[type];
    const auto misfit = [&](const char* symbol) {
      return std::abs(mass - uqpot::standard_mass(symbol));
    };
    const char* own = engine_->symbol(element_of_type_[type]);
    for (int index = 0; index < engine_->n_stored(); ++index) {
      const char* other = engine_->stored_symbol(index);
      if (misfit(other) > 0.01 * mass || 3 * misfit(other) >= misfit(own)) continue;
      error->warning(FLERR,
                     "pair_style uqpot takes atom type {} as {}, but its mass, {:.5g}, is that of "
                     "{}. Check the order of the elements in pair_coeff",
                     type, own, mass, other);
      break;
    }
  }
}

double PairUqpot::init_one(int i, int j) {
  if (!setflag[i][j]) {
    error->all(FLERR, "All pair coeffs are not set: NULL types need pair_style hybrid");
  }
  return engine_->cutoff();
}

}  // namespace LAMMPS_NS
