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

// The logarithms of the weighted count of neighbours and of a soft nearest distance. Two measures
// for each element follow, which are 0 without it: its share of that count, and how near its
// nearest atoms are, on the scale of the second measure. A short bond hides the others in that one.
enum Measure { kDensity, kContact, kFirstShare };

constexpr int share_of(int element) { return kFirstShare + 2 * element; }
constexpr int nearness_of(int element) { return share_of(element) + 1; }
constexpr int count_measures(int n_elements) { return share_of(n_elements); }

// A lone atom counts as having this much of a neighbour, at the cutoff.
constexpr double kLoneCount = 0.1;
// What one neighbour at 0.55 of the cutoff adds to a closeness. Farther ones are hardly near.
constexpr double kFarCloseness = 60;

// for_each_neighbour(visit) calls visit(site, element, squared distance). Array is a pointer to
// doubles, or acts like one.
template <class ForEach, class Array>
UQPOT_INLINE void set_measures(double cutoff, int n_elements, ForEach for_each_neighbour,
                               Array measures) {
  const double inverse = 1 / (cutoff * cutoff);
  for (int k = kFirstShare; k < count_measures(n_elements); ++k) measures[k] = 0;
  for_each_neighbour([&](std::size_t, int element, double square) {
    const double weight = neighbour_weight(square, inverse), scaled = square * inverse;
    measures[share_of(element)] += weight;
    measures[nearness_of(element)] += weight / (scaled * scaled * scaled * scaled);
  });
  double closeness = kLoneCount, count = kLoneCount;
  for (int element = 0; element < n_elements; ++element) {
    count += measures[share_of(element)];
    closeness += measures[nearness_of(element)];
  }
  for (int element = 0; element < n_elements; ++element) {
    measures[share_of(element)] /= count;
    double& nearness = measures[nearness_of(element)];
    if (nearness > 0) nearness = std::log(1 + nearness / kFarCloseness) / 8;
  }
  measures[kDensity] = std::log(count);
  measures[kContact] = std::log(cutoff) - std::log(closeness) / 8;
}

// Of one measure in a box, which holds a group of like training atoms. Their extremes lie at most
// kTrainingExcess beyond it, in its widths.
struct Bounds {
  static constexpr double kTrainingExcess = 0.4;
  double low, high, low_width, high_width;

  constexpr double below(double measure) const { return (low - measure) / low_width; }
  constexpr double above(double measure) const { return (measure - high) / high_width; }
};

template <class Array>
UQPOT_INLINE double excess_over(const Bounds* box, int n_measures, Array measures) {
  double excess = 0;
  for (int k = 0; k < n_measures; ++k) {
    excess = larger(excess, larger(box[k].below(measures[k]), box[k].above(measures[k])));
  }
  return excess;
}

}  // namespace uqpot::math
