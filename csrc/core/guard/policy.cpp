#include "core/guard/policy.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace uqpot::guard {
namespace {

// The engines report a signal that is not finite as this.
constexpr double kNotFinite = 1e30;

double finite_or_infinity(double signal) { return signal < kNotFinite ? signal : INFINITY; }

// IDs settle ties, so that the order in which atoms come does not matter.
bool is_worse(const Reading& a, const Reading& b) {
  return a.value > b.value || (a.value == b.value && std::uint64_t(a.id) < std::uint64_t(b.id));
}

void keep_worse(Reading& kept, const Reading& other) {
  if (is_worse(other, kept)) kept = other;
}

// As much of an atom's doubt as these limits leave to be followed.
double followed(const AtomSignals& atom, const Limits& limits) {
  if (!(atom.doubt + atom.sigma + atom.novelty < kNotFinite)) return INFINITY;
  if (limits.sigma) return limits.novelty ? 0 : atom.doubt_of_distance;
  return limits.novelty ? atom.doubt_of_sigma : atom.doubt;
}

std::optional<Stop> crossing(const Survey& survey, const Limits& limits) {
  if (limits.sigma && survey.sigma.value > *limits.sigma) {
    return Stop{"force_sigma", survey.sigma.id, survey.sigma.value, *limits.sigma,
                "has too uncertain a force"};
  }
  if (limits.novelty && survey.novelty.value > *limits.novelty) {
    return Stop{"novelty", survey.novelty.id, survey.novelty.value, *limits.novelty,
                "is in surroundings unlike the training data"};
  }
  return std::nullopt;
}

}  // namespace

void Survey::list(Reading atom) {
  if (n_listed == kMostListed) {
    if (!is_worse(atom, listed[0])) return;
    std::pop_heap(listed, listed + n_listed--, is_worse);
  }
  listed[n_listed++] = atom;
  std::push_heap(listed, listed + n_listed, is_worse);
}

void Survey::merge(const Survey& other) {
  n_atoms += other.n_atoms, n_above += other.n_above;
  keep_worse(doubt, other.doubt);
  keep_worse(sigma, other.sigma);
  keep_worse(novelty, other.novelty);
  for (int k = 0; k < kElements; ++k) by_element[k] = std::max(by_element[k], other.by_element[k]);
  for (int k = 0; k < other.n_listed; ++k) list(other.listed[k]);
}

void Policy::add(const AtomSignals& atom, Survey& survey) const {
  ++survey.n_atoms;
  keep_worse(survey.doubt, {atom.id, finite_or_infinity(atom.doubt)});
  keep_worse(survey.sigma, {atom.id, finite_or_infinity(atom.sigma)});
  keep_worse(survey.novelty, {atom.id, finite_or_infinity(atom.novelty)});
  float& largest = survey.by_element[atom.element];
  largest = std::max(largest, float(followed(atom, save_)));
  if (const double doubt = followed(atom, stop_); doubt > 1) {
    ++survey.n_above;
    survey.list({atom.id, doubt});
  }
}

Verdict Policy::judge(std::int64_t step, const Survey& survey, bool in_dynamics) {
  follow_excursions(double(std::max<std::int64_t>(step - step_, 0)), survey);
  step_ = step;
  ++n_checks_;
  const bool has_doubled = n_checks_ >= 2 * checks_at_save_ + tuning.checks_per_frame;
  if (has_doubled && n_saved_ < tuning.most_frames) {
    std::fill_n(saved_, Survey::kElements, 0.0f);
  }

  Verdict verdict;
  verdict.stop = crossing(survey, stop_);
  if (!verdict.stop) verdict.stop = doubt_stop(survey, in_dynamics && running_);
  running_ = !verdict.stop;
  verdict.save = verdict.stop || crossing(survey, save_) || is_worth_saving(survey);
  if (verdict.save) {
    ++n_saved_, checks_at_save_ = n_checks_;
    for (int k = 0; k < Survey::kElements; ++k) {
      saved_[k] = std::max(saved_[k], survey.by_element[k]);
    }
  }
  return verdict;
}

// The steps between two checks count for an atom that is above 1 at both, and against one that is
// below at both. So one sighting weighs nothing, however long the interval.
void Policy::follow_excursions(double elapsed, const Survey& survey) {
  std::map<std::int64_t, Excursion> next;
  for (int k = 0; k < survey.n_listed; ++k) {
    next[survey.listed[k].id] = {survey.listed[k].id, 0, true};
  }
  for (const Excursion& old : excursions_) {
    const bool above = next.count(old.id);
    const double steps = old.steps + elapsed * (old.above + above - 1);
    if (steps > 0) next[old.id] = {old.id, steps, above};
  }
  excursions_.clear();
  for (const auto& entry : next) excursions_.push_back(entry.second);
}

std::optional<Stop> Policy::doubt_stop(const Survey& survey, bool lenient) const {
  std::vector<Reading> ranked(survey.listed, survey.listed + survey.n_listed);
  std::sort(ranked.begin(), ranked.end(), is_worse);
  lenient &= tuning.rarity * survey.n_above < survey.n_atoms;
  for (std::size_t k = 0; k < ranked.size(); ++k) {
    const auto [id, doubt] = ranked[k];
    const auto is_earlier = [id = id](const Excursion& each) { return each.id < id; };
    const double steps =
        std::partition_point(excursions_.begin(), excursions_.end(), is_earlier)->steps;
    const double decades = std::log10(survey.n_atoms / (tuning.rarity * double(k + 1)));
    const double left = std::max(1 - steps / tuning.patience, 0.0);
    const double room = std::min(tuning.allowance * decades, tuning.far - 1);
    const double limit = lenient ? 1 + room * left : 1;
    if (doubt > limit) return Stop{"doubt", id, doubt, limit};
  }
  return std::nullopt;
}

bool Policy::is_worth_saving(const Survey& survey) const {
  const double frames = double(n_saved_ + 1);
  const bool is_among_first = n_saved_ == 0 || frames * survey.n_atoms <= tuning.first_atoms;
  if (!is_among_first && frames * tuning.checks_per_frame > n_checks_) return false;
  for (int k = 0; k < Survey::kElements; ++k) {
    if (survey.by_element[k] > std::max(tuning.save_level, tuning.rise * saved_[k])) return true;
  }
  return false;
}

}  // namespace uqpot::guard
