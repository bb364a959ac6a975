// The symmetry functions of a block: their values, and gradients with respect to pair vectors.
#pragma once

#include "cpu/fixed/compact.hpp"
#include "cpu/fixed/moments.hpp"
#include "cpu/fixed/triplets.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Functions {
 public:
  Functions(const Descriptor& descriptor, const Block<V>& block)
      : block_(block),
        radials_(descriptor, block),
        moments_(block, radials_),
        triplets_(block, radials_),
        compact_(block, radials_) {}

  Functions(const Model& model, const Block<V>& block) : Functions(model.descriptor, block) {}

  // Comes first for each block: the derivatives reuse its tables. Fixed functions are one fit.
  V* values([[maybe_unused]] int fit = 0) {
    V* values = values_.zeroed(block_.plan->size);
    radials_.compute();
    moments_.add_values(values);
    triplets_.add_values(values);
    compact_.add_values(values);
    return values;
  }

  // For each set of seeds, the gradient of seeds . values: (n_sets, block.stride()).
  void gradients(const V* seeds, int n_sets, Pull<V>* pulls) {
    moments_.start_pulls(seeds, n_sets, pulls);
    triplets_.add_pulls(seeds, n_sets, pulls);
    compact_.add_pulls(seeds, n_sets, pulls);
    block_.to_cartesian(pulls, n_sets);
  }

  // Adds the values' derivatives along `steps`: each slot's change of unit vector and distance.
  void add_changes(const Pull<V>* steps, V* changes) {
    moments_.add_changes(steps, changes);
    if (block_.plan->triplets.empty() && block_.plan->compact.empty()) return;
    Pull<V>* pulls = pulls_.zeroed(block_.plan->size * block_.stride());
    triplets_.add_jacobian(pulls);
    compact_.add_jacobian(pulls);
    for (int column = 0; column < block_.plan->size; ++column) {
      for (int slot = 0; slot < block_.n_slots; ++slot) {
        const Pull<V>&pull = pulls[column * block_.stride() + slot], &step = steps[slot];
        changes[column] += pull.x * step.x + pull.y * step.y + pull.z * step.z + pull.r * step.r;
      }
    }
  }

  // The gradient of every value: (size, block.stride()).
  const Pull<V>* jacobian() {
    Pull<V>* pulls = pulls_.zeroed(block_.plan->size * block_.stride());
    moments_.add_jacobian(pulls);
    triplets_.add_jacobian(pulls);
    compact_.add_jacobian(pulls);
    block_.to_cartesian(pulls, block_.plan->size);
    return pulls;
  }

 private:
  const Block<V>& block_;
  Radials<V> radials_;
  Moments<V> moments_;
  Triplets<V> triplets_;
  Compact<V> compact_;
  Scratch<V> values_;
  Scratch<Pull<V>> pulls_;
};

}  // namespace
}  // namespace uqpot::cpu
