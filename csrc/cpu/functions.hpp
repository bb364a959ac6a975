// The symmetry functions of a block: their values, and gradients with respect to pair vectors.
#pragma once

#include "cpu/moments.hpp"
#include "cpu/triplets.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Functions {
 public:
  Functions(const Descriptor& descriptor, const Block<V>& block)
      : block_(block),
        radials_(descriptor, block),
        moments_(block, radials_),
        triplets_(block, radials_) {}

  // Comes first for each block: the derivatives reuse its tables.
  V* values() {
    V* values = values_.zeroed(block_.plan->size);
    radials_.compute();
    moments_.add_values(values);
    triplets_.add_values(values);
    return values;
  }

  // For each set of seeds, the gradient of seeds . values: (n_sets, block.stride()).
  Pull<V>* gradients(const V* seeds, int n_sets) {
    Pull<V>* pulls = pulls_.reserve(n_sets * block_.stride());
    moments_.start_pulls(seeds, n_sets, pulls);
    triplets_.add_pulls(seeds, n_sets, pulls);
    block_.to_cartesian(pulls, n_sets);
    return pulls;
  }

  // The gradient of every value: (size, block.stride()).
  const Pull<V>* jacobian() {
    Pull<V>* pulls = pulls_.zeroed(block_.plan->size * block_.stride());
    moments_.add_jacobian(pulls);
    triplets_.add_jacobian(pulls);
    block_.to_cartesian(pulls, block_.plan->size);
    return pulls;
  }

 private:
  const Block<V>& block_;
  Radials<V> radials_;
  Moments<V> moments_;
  Triplets<V> triplets_;
  Scratch<V> values_;
  Scratch<Pull<V>> pulls_;
};

}  // namespace
}  // namespace uqpot::cpu
