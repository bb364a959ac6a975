// Compact angular functions: windows on the sides of a triplet, times a window on its angle.
//
// Lanes hold centres, as in the block. A row pairs one slot with those of the other channel. Its
// angles' windows are tabulated once for all functions. The slots lie in order of distance, so
// each radial window covers one short run of the row.
#pragma once

#include "cpu/fixed/radials.hpp"
#include "math/fixed/triplet.hpp"
#include "math/fixed/window.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Compact {
 public:
  using Real = math::Scalar<V>;
  using Sloped = math::Sloped<V>;

  Compact(const Block<V>& block, const Radials<V>& radials) : block_(block), radials_(radials) {}

  void add_values(V* values) {
    for_each_row<false>([&] {
      for_each_shell([&](const Shell& shell, Run run) {
        in_chunks(shell, 0, [&](auto size, const Term* terms) {
          accumulate<size>(shell, run, terms, values);
        });
      });
    });
  }

  // Adds to the pulls of each set, given its derivatives with respect to the values.
  void add_pulls(const V* seeds, int n_sets, Pull<V>* pulls) {
    for_each_row<true>([&] {
      for (int set = 0; set < n_sets; ++set) {
        const V* own = seeds + set * block_.plan->size;
        clear(row_);
        for_each_shell([&](const Shell& shell, Run run) {
          in_chunks(shell, 0,
                    [&](auto size, const Term* terms) { contract<size>(shell, run, terms, own); });
        });
        hand_over(row_, pulls + set * block_.stride());
      }
    });
  }

  // Adds the pulls of each value to its own set.
  void add_jacobian(Pull<V>* pulls) {
    for_each_row<true>([&] {
      for_each_shell([&](const Shell& shell, Run run) {
        for (const Term& term : shell.terms) {
          clear(run);
          contract<1>(shell, run, &term, nullptr);
          hand_over(run, pulls + term.column * block_.stride());
        }
      });
    });
  }

 private:
  using Shell = CompactGroup::Shell;
  using Term = CompactGroup::Term;
  static constexpr int kChunk = 6;  // terms whose sums or weights the registers hold at once

  struct Run {
    int begin, end;  // slots
  };
  // Derivatives with respect to one triplet's second side, third side and cosine.
  struct Slopes {
    V second, third, cos;
  };

  // Calls visit() with the tables of each row that has a triplet.
  template <bool WithSlopes, class Visit>
  void for_each_row(Visit visit) {
    for (const CompactGroup& group : block_.plan->compact) {
      group_ = &group;
      prepare_group();
      const int a = group.channel_a;
      for (slot_ = block_.first_slot[a]; slot_ < block_.first_slot[a + 1]; ++slot_) {
        row_ = {block_.n_slots, 0};
        for_each_shell([&](const Shell&, Run run) {
          row_ = {std::min(row_.begin, run.begin), std::max(row_.end, run.end)};
        });
        if (row_.begin >= row_.end) continue;
        tabulate_row<WithSlopes>();
        visit();
      }
    }
  }

  // Calls visit(shell, its run of the row) on the shells that hold the row's own slot.
  template <class Visit>
  void for_each_shell(Visit visit) const {
    const int least = group_->channel_a == group_->channel_b ? slot_ + 1 : 0;
    const Run* runs = runs_.data();
    for (const Shell& shell : group_->shells) {
      const Run own = *runs++, others = *runs++;
      const Run run{std::max(others.begin, least), others.end};
      if (own.begin <= slot_ && slot_ < own.end && run.begin < run.end) visit(shell, run);
    }
  }

  template <int N = kChunk, class Visit>
  static void in_chunks(const Shell& shell, std::size_t first, Visit visit) {
    for (; first + N <= shell.terms.size(); first += N) {
      visit(std::integral_constant<int, N>{}, &shell.terms[first]);
    }
    if constexpr (N > 1) in_chunks<N / 2>(shell, first, visit);
  }

  void prepare_group() {
    const std::size_t n = block_.n_slots;
    Run* runs = runs_.reserve(2 * group_->shells.size());
    for (const Shell& shell : group_->shells) {
      *runs++ = support(group_->channel_a, shell.radial_a);
      *runs++ = support(group_->channel_b, shell.radial_b);
    }
    angles_.reserve(n), cosines_.reserve(n), thirds_.reserve(n), slopes_.reserve(n);
    angulars_.reserve(n * group_->angulars.size());
  }

  // The slots of a channel outside which a radial window is zero in every lane.
  Run support(int channel, int radial) const {
    const auto is_empty = [&](int slot) {
      const V value = radials_.row(slot)[radial].value;
      return lanes_less(V{}, math::larger(value, -value)) == 0;
    };
    Run run{block_.first_slot[channel], block_.first_slot[channel + 1]};
    while (run.begin < run.end && is_empty(run.begin)) ++run.begin;
    while (run.begin < run.end && is_empty(run.end - 1)) --run.end;
    return run;
  }

  template <bool WithSlopes>
  void tabulate_row() {
    const Slot<V> u = block_.slots[slot_];
    const Run row = row_;
    const Slot<V>* const slots = block_.slots.data();
    Sloped* const angles = angles_.data();
    V* const cosines = cosines_.data();
    for (int k = row.begin; k < row.end; ++k) {
      const Slot<V>& v = slots[k];
      const V x = u.y * v.z - u.z * v.y, y = u.z * v.x - u.x * v.z, z = u.x * v.y - u.y * v.x;
      cosines[k] = u.x * v.x + u.y * v.y + u.z * v.z;
      const Sloped angle = math::angle_of(cosines[k], math::sqrt(x * x + y * y + z * z));
      angles[k].value = angle.value;
      if constexpr (WithSlopes) angles[k].slope = angle.slope;
    }
    for (int k = row.begin; group_->closed && k < row.end; ++k) {
      thirds_[k] = math::third_side(u.r, slots[k].r, cosines[k]);
    }
    Sloped* out = angulars_.data();
    for (Window window : group_->angulars) {
      window.asymmetric = false;
      with_shape(window, [&](const Window known) UQPOT_LAMBDA {
        for (int k = row.begin; k < row.end; ++k) {
          const Sloped f = math::window_function(known, angles[k].value);
          out[k].value = f.value;
          if constexpr (WithSlopes) out[k].slope = f.slope;
        }
      });
      out += block_.n_slots;
    }
  }

  const Sloped* angular(const Term& term) const {
    return &angulars_[std::size_t(term.angular) * block_.n_slots];
  }

  template <int N>
  void accumulate(const Shell& shell, Run run, const Term* terms, V* values) const {
    V totals[N];
    const Sloped* windows[N];
    for (int t = 0; t < N; ++t) totals[t] = V{}, windows[t] = angular(terms[t]);
    const bool closed = group_->closed;
    for (int k = run.begin; k < run.end; ++k) {
      V weight = radials_.row(k)[shell.radial_b].value;
      if (closed) weight *= math::window_function(shell.window, thirds_[k]).value;
      for (int t = 0; t < N; ++t) totals[t] += weight * windows[t][k].value;
    }
    const V own = radials_.row(slot_)[shell.radial_a].value;
    for (int t = 0; t < N; ++t) values[terms[t].column] += totals[t] * own * Real(terms[t].factor);
  }

  void clear(Run run) {
    first_slope_ = V{};
    std::fill(&slopes_[run.begin], &slopes_[run.end], Slopes{});
  }

  // Adds the slopes of N terms, weighted by `seeds` if there are any. Those in the cosine are with
  // respect to the angle until they are handed over.
  template <int N>
  void contract(const Shell& shell, Run run, const Term* terms, const V* seeds) {
    V weights[N], along{};
    const Sloped* windows[N];
    for (int t = 0; t < N; ++t) {
      weights[t] = math::constant<V>(terms[t].factor), windows[t] = angular(terms[t]);
      if (seeds) weights[t] *= seeds[terms[t].column];
    }
    const Sloped own = radials_.row(slot_)[shell.radial_a];
    const bool closed = group_->closed;
    Slopes* const slopes = slopes_.data();
    for (int k = run.begin; k < run.end; ++k) {
      V value = weights[0] * windows[0][k].value, turn = weights[0] * windows[0][k].slope;
      for (int t = 1; t < N; ++t) {
        value += weights[t] * windows[t][k].value, turn += weights[t] * windows[t][k].slope;
      }
      const Sloped other = radials_.row(k)[shell.radial_b];
      const V both = own.value * other.value;
      if (closed) {
        const Sloped third = math::window_function(shell.window, thirds_[k]);
        slopes[k].third += both * value * third.slope;
        value *= third.value, turn *= third.value;
      }
      along += value * other.value;
      slopes[k].second += value * own.value * other.slope;
      slopes[k].cos += both * turn;
    }
    first_slope_ += along * own.slope;
  }

  void hand_over(Run run, Pull<V>* pulls) const {
    const Slot<V> u = block_.slots[slot_];
    Pull<V> own = pulls[slot_];
    own.r += first_slope_;
    for (int k = run.begin; k < run.end; ++k) {
      const Slot<V>& v = block_.slots[k];
      V cos = slopes_[k].cos * angles_[k].slope, second = slopes_[k].second;
      if (group_->closed) {
        const math::Triangle<V> triangle{u.r, v.r, thirds_[k], cosines_[k], {}, {}, {}, {}};
        const math::TripletSlopes<V> of_third = triangle.third_slopes(true);
        const V third = slopes_[k].third;
        own.r += third * of_third.first, second += third * of_third.second;
        cos += third * of_third.cos;
      }
      own.x += cos * v.x, own.y += cos * v.y, own.z += cos * v.z;
      Pull<V>& other = pulls[k];
      other = {other.x + cos * u.x, other.y + cos * u.y, other.z + cos * u.z, other.r + second};
    }
    pulls[slot_] = own;
  }

  const Block<V>& block_;
  const Radials<V>& radials_;
  const CompactGroup* group_ = nullptr;
  Scratch<Run> runs_;  // by shell: its support in channel a, then in channel b

  // The row. Its arrays go by the other slot.
  int slot_ = 0;
  Run row_{};
  V first_slope_{};
  Scratch<V> cosines_, thirds_;
  Scratch<Sloped> angles_, angulars_;
  Scratch<Slopes> slopes_;
};

}  // namespace
}  // namespace uqpot::cpu
