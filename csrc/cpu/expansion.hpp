// The learned descriptor's moments of a block, and their gradient with respect to each pair vector.
#pragma once

#include "cpu/block.hpp"
#include "cpu/splines.hpp"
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
  static constexpr int kChunk = 8;  // slots whose harmonics stay in the first cache
  static constexpr int kMostHarmonics = padded_harmonics(kMostLearnedDegree);

  explicit Expansion(const LearnedShape& shape)
      : shape_(shape), n_harmonics_(padded_harmonics(shape.degree)) {
    harmonics_.zeroed(kChunk * n_harmonics_);
    turned_.zeroed(kChunk * n_harmonics_);
  }

  // Arrays of moments need this much room, and their gradients need zeros in the padding.
  int n_moments() const { return shape_.n_channels() + n_harmonics_ * shape_.n_angular; }

  void moments(const Splines<V>& splines, const Surroundings<V>& around, V* out) {
    std::fill_n(out, n_moments(), V{});
    const int pitch = splines.padded();
    V* radials = radials_.reserve(kChunk * pitch);
    for (int first = 0; first < around.n_slots; first += kChunk) {
      const int count = std::min(kChunk, around.n_slots - first);
      for (int k = 0; k < count; ++k) {
        const auto at = splines.place(around.slots[first + k].r, around.kinds[first + k]);
        splines.evaluate(at, at.weights.value, radials + k * pitch);
      }
      set_harmonics(around.slots + first, count);
      add_sums(radials, pitch, count, out);
      add_products(radials, pitch, harmonics_.data(), count, out);
    }
  }

  // The moments' change along `steps`: each slot's change of unit vector and distance.
  void changes(const Splines<V>& splines, const Surroundings<V>& around, const Pull<V>* steps,
               V* out) {
    std::fill_n(out, n_moments(), V{});
    const int pitch = splines.padded();
    V *radials = radials_.reserve(2 * kChunk * pitch), *stretched = radials + kChunk * pitch;
    for (int first = 0; first < around.n_slots; first += kChunk) {
      const int count = std::min(kChunk, around.n_slots - first);
      for (int k = 0; k < count; ++k) {
        auto at = splines.place(around.slots[first + k].r, around.kinds[first + k]);
        for (V& weight : at.weights.slope) weight *= steps[first + k].r;
        splines.evaluate(at, at.weights.value, radials + k * pitch);
        splines.evaluate(at, at.weights.slope, stretched + k * pitch);
        set_turned(around.slots[first + k], steps[first + k], k);
      }
      add_sums(stretched, pitch, count, out);
      add_products(stretched, pitch, harmonics_.data(), count, out);
      add_products(radials, pitch, turned_.data(), count, out);
    }
  }

  // For each set of seeds (n_sets, n_moments), the gradient of seeds . moments: (n_sets, stride).
  void gradients(const Splines<V>& splines, const Surroundings<V>& around, const V* seeds,
                 int n_sets, Pull<V>* out, std::size_t stride) {
    V *radials = radials_.reserve(2 * splines.padded()), *slopes = radials + splines.padded();
    for (int slot = 0; slot < around.n_slots; ++slot) {
      const auto at = splines.place(around.slots[slot].r, around.kinds[slot]);
      splines.evaluate(at, at.weights.value, radials);
      splines.evaluate(at, at.weights.slope, slopes);
      for (int set = 0; set < n_sets; ++set) {
        out[set * stride + slot] =
            gradient(around.slots[slot], radials, slopes, seeds + set * n_moments());
      }
    }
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
  void set_harmonics(const Slot<V>* slots, int count) {
    math::with_degree(shape_.degree, [&](auto degree) {
      for (int k = 0; k < count; ++k) {
        V* row = &harmonics_[k * n_harmonics_];
        math::harmonics<degree()>(slots[k].x, slots[k].y, slots[k].z,
                                  [=](int h, V value, V, V, V) { row[h] = value; });
      }
    });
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

  void add_sums(const V* radials, int pitch, int count, V* moments) const {
    for (int c = 0; c < shape_.n_channels(); ++c) {
      V total = moments[c];
      for (int k = 0; k < count; ++k) total += radials[k * pitch + c];
      moments[c] = total;
    }
  }

  void add_products(const V* radials, int pitch, const V* harmonics, int count, V* moments) const {
    const int n = shape_.n_angular, n_harmonics = n_harmonics_;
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

  Pull<V> gradient(const Slot<V>& u, const V* radials, const V* slopes, const V* seeds) const {
    const int n = shape_.n_angular;
    V across[kMostHarmonics], along[kMostHarmonics];
    for (int h = 0; h < n_harmonics_; h += kHarmonicStep) {
      const V* tile = seeds + shape_.n_channels() + h * n;
      V by_value[kHarmonicStep] = {}, by_slope[kHarmonicStep] = {};
      for (int c = 0; c < n; ++c) {
        for (int i = 0; i < kHarmonicStep; ++i) {
          V seed = tile[i * n + c];
          keep_in_register(seed);
          by_value[i] += seed * radials[c];
          by_slope[i] += seed * slopes[c];
        }
      }
      for (int i = 0; i < kHarmonicStep; ++i) across[h + i] = by_value[i], along[h + i] = by_slope[i];
    }
    Pull<V> pull{};
    math::with_degree(shape_.degree, [&](auto degree) {
      const math::Series<V> sum = math::harmonic_series<degree()>(u.x, u.y, u.z, along, across);
      pull = {sum.x, sum.y, sum.z, sum.value};
    });
    V radial{};
    for (int c = 0; c < shape_.n_channels(); ++c) radial += seeds[c] * slopes[c];
    pull.r += radial;
    return cartesian(u, Real(1) / u.r, pull);
  }

  using Real = math::Scalar<V>;
  LearnedShape shape_;
  int n_harmonics_;
  Scratch<V> radials_, harmonics_, turned_;
};

}  // namespace
}  // namespace uqpot::cpu
