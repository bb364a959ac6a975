// The learned descriptor's moments of a block, and their gradient with respect to each pair vector.
#pragma once

#include "cpu/block.hpp"
#include "cpu/learned/monomials.hpp"
#include "cpu/learned/splines.hpp"
#include "math/angular.hpp"

namespace uqpot::cpu {
namespace {

// A block's neighbours.
template <class V>
struct Surroundings {
  const Slot<V>* slots;
  const typename Splines<V>::Ints* kinds;
  int n_slots;
};

template <class V>
class Expansion {
 public:
  static constexpr int kChunk = 16;  // slots whose harmonics stay in the first cache

  explicit Expansion(const LearnedShape& shape)
      : shape_(shape), n_harmonics_(padded_harmonics(shape.degree)) {
    harmonics_.zeroed(kChunk * n_harmonics_);
    turned_.zeroed(kChunk * n_harmonics_);
  }

  // Arrays of moments need this much room.
  int n_moments() const { return shape_.n_channels() + n_harmonics_ * shape_.n_angular; }

  // Comes first for each block: the three methods below read these.
  void set_radials(const Splines<V>& splines, const Surroundings<V>& around) {
    around_ = around;
    pitch_ = 2 * splines.padded();
    V* radials = radials_.reserve(around.n_slots * pitch_);
    for (int slot = 0; slot < around.n_slots; ++slot) {
      splines.evaluate(splines.place(around.slots[slot].r, around.kinds[slot]),
                       radials + slot * pitch_);
    }
  }

  void moments(V* out) {
    std::fill_n(out, n_moments(), V{});
    math::with_degree(shape_.degree, [&](auto degree) {
      for (int first = 0; first < around_.n_slots; first += kChunk) {
        const int count = std::min(kChunk, around_.n_slots - first);
        for (int k = 0; k < count; ++k) {
          const Slot<V>& u = around_.slots[first + k];
          set_monomials<degree()>(u.x, u.y, u.z, &harmonics_[k * n_harmonics_]);
        }
        add_sums(&radials_[first * pitch_], count, out);
        add_products(&radials_[first * pitch_], harmonics_.data(), count, out);
      }
      for (int c = 0; c < shape_.n_angular; ++c) {
        const auto entry = [&](int h) UQPOT_LAMBDA -> V& { return out[place_of(h, c)]; };
        convert_monomials<degree(), false, V>(entry, entry);
      }
    });
  }

  // The moments' change along `steps`: each slot's change of unit vector and distance. It spoils
  // the radial functions.
  void changes(const Pull<V>* steps, V* out) {
    std::fill_n(out, n_moments(), V{});
    for (int first = 0; first < around_.n_slots; first += kChunk) {
      const int count = std::min(kChunk, around_.n_slots - first);
      V *radials = &radials_[first * pitch_], *stretched = radials + pitch_ / 2;
      for (int k = 0; k < count; ++k) {
        for (int c = 0; c < shape_.n_channels(); ++c)
          stretched[k * pitch_ + c] *= steps[first + k].r;
        set_turned(around_.slots[first + k], steps[first + k], k);
      }
      add_sums(stretched, count, out);
      add_products(stretched, harmonics_.data(), count, out);
      add_products(radials, turned_.data(), count, out);
    }
  }

  // The gradient of seeds . moments in each slot's pair vector.
  void gradients(const V* seeds, Pull<V>* out) {
    const int n = shape_.n_angular, n_channels = shape_.n_channels();
    math::with_degree(shape_.degree, [&](auto degree) {
      constexpr int L = degree(), size = (L + 1) * (L + 1);
      V* const series = series_.reserve(n * size) + 1;
      for (int c = 0; c < n; ++c) {
        convert_monomials<L, true, V>([&](int h) UQPOT_LAMBDA { return seeds[place_of(h, c)]; },
                                      [&](int h)
                                          UQPOT_LAMBDA -> V& { return series[c * size + h]; });
      }
      for (int slot = 0; slot < around_.n_slots; ++slot) {
        const Slot<V>& u = around_.slots[slot];
        const V *const radials = &radials_[slot * pitch_], *const slopes = radials + pitch_ / 2;
        Pull<V> pull = MonomialSeries<L, V>{series, radials, slopes, n}.pull(u);
        V other{};
        for (int c = n; c < n_channels; c += 2) {
          pull.r += seeds[c] * slopes[c], other += seeds[c + 1] * slopes[c + 1];
        }
        pull.r += other;
        out[slot] = cartesian(u, Real(1) / u.r, pull);
      }
    });
  }

  // Adds to `knots` the gradient of seeds . moments + change_seeds . changes.
  void add_knot_gradients(const Surroundings<V>& around, const Pull<V>* steps, const V* seeds,
                          const V* change_seeds, Splines<V>& knots) {
    const int n = shape_.n_angular, n_channels = shape_.n_channels();
    V *values = radials_.zeroed(2 * knots.padded()), *slopes = values + knots.padded();
    for (int slot = 0; slot < around.n_slots; ++slot) {
      set_turned(around.slots[slot], steps[slot], 0);
      for (int c = 0; c < n; c += 2) {
        V direct[2] = {}, turning[2] = {}, stretching[2] = {};
        for (int h = 0, row = n_channels + c; h < shape_.n_harmonics(); ++h, row += n) {
          for (int k = 0; k < 2; ++k) {
            direct[k] += harmonics_[h] * seeds[row + k];
            turning[k] += turned_[h] * change_seeds[row + k];
            stretching[k] += harmonics_[h] * change_seeds[row + k];
          }
        }
        for (int k = 0; k < 2; ++k) {
          values[c + k] = seeds[c + k] + direct[k] + turning[k];
          slopes[c + k] = (change_seeds[c + k] + stretching[k]) * steps[slot].r;
        }
      }
      for (int c = n; c < n_channels; ++c) {
        values[c] = seeds[c];
        slopes[c] = change_seeds[c] * steps[slot].r;
      }
      knots.add_gradient(knots.place(around.slots[slot].r, around.kinds[slot]), values, slopes);
    }
  }

 private:
  // Of a harmonic and an angular channel, among the moments.
  int place_of(int harmonic, int channel) const {
    return harmonic < 0 ? channel : shape_.n_channels() + harmonic * shape_.n_angular + channel;
  }

  // Row k of the harmonics, and of their change along `step`.
  void set_turned(const Slot<V>& u, const Pull<V>& step, int k) {
    V *row = &harmonics_[k * n_harmonics_], *turned = &turned_[k * n_harmonics_];
    math::with_degree(shape_.degree, [&](auto degree) {
      math::harmonics<degree()>(u.x, u.y, u.z, [=](int h, V value, V x, V y, V z) {
        row[h] = value;
        turned[h] = x * step.x + y * step.y + z * step.z;
      });
    });
  }

  void add_sums(const V* radials, int count, V* moments) const {
    for (int c = 0; c < shape_.n_channels(); c += 2) {
      V first = moments[c], second = moments[c + 1];
      for (int k = 0; k < count; ++k)
        first += radials[k * pitch_ + c], second += radials[k * pitch_ + c + 1];
      moments[c] = first, moments[c + 1] = second;
    }
  }

  void add_products(const V* radials, const V* harmonics, int count, V* moments) const {
    const int n = shape_.n_angular, n_harmonics = n_harmonics_, pitch = pitch_;
    for (int h = 0; h < n_harmonics; h += kHarmonicStep) {
      for (int c = 0; c < n; c += 2) {
        V* tile = moments + shape_.n_channels() + h * n + c;
        V totals[kHarmonicStep][2];
        for (int i = 0; i < kHarmonicStep; ++i) {
          for (int j = 0; j < 2; ++j) totals[i][j] = tile[i * n + j];
        }
        for (int k = 0; k < count; ++k) {
          const V first = radials[k * pitch + c], second = radials[k * pitch + c + 1];
          for (int i = 0; i < kHarmonicStep; ++i) {
            V harmonic = harmonics[k * n_harmonics + h + i];
            keep_in_register(harmonic);
            totals[i][0] += harmonic * first;
            totals[i][1] += harmonic * second;
          }
        }
        for (int i = 0; i < kHarmonicStep; ++i) {
          for (int j = 0; j < 2; ++j) tile[i * n + j] = totals[i][j];
        }
      }
    }
  }

  using Real = math::Scalar<V>;
  LearnedShape shape_;
  int n_harmonics_, pitch_ = 0;
  Surroundings<V> around_{};
  Scratch<V> radials_, harmonics_, turned_, series_;
};

}  // namespace
}  // namespace uqpot::cpu
