// When a guard saves a frame and when it stops a run, for ASE and LAMMPS alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace uqpot::guard {

struct Tuning {
  // Stopping. In dynamics an atom may pass a doubt of 1 as far as that is rare and brief. The
  // largest of many healthy values grows with the logarithm of their number, so the k-th worst of
  // N atoms has the limit 1 + allowance * log10(N / (rarity * k)), between 1 and `far`. That falls
  // to 1 as the atom's time above 1 nears `patience`.
  double rarity = 100;      // So a cell of up to this many atoms has no allowance.
  double allowance = 0.95;  // for each factor of ten, so that the worst of 4,000 may reach `far`
  double far = 2.5;         // In liquid silicon, an atom that crosses a cavity reaches 2.
  double patience = 200;    // steps: a few vibrations, whatever the material's time step

  // Saving. A frame is worth labelling if some element's largest doubt is above `save_level`, and
  // `rise` times what any frame that was saved lately had. Those are forgotten once the run has
  // doubled in length since the last, until there are `most_frames`.
  double save_level = 0.6;
  double rise = 1.05;
  double most_frames = 100;
  // Beyond its first frames, which may hold `first_atoms` in all, a run saves on one check in
  // `checks_per_frame` at most.
  double first_atoms = 12000;
  double checks_per_frame = 10;
};

// A limit on sigma, in eV/Angstrom, takes the place of the part of doubt that comes from sigma. One
// on novelty takes that of the part from distance. They act at the first crossing.
struct Limits {
  std::optional<double> sigma, novelty;
};

struct AtomSignals {
  std::int64_t id;
  int element;  // below Survey::kElements
  double doubt, doubt_of_sigma, doubt_of_distance, sigma, novelty;
};

struct Reading {
  std::int64_t id = -1;
  double value = 0;
};

// What one check has found. Its size does not grow with the atoms, and the ranks of a run can merge
// theirs in any order. Only its first bytes() need be sent.
struct Survey {
  static constexpr int kElements = 120, kMostListed = 256;

  void merge(const Survey& other);
  void list(Reading atom);
  std::size_t bytes() const { return offsetof(Survey, listed) + n_listed * sizeof(Reading); }

  std::int64_t n_atoms = 0, n_above = 0;  // those that are judged, and those above a doubt of 1
  Reading doubt, sigma, novelty;          // the largest
  float by_element[kElements] = {};       // the largest doubt
  int n_listed = 0;
  Reading listed[kMostListed];  // the worst of those above 1, in a heap with the least on top
};

struct Stop {
  const char* signal;  // "doubt", "force_sigma" or "novelty"
  std::int64_t id;
  double value, limit;     // A value that is not finite is given as infinity.
  const char* cause = "";  // in words that follow the atom's name; for doubt, the engine has them
};

struct Verdict {
  bool save = false;  // always, with a stop
  std::optional<Stop> stop;
};

class Policy {
 public:
  explicit Policy(Limits save = {}, Limits stop = {}) : save_(save), stop_(stop) {}

  void add(const AtomSignals& atom, Survey& survey) const;

  // Only `in_dynamics` will an atom come back by itself, so nothing else has an allowance. Nor has
  // the first check, or one after a stop.
  Verdict judge(std::int64_t step, const Survey& survey, bool in_dynamics);

  bool reads_novelty() const { return save_.novelty || stop_.novelty; }

  Tuning tuning;

 private:
  struct Excursion {
    std::int64_t id;
    double steps;  // above 1, less those below it since
    bool above;
  };

  void follow_excursions(double elapsed, const Survey& survey);
  std::optional<Stop> doubt_stop(const Survey& survey, bool lenient) const;
  bool is_worth_saving(const Survey& survey) const;

  Limits save_, stop_;
  std::vector<Excursion> excursions_;  // in order of ID
  bool running_ = false;
  std::int64_t step_ = 0, n_checks_ = 0, n_saved_ = 0, checks_at_save_ = 0;
  float saved_[Survey::kElements] = {};  // each element's largest doubt in the recent frames
};

}  // namespace uqpot::guard
