// Every radial term of every slot, computed once and shared by all kinds of function.
#pragma once

#include "cpu/block.hpp"
#include "math/fixed/window.hpp"

namespace uqpot::cpu {
namespace {

// Calls visit(cutoff) in a branch where the compiler knows the shape, so that loops hold no switch.
// `cutoff` is a Cutoff or a Window.
template <int Shape = 0, class Shaped, class Visit>
UQPOT_INLINE void with_shape(Shaped cutoff, Visit visit) {
  if constexpr (Shape + 1 < int(CutoffShape::kCount)) {
    if (int(cutoff.shape) != Shape) return with_shape<Shape + 1>(cutoff, visit);
  }
  cutoff.shape = CutoffShape(Shape);
  visit(cutoff);
}

template <class V>
class Radials {
 public:
  using Real = math::Scalar<V>;
  using Sloped = math::Sloped<V>;

  Radials(const Descriptor& descriptor, const Block<V>& block)
      : descriptor_(descriptor), block_(block) {}

  void compute() {
    const ElementPlan& plan = *block_.plan;
    width_ = plan.widest_channel;
    table_.reserve(block_.stride() * width_);
    std::fill_n(row(block_.n_slots), width_, Sloped{});
    sums.reserve(plan.n_radials);
    taper();
    for (std::size_t c = 0; c < plan.channels.size(); ++c) {
      const Channel& channel = plan.channels[c];
      for (std::size_t index = 0; index < channel.radials.size(); ++index) {
        sums[channel.first_radial + index] = tabulate(channel.radials[index], c, index);
      }
    }
  }

  // Sets the pulls of a quantity whose derivatives with respect to `sums` are `weights`.
  void start_pulls(const V* weights, Pull<V>* pulls) const {
    const ElementPlan& plan = *block_.plan;
    for (std::size_t c = 0; c < plan.channels.size(); ++c) {
      const V* own = weights + plan.channels[c].first_radial;
      const int count = int(plan.channels[c].radials.size());
      for (int slot = block_.first_slot[c]; slot < block_.first_slot[c + 1]; ++slot) {
        const Sloped* terms = row(slot);
        V slope{};
        for (int n = 0; n < count; ++n) slope += own[n] * terms[n].slope;
        pulls[slot] = {V{}, V{}, V{}, slope};
      }
    }
    pulls[block_.n_slots] = {V{}, V{}, V{}, V{}};
  }

  // Adds the pulls of `weight` times one radial's sum.
  void add_pulls(int channel, int radial, V weight, Pull<V>* pulls) const {
    for (int slot = block_.first_slot[channel]; slot < block_.first_slot[channel + 1]; ++slot) {
      pulls[slot].r += weight * row(slot)[radial].slope;
    }
  }

  // Adds the derivatives of `sums` along `steps`, one for each slot.
  void add_changes(const Pull<V>* steps, V* changes) const {
    for (std::size_t c = 0; c < block_.plan->channels.size(); ++c) {
      const Channel& channel = block_.plan->channels[c];
      for (int slot = block_.first_slot[c]; slot < block_.first_slot[c + 1]; ++slot) {
        for (std::size_t n = 0; n < channel.radials.size(); ++n) {
          changes[channel.first_radial + n] += row(slot)[n].slope * steps[slot].r;
        }
      }
    }
  }

  math::Cutoff<Real> cutoff(int index) const {
    return {descriptor_.cutoff_shape, block_.plan->cutoffs[index], descriptor_.cutoff_alpha};
  }

  // One cutoff function at every slot.
  const Sloped* tapers(int index) const { return &tapers_[std::size_t(index) * block_.n_slots]; }

  // A slot's terms, in the order of its channel's radials.
  Sloped* row(int slot) const { return &table_[std::size_t(slot) * width_]; }

  Scratch<V> sums;  // over the channel's slots, for each radial of the plan

 private:
  void taper() {
    const int n_cutoffs = int(block_.plan->cutoffs.size()), n_slots = block_.n_slots;
    Sloped* out = tapers_.reserve(std::size_t(1 + descriptor_.n_weightings) * n_cutoffs * n_slots);
    for (int index = 0; index < n_cutoffs; ++index) {
      const math::Cutoff<Real> shape = cutoff(index);
      for (int slot = 0; slot < n_slots; ++slot) {
        *out++ = math::cutoff_function(shape, block_.slots[slot].r);
      }
    }
    for (int weighting = 0; weighting < descriptor_.n_weightings; ++weighting) {
      weigh_tapers(weighting, out + std::size_t(weighting) * n_cutoffs * n_slots);
    }
  }

  // A weighting has its own copy of the tapers, times the weight of each neighbour's element.
  void weigh_tapers(int weighting, Sloped* out) const {
    const double* weights = &descriptor_.weights[weighting * descriptor_.plans.size()];
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      V weight{};
      for (int lane = 0; lane < kLanes<V>; ++lane) {
        weight[lane] = Real(weights[block_.element_in(slot, lane)]);
      }
      for (std::size_t index = 0; index < block_.plan->cutoffs.size(); ++index) {
        const Sloped plain = tapers(int(index))[slot];
        out[index * block_.n_slots + slot] = {plain.value * weight, plain.slope * weight};
      }
    }
  }

  V tabulate(const Radial& radial, int channel, int index) {
    const Real eta = Real(radial.eta), shift = Real(radial.shift), boost = Real(radial.boost);
    const Sloped* fc =
        tapers(radial.cutoff + (radial.weighting + 1) * int(block_.plan->cutoffs.size()));
    const Slot<V>* slots = block_.slots.data();
    const int begin = block_.first_slot[channel], end = block_.first_slot[channel + 1];
    const std::size_t width = width_;
    Sloped* column = table_.data() + index;
    const auto fill = [&](auto term) {
      V sum{};
      for (int slot = begin; slot < end; ++slot) {
        const Sloped value = term(slots[slot].r, fc[slot]);
        column[slot * width] = value;
        sum += value.value;
      }
      return sum;
    };
    switch (radial.form) {
      case Radial::kGaussian:
        return fill([&](V r, Sloped f) { return math::gaussian(eta, shift, boost, r, f); });
      case Radial::kWave:
        return fill([&](V r, Sloped f) { return math::wave(eta, r, f); });
      case Radial::kWindow:
        return fill([&](V r, Sloped) { return math::window_function(radial.window, r); });
      default:
        return fill([&](V r, Sloped f) {
          return math::gaussian(2 * eta, shift, 0, r, math::product(f, f));
        });
    }
  }

  const Descriptor& descriptor_;
  const Block<V>& block_;
  int width_ = 0;
  Scratch<Sloped> tapers_, table_;
};

}  // namespace
}  // namespace uqpot::cpu
