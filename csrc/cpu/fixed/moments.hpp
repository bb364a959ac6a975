// Separable functions at a cost linear in the neighbour count.
//
// By the addition theorem, sum_jk a(r_j) b(r_k) P_l(cos_jk) = sum_m A_lm B_lm, where the moment
// A_lm = sum_j a(r_j) Y_lm(u_j). Degree 0 needs only the radial sums.
#pragma once

#include "cpu/fixed/radials.hpp"
#include "math/angular.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Moments {
 public:
  using Real = math::Scalar<V>;
  using Sloped = math::Sloped<V>;

  Moments(const Block<V>& block, const Radials<V>& radials) : block_(block), radials_(radials) {}

  // Adds the plan's sums and products to `values`.
  void add_values(V* values) {
    const ElementPlan& plan = *block_.plan;
    width_ = padded_harmonics(plan.degree);
    moments_.zeroed(size());
    if (width_ > 0) accumulate();
    for (const SumTerm& term : plan.sums) {
      values[term.column] += radials_.sums[sum(term.channel, term.radial)] * Real(term.coefficient);
    }
    for (const ProductTerm& term : plan.products) {
      const Factors f = factors(term);
      const V* source = term.degree == 0 ? radials_.sums.data() : moments_.data();
      V total{};
      for (int m = 0; m <= 2 * term.degree; ++m) total += source[f.a + m] * source[f.b + m];
      values[term.column] += total * Real(term.coefficient);
    }
  }

  // Sets the pulls of each set, given its derivatives with respect to the values.
  void start_pulls(const V* seeds, int n_sets, Pull<V>* pulls) {
    const ElementPlan& plan = *block_.plan;
    V* moment_weights = moment_weights_.zeroed(n_sets * size());
    for (int set = 0; set < n_sets; ++set) {
      V* sum_weights = sum_weights_.zeroed(plan.n_radials);
      weigh(seeds + set * plan.size, sum_weights, moment_weights + set * size());
      radials_.start_pulls(sum_weights, pulls + set * block_.stride());
    }
    const int chunk = n_sets == 1 ? 1 : kSharedChunk;
    for_each_chunk(chunk, [&](const Channel& channel, int first, int count) {
      const Harmonic* table = tabulate_gradients(first, count);
      for (int set = 0; set < n_sets; ++set) {
        const V* weights = moment_weights + set * size() + channel.first_density * width_;
        for (int k = 0; k < count; ++k) {
          Pull<V>& out = pulls[set * block_.stride() + first + k];
          Pull<V> pull = out;
          for (const Band& band : channel.bands) {
            contract(weights, band, radials_.row(first + k), table + k * width_, pull);
          }
          out = pull;
        }
      }
    });
  }

  // Adds the pulls of each value to its own set.
  void add_jacobian(Pull<V>* pulls) {
    const ElementPlan& plan = *block_.plan;
    const auto column = [&](int index) { return pulls + index * block_.stride(); };
    for (const SumTerm& term : plan.sums) {
      radials_.add_pulls(term.channel, term.radial, math::constant<V>(term.coefficient),
                         column(term.column));
    }
    const Harmonic* table = width_ > 0 ? tabulate_gradients(0, block_.n_slots) : nullptr;
    for (const ProductTerm& term : plan.products) {
      const Factors f = factors(term);
      differentiate(term, term.channel_a, term.radial_a, f.b, table, column(term.column));
      differentiate(term, term.channel_b, term.radial_b, f.a, table, column(term.column));
    }
  }

  // Adds to `changes` the values' derivatives along `steps`, one for each slot.
  void add_changes(const Pull<V>* steps, V* changes) {
    const ElementPlan& plan = *block_.plan;
    V* sum_changes = sum_weights_.zeroed(plan.n_radials);
    V* moment_changes = moment_weights_.zeroed(size());
    radials_.add_changes(steps, sum_changes);
    for_each_chunk(1, [&](const Channel& channel, int slot, int) {
      const Harmonic* y = tabulate_gradients(slot, 1);
      const Sloped* h = radials_.row(slot);
      const Pull<V> step = steps[slot];
      V* out = moment_changes + std::size_t(channel.first_density) * width_;
      for (const Band& band : channel.bands) {
        for (int m = band.begin; m < band.end; ++m) {
          const V stretched = y[m].value * step.r;
          const V turned = y[m].x * step.x + y[m].y * step.y + y[m].z * step.z;
          for (int n = 0; n < band.n_densities; ++n) {
            out[n * width_ + m] += h[n].slope * stretched + h[n].value * turned;
          }
        }
      }
    });
    for (const SumTerm& term : plan.sums) {
      changes[term.column] += sum_changes[sum(term.channel, term.radial)] * Real(term.coefficient);
    }
    for (const ProductTerm& term : plan.products) {
      const Factors f = factors(term);
      const V* source = term.degree == 0 ? radials_.sums.data() : moments_.data();
      const V* change = term.degree == 0 ? sum_changes : moment_changes;
      V total{};
      for (int m = 0; m <= 2 * term.degree; ++m) {
        total += change[f.a + m] * source[f.b + m] + source[f.a + m] * change[f.b + m];
      }
      changes[term.column] += total * Real(term.coefficient);
    }
  }

 private:
  // What the inner loops hold in registers at once: harmonics, and densities in each direction.
  static constexpr int kStep = kHarmonicStep;
  static constexpr int kValueRows = sizeof(V) == 64 ? 6 : 3, kPullRows = sizeof(V) == 64 ? 8 : 5;
  // Slots tabulated at once. Several sets' weights outgrow the first cache, so slots share them.
  static constexpr int kValueChunk = 8, kSharedChunk = 2;

  struct Harmonic {
    V value, x, y, z;
  };
  // Where a product's two factors start: among the radial sums for degree 0, else the moments.
  struct Factors {
    int a, b;
  };

  std::size_t size() const { return std::size_t(block_.plan->n_densities) * width_; }

  int sum(int channel, int radial) const {
    return block_.plan->channels[channel].first_radial + radial;
  }

  int start(int degree, int index) const {
    return degree == 0 ? index : index * width_ + degree * degree - 1;
  }

  Factors factors(const ProductTerm& term) const {
    const ElementPlan& plan = *block_.plan;
    return {start(term.degree, plan.factor_index(term.degree, term.channel_a, term.radial_a)),
            start(term.degree, plan.factor_index(term.degree, term.channel_b, term.radial_b))};
  }

  template <class Visit>
  void for_each_chunk(int chunk, Visit visit) const {
    const std::vector<Channel>& channels = block_.plan->channels;
    for (std::size_t c = 0; c < channels.size(); ++c) {
      if (channels[c].bands.empty()) continue;
      const int end = block_.first_slot[c + 1];
      for (int first = block_.first_slot[c]; first < end; first += chunk) {
        visit(channels[c], first, std::min(chunk, end - first));
      }
    }
  }

  // One row of width_ entries per slot: Entry is V for values alone, or Harmonic.
  template <class Entry, int L = 1>
  void tabulate(int first, int count, Entry* table) const {
    if constexpr (L < kMaxDegree) {
      if (block_.plan->degree > L) return tabulate<Entry, L + 1>(first, count, table);
    }
    constexpr int used = (L + 1) * (L + 1) - 1, width = padded_harmonics(L);
    for (int k = 0; k < count; ++k) {
      const Slot<V> u = block_.slots[first + k];
      Entry* row = table + k * width;
      math::harmonics<L>(u.x, u.y, u.z, [row](int index, V value, V x, V y, V z) {
        if constexpr (std::is_same_v<Entry, Harmonic>) {
          row[index] = {value, x, y, z};
        } else {
          row[index] = value;
        }
      });
      for (int index = used; index < width; ++index) row[index] = Entry{};
    }
  }

  const Harmonic* tabulate_gradients(int first, int count) {
    tabulate(first, count, gradients_.reserve(std::size_t(count) * width_));
    return gradients_.data();
  }

  void accumulate() {
    V* table = values_.reserve(kValueChunk * width_);
    for_each_chunk(kValueChunk, [&](const Channel& channel, int first, int count) {
      tabulate(first, count, table);
      for (const Band& band : channel.bands) {
        accumulate_rows(&moments_[std::size_t(channel.first_density) * width_], band, 0, first,
                        count);
      }
    });
  }

  // Adds `count` slots to a band's moments from density `row` on.
  template <int Rows = kValueRows>
  void accumulate_rows(V* moments, Band band, int row, int first, int count) {
    const int width = width_;
    for (; row + Rows <= band.n_densities; row += Rows) {
      V* out = moments + row * width;
      for (int m = band.begin; m < band.end; m += kStep) {
        V total[Rows][kStep];
        for (int n = 0; n < Rows; ++n) {
          for (int i = 0; i < kStep; ++i) total[n][i] = out[n * width + m + i];
        }
        for (int k = 0; k < count; ++k) {
          const Sloped* h = radials_.row(first + k) + row;
          const V* y = &values_[k * width + m];
          for (int i = 0; i < kStep; ++i) {
            for (int n = 0; n < Rows; ++n) total[n][i] += h[n].value * y[i];
          }
        }
        for (int n = 0; n < Rows; ++n) {
          for (int i = 0; i < kStep; ++i) out[n * width + m + i] = total[n][i];
        }
      }
    }
    if constexpr (Rows > 1) {
      if (row < band.n_densities) accumulate_rows<Rows - 1>(moments, band, row, first, count);
    }
  }

  // Carries derivatives with respect to the values back to the radial sums and the moments.
  void weigh(const V* seeds, V* sum_weights, V* moment_weights) const {
    for (const SumTerm& term : block_.plan->sums) {
      sum_weights[sum(term.channel, term.radial)] += seeds[term.column] * Real(term.coefficient);
    }
    for (const Factor& factor : block_.plan->factors) {
      V* weights = factor.degree == 0 ? sum_weights : moment_weights;
      weigh_factor(factor, seeds, weights + start(factor.degree, factor.index));
    }
  }

  template <int L = 0>
  void weigh_factor(const Factor& factor, const V* seeds, V* weights) const {
    if constexpr (L < kMaxDegree) {
      if (factor.degree > L) return weigh_factor<L + 1>(factor, seeds, weights);
    }
    const V* source = L == 0 ? radials_.sums.data() : moments_.data();
    V total[2 * L + 1] = {L == 0 ? weights[0] : V{}};
    for (const Factor::Partner& partner : factor.partners) {
      const V seed = seeds[partner.column] * Real(partner.coefficient);
      const V* other = source + start(L, partner.index);
      for (int m = 0; m <= 2 * L; ++m) total[m] += seed * other[m];
    }
    for (int m = 0; m <= 2 * L; ++m) weights[m] = total[m];
  }

  // Adds the pulls of a band's densities, as many at a time as the registers hold.
  template <int Rows = kPullRows>
  UQPOT_MEMBER void contract(const V* weights, Band band, const Sloped* h, const Harmonic* y,
                             Pull<V>& pull) const {
    const int width = width_;
    for (; band.n_densities >= Rows; band.n_densities -= Rows, weights += Rows * width, h += Rows) {
      V value[Rows], projection[Rows] = {};
      for (int n = 0; n < Rows; ++n) value[n] = h[n].value;
      for (int m = band.begin; m < band.end; ++m) {
        const V harmonic = y[m].value;
        V total;
        for (int n = 0; n < Rows; ++n) {
          V weight = weights[n * width + m];
          keep_in_register(weight);
          total = n == 0 ? weight * value[n] : total + weight * value[n];
          projection[n] += weight * harmonic;
        }
        pull.x += total * y[m].x;
        pull.y += total * y[m].y;
        pull.z += total * y[m].z;
      }
      for (int n = 0; n < Rows; ++n) pull.r += projection[n] * h[n].slope;
    }
    if constexpr (Rows > 1) {
      if (band.n_densities > 0) contract<Rows - 1>(weights, band, h, y, pull);
    }
  }

  // The pulls of a product through one factor, with the other, which starts at `partner`, fixed.
  void differentiate(const ProductTerm& term, int channel, int radial, int partner,
                     const Harmonic* table, Pull<V>* pulls) const {
    const Real coefficient = Real(term.coefficient);
    if (term.degree == 0) {
      return radials_.add_pulls(channel, radial, radials_.sums[partner] * coefficient, pulls);
    }
    for (int slot = block_.first_slot[channel]; slot < block_.first_slot[channel + 1]; ++slot) {
      const Harmonic* y = table + std::size_t(slot) * width_ + term.degree * term.degree - 1;
      Harmonic total{};
      for (int m = 0; m <= 2 * term.degree; ++m) {
        const V moment = moments_[partner + m];
        total = {total.value + moment * y[m].value, total.x + moment * y[m].x,
                 total.y + moment * y[m].y, total.z + moment * y[m].z};
      }
      const Sloped h = radials_.row(slot)[radial];
      const V value = h.value * coefficient;
      Pull<V>& pull = pulls[slot];
      pull = {pull.x + value * total.x, pull.y + value * total.y, pull.z + value * total.z,
              pull.r + h.slope * coefficient * total.value};
    }
  }

  const Block<V>& block_;
  const Radials<V>& radials_;
  int width_ = 0;  // harmonics of degree 1 and up, rounded up to kStep
  Scratch<V> moments_, values_, sum_weights_, moment_weights_;
  Scratch<Harmonic> gradients_;
};

}  // namespace
}  // namespace uqpot::cpu
