// An atom's doubt, for the CPU and the GPU alike.
#pragma once

#include "core/doubt.hpp"
#include "math/common.hpp"

namespace uqpot::math {

// What calibration found for one element.
struct ElementTrust {
  double force_scale;                                   // multiplies the raw force sigma
  double sigma_limit, novelty_limit, remoteness_limit;  // at each of which doubt reaches 1
};

// A maximum would pass over a NaN, and an infinity breaks LAMMPS's variables.
UQPOT_INLINE double finite_or_huge(double signal) { return signal < 1e30 ? signal : 1e30; }

UQPOT_INLINE Doubt doubt_of(const ElementTrust& own, double sigma, double novelty,
                            double remoteness) {
  const double of_sigma = finite_or_huge(sigma / own.sigma_limit);
  const double of_distance = larger(finite_or_huge(novelty / own.novelty_limit),
                                    finite_or_huge(remoteness / own.remoteness_limit));
  return {larger(of_sigma, of_distance), of_sigma, of_distance};
}

}  // namespace uqpot::math
