// Functions that need a loop over pairs of neighbours: G4, and G5 with a large or fractional zeta.
//
// A group of them is an outer product of a few envelopes and a few angular powers. Each is computed
// once for a tile of triplets, and shared by every function and every set of pulls.
#pragma once

#include "cpu/triplet_list.hpp"
#include "math/angular.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Triplets {
 public:
  using Real = math::Scalar<V>;

  Triplets(const Block<V>& block, const Radials<V>& radials)
      : block_(block), radials_(radials), list_(block, radials) {}

  void add_values(V* values) {
    for_each_centre([&](const TripletGroup& group, int lane) {
      V* totals = totals_.zeroed(group.columns.size());
      for_each_tile<false>(group, [&](auto size, int, int) { accumulate<size>(group, totals); });
      for (int column : group.columns) values[column][lane] += sum_of_lanes(*totals++);
    });
  }

  // Adds to the pulls of each set, given its derivatives with respect to the values.
  void add_pulls(const V* seeds, int n_sets, Pull<V>* pulls) {
    for_each_centre([&](const TripletGroup& group, int lane) {
      const std::size_t n = list_.n_neighbours, n_terms = group.columns.size();
      Quad* sums = sums_.zeroed(n_sets * n);
      Real* weights = weights_.reserve(n_sets * n_terms);
      for (int set = 0; set < n_sets; ++set) {
        for (int column : group.columns) *weights++ = seeds[set * block_.plan->size + column][lane];
      }
      for_each_tile<true>(group, [&](auto size, int first, int count) {
        for (int set = 0; set < n_sets; ++set) {
          contract<size>(group, &weights_[set * n_terms]);
          deposit(first, count, sums + set * n);
        }
      });
      for (int set = 0; set < n_sets; ++set) {
        hand_over(sums + set * n, lane, pulls + set * block_.stride());
      }
    });
  }

  // Adds the pulls of each value to its own set.
  void add_jacobian(Pull<V>* pulls) {
    for_each_centre([&](const TripletGroup& group, int lane) {
      const std::size_t n = list_.n_neighbours;
      Quad* sums = sums_.zeroed(group.columns.size() * n);
      for_each_tile<true>(group, [&](auto size, int first, int count) {
        Quad* out = sums;
        for (std::size_t e = 0; e < group.envelopes.size(); ++e) {
          for (int angular : group.envelopes[e].angulars) {
            differentiate<size>(group.envelopes[e], envelopes_[e], powers_[angular]);
            deposit(first, count, std::exchange(out, out + n));
          }
        }
      });
      for (int column : group.columns) {
        hand_over(std::exchange(sums, sums + n), lane, pulls + column * block_.stride());
      }
    });
  }

 private:
  using List = TripletList<V>;
  using Quad = typename List::Quad;  // a neighbour's pull: x, y, z, r
  static constexpr int W = kLanes<V>;
  static constexpr int kTile = 4;  // vectors that the inner loops hold in registers at once

  struct Tile {
    V value[kTile];
  };
  // ((1 + lambda cos) / 2)^zeta and its derivative with respect to cos.
  struct Powers {
    V value[kTile], slope[kTile];
  };

  template <class Visit>
  void for_each_centre(Visit visit) {
    for (const TripletGroup& group : block_.plan->triplets) {
      powers_.reserve(group.angulars.size());
      envelopes_.reserve(group.envelopes.size());
      for (int lane = 0; lane < block_.n_centres; ++lane) {
        list_.start(group, lane);
        visit(group, lane);
      }
    }
  }

  // Calls visit(the tile's size in vectors, its first triplet, its count) on each prepared tile.
  template <bool Slopes, class Visit>
  void for_each_tile(const TripletGroup& group, Visit visit) {
    const math::Cutoff<Real> cutoff = radials_.cutoff(group.cutoff);
    list_.template sweep<Slopes>([&](int count) {
      const auto run = [&](auto size, int first) {
        prepare<Slopes, size>(group, cutoff, first / W);
        visit(size, first, std::min(count - first, size * W));
      };
      int first = 0;
      for (; count - first > 2 * W; first += kTile * W) {
        run(std::integral_constant<int, kTile>{}, first);
      }
      if (first < count) run(std::integral_constant<int, 2>{}, first);
    });
  }

  template <bool Slopes, int N>
  void prepare(const TripletGroup& group, const math::Cutoff<Real>& cutoff, int first) {
    const auto& in = list_.columns;
    const bool closed = group.closed;
    for (int t = 0, k = first; t < N; ++t, ++k) {
      const auto triangle = math::Triangle<V>::of(
          in[List::kFirst][k], in[List::kSecond][k], in[List::kCos][k], in[List::kTapers][k],
          in[List::kFirstSlope][k], in[List::kSecondSlope][k], closed, cutoff);
      if constexpr (Slopes) {
        triangles_[t] = triangle;
      } else {
        triangles_[t].first = triangle.first, triangles_[t].second = triangle.second;
        triangles_[t].third = triangle.third, triangles_[t].squares = triangle.squares;
        triangles_[t].weight = triangle.weight;
      }
    }
    raise_powers<Slopes, N>(group, in[List::kCos] + first);
    Tile* out = envelopes_.data();
    for (const TripletGroup::Envelope& envelope : group.envelopes) {
      const Real eta = Real(envelope.eta), shift = Real(envelope.shift);
      const Real boost = Real(envelope.boost);
      for (int t = 0; t < N; ++t) out->value[t] = triangles_[t].envelope(eta, shift, boost, closed);
      ++out;
    }
  }

  template <bool Slopes, int N>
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
        if constexpr (Slopes) out->slope[t] = power[t].less_one * rate;
      }
      ++out;
    }
  }

  template <int N>
  void accumulate(const TripletGroup& group, V* totals) const {
    const Powers* const powers = powers_.data();
    const Tile* tile = envelopes_.data();
    for (const TripletGroup::Envelope& envelope : group.envelopes) {
      V weight[N];
      for (int t = 0; t < N; ++t) weight[t] = tile->value[t] * triangles_[t].weight;
      for (int angular : envelope.angulars) {
        V total = *totals;
        for (int t = 0; t < N; ++t) total += weight[t] * powers[angular].value[t];
        *totals++ = total;
      }
      ++tile;
    }
  }

  // Sets slopes_ for the sum of all terms, with the given weights.
  template <int N>
  void contract(const TripletGroup& group, const Real* weights) {
    constexpr int kStep = UQPOT_VECTOR_BYTES == 64 ? N : 2;  // only AVX-512 has 32 registers
    for (int first = 0; first < N; first += kStep) {
      math::TermSums<V> sums[kStep] = {};
      const Tile* tile = envelopes_.data();
      const Real* weight = weights;
      for (const TripletGroup::Envelope& envelope : group.envelopes) {
        V value[kStep] = {}, slope[kStep] = {};
        for (int angular : envelope.angulars) {
          for (int t = 0; t < kStep; ++t) {
            value[t] += *weight * powers_[angular].value[first + t];
            slope[t] += *weight * powers_[angular].slope[first + t];
          }
          ++weight;
        }
        for (int t = 0; t < kStep; ++t) {
          sums[t].add(Real(envelope.eta), Real(envelope.shift), tile->value[first + t], value[t],
                      slope[t]);
        }
        ++tile;
      }
      for (int t = 0; t < kStep; ++t) set_slopes(first + t, sums[t]);
    }
  }

  // Sets slopes_ for one term.
  template <int N>
  void differentiate(const TripletGroup::Envelope& envelope, const Tile& tile, const Powers& power) {
    for (int t = 0; t < N; ++t) {
      math::TermSums<V> sums{};
      sums.add(Real(envelope.eta), Real(envelope.shift), tile.value[t], power.value[t],
               power.slope[t]);
      set_slopes(t, sums);
    }
  }

  void set_slopes(int t, const math::TermSums<V>& sums) {
    const math::TripletSlopes<V> slopes = triangles_[t].slopes(sums);
    slopes_[0][t] = slopes.first, slopes_[1][t] = slopes.second, slopes_[2][t] = slopes.cos;
  }

  void deposit(int first, int count, Quad* sums) const {
    constexpr Quad radial{0, 0, 0, 1};
    const Quad* const directions = list_.directions.data();
    const auto slope = [&](int row, int t) { return reinterpret_cast<const Real*>(slopes_[row])[t]; };
    for (int t = 0; t < count; ++t) {
      const auto [j, k] = list_.ends(first + t);
      const Quad on_j = slope(2, t) * directions[k], on_k = slope(2, t) * directions[j];
      const Real along_j = slope(0, t), along_k = slope(1, t);
      sums[j] += on_j + along_j * radial;
      sums[k] += on_k + along_k * radial;
    }
  }

  void hand_over(const Quad* sums, int lane, Pull<V>* pulls) const {
    for (int index = 0; index < list_.n_neighbours; ++index) {
      Real* pull = reinterpret_cast<Real*>(pulls + list_.slots[index]) + lane;
      const Quad sum = sums[index];
      for (int k = 0; k < 4; ++k) pull[k * W] += sum[k];
    }
  }

  const Block<V>& block_;
  const Radials<V>& radials_;
  List list_;
  Scratch<V> totals_;
  Scratch<Quad> sums_;
  Scratch<Real> weights_;

  // The tile.
  math::Triangle<V> triangles_[kTile];
  V slopes_[3][kTile];
  Scratch<Powers> powers_;
  Scratch<Tile> envelopes_;
};

}  // namespace
}  // namespace uqpot::cpu
