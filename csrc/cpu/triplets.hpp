// Functions that need a loop over pairs of neighbours: G4, and G5 with a large or fractional zeta.
//
// A group of them is an outer product of a few radial envelopes and a few angular powers. Each is
// computed once for a tile of slot pairs, and shared by every function and every set of pulls.
#pragma once

#include "cpu/radials.hpp"
#include "math/angular.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Triplets {
 public:
  using Real = math::Scalar<V>;
  using Sloped = math::Sloped<V>;

  Triplets(const Block<V>& block, const Radials<V>& radials) : block_(block), radials_(radials) {}

  void add_values(V* values) {
    for_each_tile<false>([&](const TripletGroup& group) {
      for (const TripletGroup::Envelope& envelope : group.envelopes) {
        V weight[kTile];
        for (int t = 0; t < kTile; ++t) {
          weight[t] = first_[t][envelope.radial_a].value * second_[t][envelope.radial_b].value;
        }
        if (group.closed) {
          for (int t = 0; t < kTile; ++t) weight[t] *= third_side(envelope, t).value;
        }
        for (const TripletGroup::Term& term : envelope.terms) {
          const V* power = powers_[term.angular].value;
          V even{}, odd{};
          for (int t = 0; t < kTile; t += 2) {
            even += weight[t] * power[t];
            odd += weight[t + 1] * power[t + 1];
          }
          values[term.column] += (even + odd) * Real(2);
        }
      }
    });
  }

  // Adds to the pulls of each set, given its derivatives with respect to the values.
  void add_pulls(const V* seeds, int n_sets, Pull<V>* pulls) {
    for_each_tile<true>([&](const TripletGroup& group) {
      for (int set = 0; set < n_sets; ++set) {
        for (int first = 0; first < kTile; first += kStep) {
          contract(group, seeds + set * block_.plan->size, first, pulls + set * block_.stride());
        }
      }
    });
  }

  // Adds the pulls of each value to its own set.
  void add_jacobian(Pull<V>* pulls) {
    for_each_tile<true>([&](const TripletGroup& group) {
      for (std::size_t e = 0; e < group.envelopes.size(); ++e) {
        const Envelope* envelope = &envelopes_[e * kTile];
        for (const TripletGroup::Term& term : group.envelopes[e].terms) {
          const Powers& power = powers_[term.angular];
          for (int t = 0; t < kTile; ++t) {
            Partials partials{};
            partials.add(envelope[t], power.value[t], power.slope[t]);
            deposit(t, partials, pulls + term.column * block_.stride());
          }
        }
      }
    });
  }

 private:
  static constexpr int kTile = 8;  // slot pairs in a tile
  static constexpr int kStep = 4;  // slot pairs that the contraction holds in registers at once

  // ((1 + lambda cos) / 2)^zeta and its derivative with respect to cos.
  struct Powers {
    V value[kTile], slope[kTile];
  };
  // Twice the radial factors, and derivatives with respect to r_ij, r_ik and the angle's cosine.
  struct Envelope {
    V value, first, second, cos;
  };
  struct Partials {
    V first, second, cos;

    void add(const Envelope& envelope, V angular, V angular_slope) {
      first += angular * envelope.first;
      second += angular * envelope.second;
      cos += angular * envelope.cos;
      cos += angular_slope * envelope.value;
    }
  };

  // Lists the slot pairs that count in any lane, and calls visit(group) on each prepared tile.
  template <bool Slopes, class Visit>
  void for_each_tile(Visit visit) {
    const Slot<V>* slots = block_.slots.data();
    for (const TripletGroup& group : block_.plan->triplets) {
      const math::Cutoff<Real> cutoff = radials_.cutoff(group.cutoff);
      const V limit = math::constant<V>(cutoff.radius * cutoff.radius);
      const V closed = math::constant<V>(group.closed ? 1 : 0);
      powers_.reserve(group.angulars.size());
      envelopes_.reserve(group.envelopes.size() * kTile);
      int count = 0;
      const auto append = [&](int j, int k) {
        const Slot<V>&a = slots[j], &b = slots[k];
        const V cos = a.x * b.x + a.y * b.y + a.z * b.z;
        const V far = math::larger(a.r, b.r);
        const V third = a.r * a.r + b.r * (b.r - (a.r + a.r) * cos);
        j_[count] = j;
        k_[count] = k;
        cos_[count] = cos;
        third_[count] = third;
        return any_less(math::larger(far * far, third * closed), limit);
      };
      const auto flush = [&] {
        prepare<Slopes>(group, cutoff);
        visit(group);
        count = 0;
      };
      const int j_end = block_.first_slot[group.channel_a + 1];
      const int k_begin = block_.first_slot[group.channel_b];
      const int k_end = block_.first_slot[group.channel_b + 1];
      for (int j = block_.first_slot[group.channel_a]; j < j_end; ++j) {
        for (int k = std::max(k_begin, j + 1); k < k_end; ++k) {
          count += append(j, k);
          if (count == kTile) flush();
        }
      }
      if (count == 0) continue;
      for (; count < kTile; ++count) append(block_.n_slots, block_.n_slots);
      flush();
    }
  }

  template <bool Slopes>
  void prepare(const TripletGroup& group, const math::Cutoff<Real>& cutoff) {
    for (int t = 0; t < kTile; ++t) {
      first_[t] = radials_.row(j_[t]);
      second_[t] = radials_.row(k_[t]);
    }
    if (group.closed) {
      for (int t = 0; t < kTile; ++t) {
        third_[t] = math::sqrt(math::larger(third_[t], math::constant<V>(1e-12)));
      }
      for (int t = 0; t < kTile; ++t) {
        const Sloped taper = math::cutoff_function(cutoff, third_[t]);
        taper_[t].value = taper.value;
        if constexpr (Slopes) taper_[t].slope = taper.slope;
      }
    }
    for (int first = 0; first < kTile; first += kStep) raise_powers<Slopes>(group, first);
    if constexpr (Slopes) differentiate_envelopes(group);
  }

  template <bool Slopes>
  void raise_powers(const TripletGroup& group, int first) {
    V base[kStep] = {};
    math::Power<V> power[kStep] = {};
    Powers* out = powers_.data();
    for (const TripletGroup::Angular& angular : group.angulars) {
      if (!angular.continues) {
        for (int t = 0; t < kStep; ++t) {
          base[t] = math::angular_base(Real(angular.lambda), cos_[first + t]);
          power[t] = {base[t], math::constant<V>(1)};
        }
      }
      if (!angular.integer) {
        for (int t = 0; t < kStep; ++t) power[t] = math::real_power(Real(angular.zeta), base[t]);
      }
      for (int step = 0; step < angular.doublings; ++step) {
        for (int t = 0; t < kStep; ++t) power[t] = math::doubled(power[t]);
      }
      for (int step = 0; step < angular.increments; ++step) {
        for (int t = 0; t < kStep; ++t) power[t] = math::incremented(power[t], base[t]);
      }
      const Real rate = Real(angular.zeta * angular.lambda / 2);
      for (int t = 0; t < kStep; ++t) {
        out->value[first + t] = power[t].full;
        if constexpr (Slopes) out->slope[first + t] = power[t].less_one * rate;
      }
      ++out;
    }
  }

  Sloped third_side(const TripletGroup::Envelope& envelope, int t) const {
    return math::gaussian(Real(envelope.eta), Real(envelope.shift), third_[t], taper_[t]);
  }

  void differentiate_envelopes(const TripletGroup& group) {
    Partials third[kTile] = {};  // of r_jk, by the law of cosines
    for (int t = 0; group.closed && t < kTile; ++t) {
      const V a = block_.slots[j_[t]].r, b = block_.slots[k_[t]].r, inverse = Real(1) / third_[t];
      third[t] = {(a - b * cos_[t]) * inverse, (b - a * cos_[t]) * inverse, -a * b * inverse};
    }
    Envelope* out = envelopes_.data();
    for (const TripletGroup::Envelope& envelope : group.envelopes) {
      Sloped side[kTile];
      for (int t = 0; t < kTile; ++t) {
        side[t] = group.closed ? third_side(envelope, t) : Sloped{math::constant<V>(1), V{}};
      }
      for (int t = 0; t < kTile; ++t) {
        const Sloped a = first_[t][envelope.radial_a], b = second_[t][envelope.radial_b];
        const V twice_a = a.value + a.value, twice_side = side[t].value + side[t].value;
        const V both = twice_a * b.value, through_third = both * side[t].slope;
        *out++ = {both * side[t].value,
                  a.slope * b.value * twice_side + through_third * third[t].first,
                  a.value * b.slope * twice_side + through_third * third[t].second,
                  through_third * third[t].cos};
      }
    }
  }

  void contract(const TripletGroup& group, const V* seeds, int first, Pull<V>* pulls) const {
    Partials partials[kStep] = {};
    const Envelope* envelopes = envelopes_.data() + first;
    for (const TripletGroup::Envelope& envelope : group.envelopes) {
      V value[kStep] = {}, slope[kStep] = {};
      for (const TripletGroup::Term& term : envelope.terms) {
        const V seed = seeds[term.column];
        const Powers& power = powers_[term.angular];
        for (int t = 0; t < kStep; ++t) {
          value[t] += seed * power.value[first + t];
          slope[t] += seed * power.slope[first + t];
        }
      }
      for (int t = 0; t < kStep; ++t) partials[t].add(envelopes[t], value[t], slope[t]);
      envelopes += kTile;
    }
    for (int t = 0; t < kStep; ++t) deposit(first + t, partials[t], pulls);
  }

  void deposit(int t, const Partials& partials, Pull<V>* pulls) const {
    const auto add = [&](Pull<V>& pull, const Slot<V>& other, V radial) {
      pull.x += partials.cos * other.x;
      pull.y += partials.cos * other.y;
      pull.z += partials.cos * other.z;
      pull.r += radial;
    };
    add(pulls[j_[t]], block_.slots[k_[t]], partials.first);
    add(pulls[k_[t]], block_.slots[j_[t]], partials.second);
  }

  const Block<V>& block_;
  const Radials<V>& radials_;

  // The tile.
  int j_[kTile], k_[kTile];
  const Sloped *first_[kTile], *second_[kTile];  // the two slots' radial terms
  V cos_[kTile], third_[kTile];                  // third_ is r_jk^2 until prepared, then r_jk
  Sloped taper_[kTile] = {};
  Scratch<Powers> powers_;
  Scratch<Envelope> envelopes_;
};

}  // namespace
}  // namespace uqpot::cpu
