// The learned descriptor of a block: its values, and gradients with respect to pair vectors.
#pragma once

#include "cpu/learned/cubic.hpp"
#include "cpu/learned/expansion.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class LearnedFunctions {
 public:
  using Real = math::Scalar<V>;

  LearnedFunctions(const Model& model, const Block<V>& block)
      : shape_(model.learned->shape), block_(block), expansion_(shape_) {
    for (const LearnedFit& fit : model.learned->fits) {
      splines_.emplace_back(shape_).read(fit.table.data());
      mixes_.emplace_back(fit.mix.begin(), fit.mix.end());
    }
    moments_.reserve(expansion_.n_moments());
    pulled_.reserve(expansion_.n_moments());
    mixed_.reserve(2 * shape_.n_mixed());
  }

  // Comes first for each block and fit: the gradients reuse its moments.
  V* values(int fit) {
    fit_ = fit;
    auto* kinds = kinds_.zeroed(block_.stride());
    for (int slot = 0; shape_.n_elements > 1 && slot < block_.n_slots; ++slot) {
      for (int lane = 0; lane < kLanes<V>; ++lane) {
        kinds[slot][lane] = block_.element * shape_.n_elements + block_.element_in(slot, lane);
      }
    }
    expansion_.set_radials(splines_[fit], {block_.slots.data(), kinds, block_.n_slots});
    expansion_.moments(moments_.data());
    V* values = values_.reserve(shape_.width());
    invariants().template values<V>(moments_.data(), mixed_.data(), values);
    return values;
  }

  // For each set of seeds, the gradient of seeds . values: (n_sets, block.stride()).
  void gradients(V* seeds, int n_sets, Pull<V>* out) {
    for (int set = 0; set < n_sets; ++set) {
      invariants().template pull<V>(moments_.data(), mixed_.data(), seeds + set * shape_.width(),
                                    mixed_.data() + shape_.n_mixed(), pulled_.data());
      expansion_.gradients(pulled_.data(), out + set * block_.stride());
    }
  }

 private:
  math::Invariants<Real, UnrolledCubic<V>> invariants() const {
    return {shape_, {}, mixes_[fit_].data()};
  }

  const LearnedShape shape_;
  const Block<V>& block_;
  Expansion<V> expansion_;
  std::deque<Splines<V>> splines_;
  std::vector<std::vector<Real>> mixes_;
  int fit_ = 0;
  Scratch<typename Splines<V>::Ints> kinds_;
  Scratch<V> moments_, mixed_, values_, pulled_;
};

}  // namespace
}  // namespace uqpot::cpu
