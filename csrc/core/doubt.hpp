// The signal that says when a run should stop, as hosts see it.
#pragma once

namespace uqpot {

// Of one atom, without unit. Above 1 a run should stop. All three are finite.
struct Doubt {
  double value = 0;
  double of_sigma = 0,
         of_distance = 0;  // what its force sigma and its environment would give alone
};

// The two distances from the training data, which the kernels measure only when they are asked to.
struct Distances {
  bool novelty = false, remoteness = false;
};

}  // namespace uqpot
