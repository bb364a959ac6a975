// Functions that need a loop over pairs of neighbours: G4, and G5 with a large or fractional zeta.
//
// A group of them is an outer product of a few envelopes and a few angular powers. Each is computed
// once for a tile of triplets, and shared by every function and every set of pulls.
#pragma once

#include "cpu/fixed/triplet_sums.hpp"
#include "math/angular.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Triplets {
 public:
  using Real = math::Scalar<V>;

  Triplets(const Block<V>& block, const Radials<V>& radials)
      : block_(block), list_(block, radials) {}

  void add_values(V* values) {
    list_.list([&](const Run& run) {
      V* totals = totals_.zeroed(run.group->columns.size());
      for_each_tile<false>(run,
                           [&](auto size, int first) { accumulate<size>(run, first, totals); });
      for (int column : run.group->columns) values[column][run.lane] += sum_of_lanes(*totals++);
    });
  }

  // Adds to the pulls of each set, given its derivatives with respect to the values.
  void add_pulls(const V* seeds, int n_sets, Pull<V>* pulls) {
    list_.repeat([&](const Run& run) {
      const std::size_t n_terms = run.group->columns.size();
      Real* weight = weights_.reserve(n_sets * n_terms);
      for (int set = 0; set < n_sets; ++set) {
        for (int column : run.group->columns)
          *weight++ = seeds[set * block_.plan->size + column][run.lane];
      }
      sums_.start(run, n_sets);
      for_each_tile<true>(run, [&](auto size, int first) {
        sums_.template add<size>(first, [&](int set, Slopes* out) {
          contract<size>(run, first, &weights_[set * n_terms], out);
        });
      });
      for (int set = 0; set < n_sets; ++set) sums_.hand_over(set, pulls + set * block_.stride());
    });
  }

  // Adds the pulls of each value to its own set.
  void add_jacobian(Pull<V>* pulls) {
    list_.repeat([&](const Run& run) {
      const TripletGroup& group = *run.group;
      const int n_terms = int(group.columns.size());
      sums_.start(run, n_terms);
      for_each_tile<true>(run, [&](auto size, int first) {
        // The sets come in order, so each envelope is differentiated once for all its terms.
        const int *angular = nullptr, *end = nullptr;
        std::size_t next = 0;
        Slopes slopes[size] = {};
        V weights[size] = {};
        sums_.template add<size>(first, [&](int, Slopes* out) {
          if (angular == end) {
            angular = group.envelopes[next].angulars.data();
            end = angular + group.envelopes[next].angulars.size();
            differentiate_envelope<size>(run, first, next++, weights, slopes);
          }
          const Powers& power = powers_[*angular++];
          for (int t = 0; t < size; ++t) {
            const V value = power.value[t];
            out[t] = {slopes[t].first * value, slopes[t].second * value,
                      slopes[t].cos * value + weights[t] * power.slope[t]};
          }
        });
      });
      for (int k = 0; k < n_terms; ++k)
        sums_.hand_over(k, pulls + group.columns[k] * block_.stride());
    });
  }

 private:
  using Run = TripletRun<V>;
  using Slopes = math::TripletSlopes<V>;
  static constexpr int W = kLanes<V>;
  static constexpr int kTile = 4;  // vectors that the inner loops hold in registers at once

  struct Tile {
    V value[kTile];
  };
  // ((1 + lambda cos) / 2)^zeta and its derivative with respect to cos.
  struct Powers {
    V value[kTile], slope[kTile];
  };

  // Calls visit(the tile's size in vectors, its first vector) on each prepared tile.
  template <bool WithSlopes, class Visit>
  void for_each_tile(const Run& run, Visit visit) {
    powers_.reserve(run.group->angulars.size());
    envelopes_.reserve(run.group->envelopes.size());
    const auto tile = [&](auto size, int first) {
      for (int t = 0; WithSlopes && t < size; ++t) {
        third_slopes_[t] = run.triangle(first + t).third_slopes(run.group->closed);
      }
      raise_powers<WithSlopes, size>(*run.group, &run.at(Run::kCos, first));
      find_envelopes<size>(run, first);
      visit(size, first);
    };
    int first = 0;
    for (; run.count > (first + 2) * W; first += kTile)
      tile(std::integral_constant<int, kTile>{}, first);
    if (run.count > first * W) tile(std::integral_constant<int, 2>{}, first);
  }

  template <int N>
  void find_envelopes(const Run& run, int first) {
    Tile* out = envelopes_.data();
    V squares[N] = {};
    double shift = NAN;  // of `squares`
    for (const TripletGroup::Envelope& envelope : run.group->envelopes) {
      if (envelope.shift != shift) {
        shift = envelope.shift;
        for (int t = 0; t < N; ++t)
          squares[t] = run.triangle(first + t).squares(Real(shift), run.group->closed);
      }
      const Real eta = Real(envelope.eta), boost = Real(envelope.boost);
#pragma GCC unroll 4
      for (int t = 0; t < N; ++t) out->value[t] = math::boosted_exp(boost - squares[t] * eta);
      ++out;
    }
  }

  template <bool WithSlopes, int N>
  void raise_powers(const TripletGroup& group, const V* cos) {
    V base[N] = {};
    math::Power<V> power[N] = {};
    Powers* out = powers_.data();
    for (const TripletGroup::Angular& angular : group.angulars) {
      if (!angular.continues) {
        for (int t = 0; t < N; ++t) {
          base[t] = math::angular_base(Real(angular.lambda), cos[t]);
          power[t] = {base[t], math::constant<V>(1)};
        }
      }
      if (!angular.integer) {
        for (int t = 0; t < N; ++t) power[t] = math::real_power(Real(angular.zeta), base[t]);
      }
      for (int step = 0; step < angular.doublings; ++step) {
        for (int t = 0; t < N; ++t) power[t] = math::doubled(power[t]);
      }
      for (int step = 0; step < angular.increments; ++step) {
        for (int t = 0; t < N; ++t) power[t] = math::incremented(power[t], base[t]);
      }
      const Real rate = Real(angular.zeta * angular.lambda / 2);
      for (int t = 0; t < N; ++t) {
        out->value[t] = power[t].full;
        if constexpr (WithSlopes) out->slope[t] = power[t].less_one * rate;
      }
      ++out;
    }
  }

  template <int N>
  void accumulate(const Run& run, int first, V* totals) const {
    const TripletGroup& group = *run.group;
    const Powers* const powers = powers_.data();
    const Tile* tile = envelopes_.data();
    for (const TripletGroup::Envelope& envelope : group.envelopes) {
      V weight[N];
      for (int t = 0; t < N; ++t) weight[t] = tile->value[t] * run.at(Run::kWeight, first + t);
      for (int angular : envelope.angulars) {
        V total = *totals;
        for (int t = 0; t < N; ++t) total += weight[t] * powers[angular].value[t];
        *totals++ = total;
      }
      ++tile;
    }
  }

  // The slopes of the sum of all terms, with the given weights.
  template <int N>
  void contract(const Run& run, int first, const Real* weights, Slopes* out) const {
    constexpr int kStep = UQPOT_VECTOR_BYTES == 64 ? N : 2;  // only AVX-512 has 32 registers
    for (int start = 0; start < N; start += kStep) {
      math::TermSums<V> sums[kStep];
      UQPOT_UNROLL  // Zeroed as a whole, the array would stay in memory.
          for (int t = 0; t < kStep; ++t) sums[t] = {V{}, V{}, V{}, V{}};
      const Tile* tile = envelopes_.data();
      const Real* weight = weights;
      for (const TripletGroup::Envelope& envelope : run.group->envelopes) {
        V value[kStep] = {}, slope[kStep] = {};
        for (int angular : envelope.angulars) {
          for (int t = 0; t < kStep; ++t) {
            value[t] += *weight * powers_[angular].value[start + t];
            slope[t] += *weight * powers_[angular].slope[start + t];
          }
          ++weight;
        }
        for (int t = 0; t < kStep; ++t) {
          sums[t].add(Real(envelope.eta), Real(envelope.shift), tile->value[start + t], value[t],
                      slope[t]);
        }
        ++tile;
      }
      for (int t = start; t < start + kStep; ++t) {
        out[t] = run.triangle(first + t).slopes(sums[t - start], third_slopes_[t]);
      }
    }
  }

  // A term without its angular power, and the slopes of that.
  template <int N>
  void differentiate_envelope(const Run& run, int first, std::size_t index, V* values,
                              Slopes* slopes) const {
    const TripletGroup::Envelope& envelope = run.group->envelopes[index];
    for (int t = 0; t < N; ++t) {
      const V value = envelopes_[index].value[t];
      math::TermSums<V> sums{};
      sums.add(Real(envelope.eta), Real(envelope.shift), value, math::constant<V>(1), V{});
      values[t] = value * run.at(Run::kWeight, first + t);
      slopes[t] = run.triangle(first + t).slopes(sums, third_slopes_[t]);
    }
  }

  const Block<V>& block_;
  TripletList<V> list_;
  TripletSums<V> sums_;
  Scratch<V> totals_;
  Scratch<Real> weights_;

  // The tile.
  Slopes third_slopes_[kTile];
  Scratch<Powers> powers_;
  Scratch<Tile> envelopes_;
};

}  // namespace
}  // namespace uqpot::cpu
