// The learned radial functions of a slot. Each lane has its own pair of elements and interval, so
// it reads its knots with the channels across a vector, and a transpose puts the lanes back.
#pragma once

#include "cpu/lanes.hpp"
#include "math/invariants.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Splines {
 public:
  using Real = math::Scalar<V>;
  using Ints = typename Short<int, kLanes<V>>::type;
  static constexpr int W = kLanes<V>;

  // Where a slot's distances fall. `kinds` number the pairs of elements.
  struct Place {
    Ints first;  // in vectors
    math::KnotWeights<V> weights;
  };

  explicit Splines(const LearnedShape& shape)
      : shape_(shape), groups_((shape.n_channels() + W - 1) / W) {
    knots_.zeroed(shape.n_rows() * groups_);
  }

  // Arrays of channels need this much room.
  int padded() const { return groups_ * W; }

  template <class Number>
  void read(const Number* table) {
    const int n = shape_.n_channels();
    for (std::size_t row = 0; row < shape_.n_rows(); ++row) {
      std::copy_n(table + row * n, n, reinterpret_cast<Real*>(&knots_[row * groups_]));
    }
  }

  // Of gradients. The last three knots are not free, and hold what padding added.
  void write(Real* table) const {
    const int n = shape_.n_channels();
    for (std::size_t row = 0; row < shape_.n_rows(); ++row) {
      std::copy_n(reinterpret_cast<const Real*>(&knots_[row * groups_]), n, table + row * n);
    }
    for (std::size_t end = shape_.n_knots(); end <= shape_.n_rows(); end += shape_.n_knots()) {
      std::fill_n(table + (end - 3) * n, 3 * n, Real(0));
    }
  }

  // The last three knots are zero, so padding gives nothing.
  UQPOT_MEMBER Place place(V r, Ints kinds) const {
    const Real rate = Real(shape_.n_intervals / shape_.cutoff);
    const V along = math::smaller(r * rate, math::constant<V>(shape_.n_intervals));
    const Ints interval = __builtin_convertvector(
        math::smaller(along, math::constant<V>(shape_.n_intervals - 1)), Ints);
    return {(kinds * shape_.n_knots() + interval) * groups_,
            {along - __builtin_convertvector(interval, V), rate}};
  }

  // Sets `out` to the channels' values and then their slopes, each padded.
  UQPOT_MEMBER void evaluate(const Place& at, V* out) const {
    const int groups = groups_;
    UQPOT_UNROLL
    for (int lane = 0; lane < W; ++lane) {
      V by_value[4], by_slope[4];
      for (int k = 0; k < 4; ++k) {
        by_value[k] = in_lane(at.weights.value[k], lane) - V{};
        by_slope[k] = in_lane(at.weights.slope[k], lane) - V{};
      }
      const V* knots = &knots_[in_lane(at.first, lane)];
      const auto evaluate_group = [&](int group) UQPOT_LAMBDA {
        V value, slope;
        for (int k = 0; k < 4; ++k) {
          V knot = knots[k * groups + group];
          keep_in_register(knot);
          value = k == 0 ? knot * by_value[0] : value + knot * by_value[k];
          slope = k == 0 ? knot * by_slope[0] : slope + knot * by_slope[k];
        }
        out[group * W + lane] = value, out[(groups + group) * W + lane] = slope;
      };
      evaluate_group(0);
      if (groups > 1) evaluate_group(1);
      for (int group = 2; group < groups; ++group) evaluate_group(group);
    }
    for (int group = 0; group < 2 * groups; ++group) transpose(out + group * W, out + group * W);
  }

  // Adds the gradient of values . R + slopes . dR/dr with respect to the knots.
  void add_gradient(const Place& at, const V* values, const V* slopes) {
    for (int group = 0; group < groups_; ++group) {
      V by_value[W], by_slope[W];
      transpose(values + group * W, by_value);
      transpose(slopes + group * W, by_slope);
      for (int lane = 0; lane < W; ++lane) {
        V* knots = &knots_[in_lane(at.first, lane) + group];
        for (int k = 0; k < 4; ++k) {
          knots[k * groups_] += by_value[lane] * in_lane(at.weights.value[k], lane) +
                                by_slope[lane] * in_lane(at.weights.slope[k], lane);
        }
      }
    }
  }

 private:
  LearnedShape shape_;
  int groups_;
  Scratch<V> knots_;
};

}  // namespace
}  // namespace uqpot::cpu
