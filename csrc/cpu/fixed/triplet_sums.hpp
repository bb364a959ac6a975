// Adds up, on a centre's neighbours, the derivatives of its triplets for several sets of pulls.
#pragma once

#include "cpu/fixed/triplet_list.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class TripletSums {
 public:
  using Real = math::Scalar<V>;
  using Run = TripletRun<V>;
  static constexpr int W = kLanes<V>;

  void start(const Run& run, int n_sets) {
    run_ = run;
    n_sets_ = n_sets;
    n_bundled_ = (n_sets + kBundle - 2) / kBundle * kBundle;  // One left over goes alone.
    sums_.zeroed(std::size_t(std::max(n_sets, n_bundled_)) * 4 * run.n_neighbours);
  }

  // For the N vectors of triplets from vector `first`: slopes_of(set, out) fills out[0] to out[N).
  template <int N, class SlopesOf>
  void add(int first, SlopesOf slopes_of) {
    math::TripletSlopes<V> slopes[N];
    for (int set = 0; set < n_bundled_; set += kBundle) {
      V rows[N][3][kBundle];
      for (int k = 0; k < kBundle; ++k) {
        if (k == 0 || set + k < n_sets_) slopes_of(set + k, slopes);
        for (int t = 0; t < N; ++t) {
          rows[t][0][k] = slopes[t].first, rows[t][1][k] = slopes[t].second,
          rows[t][2][k] = slopes[t].cos;
        }
      }
      for (int t = 0; t < N; ++t) add_bundle(first + t, rows[t], of_set(set));
    }
    for (int set = n_bundled_; set < n_sets_; ++set) {
      slopes_of(set, slopes);
      V rows[N][4];
      for (int t = 0; t < N; ++t) {
        rows[t][0] = slopes[t].first, rows[t][1] = slopes[t].second;
        rows[t][2] = rows[t][3] = slopes[t].cos;
        interleave<4>(rows[t]);
      }
      add_alone(first * W, N * W, reinterpret_cast<const Quad*>(rows),
                reinterpret_cast<Quad*>(of_set(set)));
    }
  }

  // Adds one set's sums to the centre's lane of `pulls`.
  void hand_over(int set, Pull<V>* pulls) const {
    const int step = set < n_bundled_ ? kBundle : 1;
    const Real* sums = of_set(set - set % step) + set % step;
    for (int index = 0; index < run_.n_neighbours; ++index, sums += 4 * step) {
      Real* pull = reinterpret_cast<Real*>(pulls + run_.slots[index]) + run_.lane;
      for (int k = 0; k < 4; ++k) pull[k * W] += sums[k * step];
    }
  }

 private:
  static constexpr int kBundle = std::min(W, 8);  // sets that share a short vector
  using Quad = typename Run::Quad;                // x, y, z and r of one set
  using Bundle = typename Short<Real, kBundle>::type;

  Real* of_set(int set) const { return &sums_[std::size_t(set) * 4 * run_.n_neighbours]; }

  void add_alone(int first, int most, const Quad* slopes, Quad* sums) const {
    using Order = typename Short<math::Scalar<math::Bits<V>>, 4>::type;
    const Run run = run_;
    for (int t = 0, count = std::min(run.count - first, most); t < count; ++t) {
      const auto [j, k] = run.ends(first + t);
      const Quad slope = slopes[t];
      sums[j] += __builtin_shuffle(slope, Order{2, 2, 2, 0}) * run.directions[k];
      sums[k] += __builtin_shuffle(slope, Order{2, 2, 2, 1}) * run.directions[j];
    }
  }

  void add_bundle(int vector, V (*rows)[kBundle], Real* totals) const {
    for (int row = 0; row < 3; ++row) interleave<kBundle>(rows[row]);
    const Run run = run_;
    const auto slope = [&](int row, int t) {
      return reinterpret_cast<const Bundle*>(rows[row])[t];
    };
    for (int t = 0, count = std::min(run.count - vector * W, W); t < count; ++t) {
      const auto [j, k] = run.ends(vector * W + t);
      const auto add_to = [&, cos = slope(2, t)](int end, int other, Bundle along) {
        Bundle* sums = reinterpret_cast<Bundle*>(totals) + 4 * end;
        const Real* u = reinterpret_cast<const Real*>(run.directions + other);
        const Real direction[] = {u[0], u[1], u[2]};
        for (int axis = 0; axis < 3; ++axis) sums[axis] += cos * direction[axis];
        sums[3] += along;
      };
      add_to(j, k, slope(0, t));
      add_to(k, j, slope(1, t));
    }
  }

  Run run_{};
  int n_sets_ = 0, n_bundled_ = 0;
  Scratch<Real> sums_;
};

}  // namespace
}  // namespace uqpot::cpu
