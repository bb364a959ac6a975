#include "fix_guard.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "atom.h"
#include "comm.h"
#include "compute_atom.hpp"
#include "error.h"
#include "timer.h"
#include "update.h"

namespace LAMMPS_NS {
namespace {

constexpr const char* kGuardUsage =
    "fix ID GROUP uqpot/guard N [save FILE] [last FILE] [sample FILE] [skip_core] "
    "[error hard|soft|continue] [save_above SIGMA NOVELTY] [stop_above SIGMA NOVELTY]";
constexpr int kSamples = 40;  // in a run

// Shows every rank's bytes to every rank. LAMMPS does the sending: the plugin makes no MPI call.
template <class Receive>
void pass_around(Comm* comm, const void* bytes, std::size_t size, Receive receive) {
  const auto callback = [](int count, char* received, void* receiver) {
    if (count > 0) (*static_cast<Receive*>(receiver))(received, std::size_t(count));
  };
  comm->ring(int(size), 1, const_cast<void*>(bytes), 0, callback, nullptr, &receive);
}

std::string with_digits(double value, int digits) {
  char text[32];
  std::snprintf(text, sizeof text, "%.*g", digits, value);
  return text;
}

// In eV/Angstrom, after PairUqpot::doubts.
double force_sigma(const PairUqpot& pair, int site) {
  double variance = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const uqpot::Variance& parts = pair.variances[3 * std::size_t(site) + axis];
    variance += parts.epistemic + parts.aleatoric;
  }
  return SigmaPart::reportable(std::sqrt(variance) * pair.sigma_factor() / pair.energy_unit());
}

}  // namespace

FixUqpotGuard::FixUqpotGuard(LAMMPS* lmp, int n_words, char** words) : Fix(lmp, n_words, words) {
  if (n_words < 4) error->all(FLERR, "The form is: {}", kGuardUsage);
  nevery = utils::inumeric(FLERR, words[3], false, lmp);
  if (nevery < 1) error->all(FLERR, "fix uqpot/guard: N must be 1 or more");
  if (!atom->tag_enable) error->all(FLERR, "fix uqpot/guard needs atom IDs");
  read_options(n_words - 4, words + 4);
  scalar_flag = vector_flag = global_freq = dynamic_group_allow = 1;
  size_vector = 3;
  extscalar = extvector = 0;
  on_first_rank([&] {
    if (save_path_.empty() || !prepare_frame_file(save_path_)) return;
    error->warning(FLERR, "The last frame of {} was cut short. It has been moved to {}.cut",
                   save_path_, save_path_);
  });
}

void FixUqpotGuard::read_options(int n_words, char** words) {
  uqpot::guard::Limits save, stop;
  for (int k = 0; k < n_words;) {
    const std::string key = words[k++], value = k < n_words ? words[k] : "";
    if (key == "skip_core") {
      skips_core_ = true;
    } else if ((key == "save" || key == "last" || key == "sample") && k < n_words) {
      if (!utils::strmatch(utils::lowercase(value), "\\.xyz$") &&
          !utils::strmatch(utils::lowercase(value), "\\.extxyz$")) {
        error->all(FLERR, "{} will hold extended XYZ, so its name must end in .extxyz or .xyz",
                   value);
      }
      (key == "save" ? save_path_ : key == "last" ? last_path_ : sample_path_) = words[k++];
    } else if (key == "error" && (value == "hard" || value == "soft" || value == "continue")) {
      on_stop_ = value == "hard"   ? OnStop::kHard
                 : value == "soft" ? OnStop::kSoft
                                   : OnStop::kContinue;
      ++k;
    } else if ((key == "save_above" || key == "stop_above") && k + 1 < n_words) {
      uqpot::guard::Limits& limits = key == "save_above" ? save : stop;
      for (auto* limit : {&limits.sigma, &limits.novelty}) {
        if (const std::string word = words[k++]; word != "NULL") *limit = limit_from(word);
      }
    } else {
      error->all(FLERR, "fix uqpot/guard cannot use '{}'. The form is: {}",
                 utils::trim(key + " " + value), kGuardUsage);
    }
  }
  if (!last_path_.empty() && (last_path_ == save_path_ || last_path_ == sample_path_)) {
    error->all(FLERR, "fix uqpot/guard: 'last' would overwrite the frames of 'save' or 'sample'");
  }
  policy_ = uqpot::guard::Policy(save, stop);
}

double FixUqpotGuard::limit_from(const std::string& word) const {
  const double limit = word == "inf" ? INFINITY : utils::numeric(FLERR, word, false, lmp);
  if (limit < 0) error->all(FLERR, "fix uqpot/guard: a limit must not be negative");
  return limit;
}

int FixUqpotGuard::setmask() {
  return FixConst::END_OF_STEP | FixConst::MIN_POST_FORCE | FixConst::POST_RUN;
}

void FixUqpotGuard::init() {
  const PairUqpot& pair = PairUqpot::find(lmp);
  pair.require_doubt();
  if (skips_core_ && !pair.engine().has_core()) {
    error->all(FLERR, "This uqpot model has no repulsive core to skip. Train it with --zbl");
  }
  halting_ = false, next_sample_ = update->ntimestep + 1;
}

Signals FixUqpotGuard::signals() const {
  Signals wanted;
  wanted.doubt = true;
  wanted.novelty = policy_.reads_novelty();
  return wanted;
}

// A line search evaluates the forces several times in a step, and the first of those is checked.
Signals FixUqpotGuard::due(bigint step) const {
  const bool is_due = update->setupflag || (step % nevery == 0 && step != checked_step_);
  return is_due ? signals() : Signals();
}

void FixUqpotGuard::min_post_force(int) {
  if (due(update->ntimestep).doubt) check();
}

// The end of a relaxation is its result, so it is checked on whatever step it falls.
void FixUqpotGuard::post_run() {
  const bool keeps_last = !last_path_.empty();
  if (update->whichflag == 2 || (keeps_last && checked_step_ != update->ntimestep)) check();
  if (keeps_last && !halting_) {
    const std::string text = frame("");
    on_first_rank([&] { replace_frame(last_path_, text); });
  }
  if (!halting_) return;
  halting_ = false;
  if (on_stop_ != OnStop::kSoft) timer->reset_timeout();
  if (on_stop_ == OnStop::kHard) end_input();
}

double FixUqpotGuard::compute_vector(int index) {
  return index == 0 ? largest_doubt_ : index == 1 ? double(n_saved_) : double(stopped_);
}

void FixUqpotGuard::check() {
  if (halting_) return;
  const uqpot::guard::Survey found = survey();
  const bool in_dynamics = update->whichflag == 1 && update->nsteps > 0;
  const uqpot::guard::Verdict verdict = policy_.judge(update->ntimestep, found, in_dynamics);
  // A run starts from the frame on which the last one ended, perhaps in another precision.
  const double doubt = SigmaPart::reportable(found.doubt.value);
  const bool is_repeat =
      checked_step_ == update->ntimestep && std::abs(doubt - largest_doubt_) <= 1e-3 * doubt;
  is_saved_ &= is_repeat;
  checked_step_ = update->ntimestep, largest_doubt_ = doubt, stopped_ = verdict.stop.has_value();
  if (verdict.save && !is_saved_ && !save_path_.empty()) {
    const std::string text = frame("");
    on_first_rank([&] { append_frame(save_path_, text); });
    is_saved_ = true, ++n_saved_;
  }
  if (!sample_path_.empty() && !verdict.stop && checked_step_ >= next_sample_) {
    const std::string text = frame("");
    on_first_rank([&] { append_frame(sample_path_, text); });
    next_sample_ = checked_step_ + (in_dynamics ? update->nsteps / kSamples : 0) + 1;
  }
  if (verdict.stop) halt(*verdict.stop);
}

uqpot::guard::Survey FixUqpotGuard::survey() {
  PairUqpot& pair = PairUqpot::find(lmp);
  pair.update_signals(signals());
  const uqpot::Doubt* doubts = pair.doubts();
  const std::vector<double> marks = skips_core_ ? pair.core_marks() : std::vector<double>();
  uqpot::guard::Survey own, other, all;
  for (int site = 0; site < atom->nlocal; ++site) {
    if (!(atom->mask[site] & groupbit) || pair.element(site) < 0) continue;
    if (skips_core_ && marks[site] > 0) continue;
    const uqpot::Doubt& doubt = doubts[site];
    policy_.add(
        {atom->tag[site], pair.element(site), doubt.value, doubt.of_sigma, doubt.of_distance,
         force_sigma(pair, site), policy_.reads_novelty() ? pair.novelty[site] : 0},
        own);
  }
  pass_around(comm, &own, own.bytes(), [&](const char* bytes, std::size_t size) {
    std::memcpy(&other, bytes, size);
    all.merge(other);
  });
  return all;
}

// Every rank must call it, and the first gets the text.
std::string FixUqpotGuard::frame(const std::string& info) {
  PairUqpot& pair = PairUqpot::find(lmp);
  Signals wanted = signals();
  wanted.novelty = true;
  pair.update_signals(wanted);
  const uqpot::Doubt* doubts = pair.doubts();
  std::vector<FrameAtom> own(atom->nlocal), all;
  for (int site = 0; site < atom->nlocal; ++site) {
    FrameAtom& row = own[site];
    const int element = pair.element(site);
    row.id = atom->tag[site];
    std::strncpy(row.symbol, element < 0 ? "X" : pair.engine().symbol(element), 3);
    std::copy_n(atom->x[site], 3, row.position);
    if (element < 0) continue;
    row.doubt = doubts[site].value, row.sigma = force_sigma(pair, site);
    row.novelty = SigmaPart::reportable(pair.novelty[site]);
  }
  pass_around(comm, own.data(), own.size() * sizeof(FrameAtom), [&](char* bytes, std::size_t size) {
    const auto* rows = reinterpret_cast<const FrameAtom*>(bytes);
    if (comm->me == 0) all.insert(all.end(), rows, rows + size / sizeof(FrameAtom));
  });
  const std::optional<double> charge = pair.stated_charge();
  const std::string state = charge ? " charge=" + with_digits(*charge, 12) : "";
  return comm->me == 0 ? frame_text(lmp, std::move(all), state + info) : "";
}

// From the rank that owns the atom: its element, a space, and the words for what it has met.
std::string FixUqpotGuard::cause_of(const uqpot::guard::Stop& stop) {
  PairUqpot& pair = PairUqpot::find(lmp);
  const int site = int(std::find(atom->tag, atom->tag + atom->nlocal, stop.id) - atom->tag);
  std::string own, cause;
  if (site < atom->nlocal) {
    own = pair.engine().symbol(pair.element(site));
    own += " " + (*stop.cause ? stop.cause : pair.cause(site));
  }
  pass_around(comm, own.data(), own.size(),
              [&](const char* bytes, std::size_t size) { cause.assign(bytes, size); });
  return cause;
}

void FixUqpotGuard::halt(const uqpot::guard::Stop& stop) {
  const std::string cause = cause_of(stop), atom_id = std::to_string(stop.id);
  const std::size_t space = cause.find(' ');
  const std::string words = cause.substr(space + 1);
  stop_message_ = "Fix " + std::string(id) + " stopped the run at step " +
                  std::to_string(update->ntimestep) + ": " + cause.substr(0, space) + " " +
                  atom_id + " " + words + ". Its " + stop.signal + " is " +
                  with_digits(stop.value, 4) + ", above the limit of " + with_digits(stop.limit, 4);
  if (!last_path_.empty()) {
    const std::string text = frame(" stop_id=" + atom_id + " stop_signal=" + stop.signal +
                                   " stop_value=" + with_digits(stop.value, 17) + " stop_limit=" +
                                   with_digits(stop.limit, 17) + " stop_cause=\"" + words + "\"");
    on_first_rank([&] { replace_frame(last_path_, text); });
  }
  // A time step goes on to write its dumps. One replica cannot leave the others waiting.
  const bool is_time_step = update->whichflag == 1 && !update->setupflag;
  if (update->multireplica || (on_stop_ == OnStop::kHard && !is_time_step)) {
    end_input();
  }
  if (on_stop_ != OnStop::kHard && comm->me == 0) utils::logmesg(lmp, stop_message_ + ".\n");
  halting_ = true;
  timer->force_timeout();
}

// FLERR would put the plugin's whole path after the words.
void FixUqpotGuard::end_input() const { error->all("fix_guard.cpp", __LINE__, stop_message_); }

void FixUqpotGuard::on_first_rank(const std::function<void()>& work) {
  std::string own, fault;
  try {
    if (comm->me == 0) work();
  } catch (const std::runtime_error& failure) {
    own = failure.what();
  }
  pass_around(comm, own.data(), own.size(),
              [&](const char* bytes, std::size_t size) { fault.assign(bytes, size); });
  if (!fault.empty()) error->all(FLERR, "fix uqpot/guard: {}", fault);
}

}  // namespace LAMMPS_NS
