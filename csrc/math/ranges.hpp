// Simple geometric measures of an atom's neighbours, and how far they lie outside the training
// data's.
#pragma once

#include <cmath>

#include "math/common.hpp"

namespace uqpot::math {

// (1 - r²/cutoff²)² inside the cutoff and 0 beyond, with no branch to mispredict.
UQPOT_INLINE double neighbour_weight(double distance_square, double inverse_cutoff_square) {
  const double inside = 1 - distance_square * inverse_cutoff_square;
  return inside * (inside + std::abs(inside)) / 2;
}

// The logarithms of the weighted count of neighbours and of a soft nearest distance, and then each
// element's share of that count.
enum Measure { kDensity, kContact, kFirstShare };

// A lone atom counts as having this much of a neighbour, at the cutoff.
constexpr double kLoneCount = 0.1;

// for_each_neighbour(visit) calls visit(site, element, squared distance).
template <class ForEach>
UQPOT_INLINE void set_measures(double cutoff, int n_elements, ForEach for_each_neighbour,
                               double* measures) {
  const auto inverse_eighth_power = [](double square) {
    return 1 / (square * square * square * square);
  };
  const double inverse = 1 / (cutoff * cutoff);
  double* const shares = measures + kFirstShare;
  for (int element = 0; element < n_elements; ++element) shares[element] = 0;
  double closeness = kLoneCount * inverse_eighth_power(cutoff * cutoff), count = kLoneCount;
  for_each_neighbour([&](std::size_t, int element, double square) {
    const double weight = neighbour_weight(square, inverse);
    shares[element] += weight;
    closeness += weight * inverse_eighth_power(square);
  });
  for (int element = 0; element < n_elements; ++element) count += shares[element];
  for (int element = 0; element < n_elements; ++element) shares[element] /= count;
  measures[kDensity] = std::log(count);
  measures[kContact] = -std::log(closeness) / 8;
}

// Of one measure in a box, which holds a group of like training atoms. Their extremes lie at most
// kTrainingExcess beyond it, in its widths.
struct Bounds {
  static constexpr double kTrainingExcess = 0.4;
  double low, high, low_width, high_width;

  constexpr double below(double measure) const { return (low - measure) / low_width; }
  constexpr double above(double measure) const { return (measure - high) / high_width; }
};

UQPOT_INLINE double excess_over(const Bounds* box, int n_measures, const double* measures) {
  double excess = 0;
  for (int k = 0; k < n_measures; ++k) {
    excess = larger(excess, larger(box[k].below(measures[k]), box[k].above(measures[k])));
  }
  return excess;
}

}  // namespace uqpot::math
