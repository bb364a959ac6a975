// The optional short-range core: the screened Coulomb repulsion of Ziegler, Biersack and Littmark,
// and a fade that turns an atom's network off as a neighbour comes closer than any in training.
#pragma once

#include <cmath>

#include "math/common.hpp"

namespace uqpot::math {

// In units of CorePair::closest, which lies just inside the pair's shortest training distance.
constexpr double kCoreStart = 0.5, kFadeEnd = 0.97, kCoreEnd = 1.02;

struct CorePair {
  static constexpr int kParameters = 3;
  double charge_product, screening_length, closest;
};

// In Angstrom, for atomic numbers a and b.
inline double screening_length(double a, double b) {
  return 0.46850 / (std::pow(a, 0.23) + std::pow(b, 0.23));
}

// From 0 at kCoreStart to 1 at `end`, with two continuous derivatives.
UQPOT_INLINE Sloped<double> core_step(const CorePair& pair, double end, double r) {
  const double rate = 1 / ((end - kCoreStart) * pair.closest);
  const double x = smaller(larger((r - kCoreStart * pair.closest) * rate, 0.0), 1.0);
  return {x * x * x * (10 + x * (6 * x - 15)), 30 * x * x * (1 - x) * (1 - x) * rate};
}

// An atom's half of the pair's repulsion.
UQPOT_INLINE Sloped<double> repulsion(const CorePair& pair, double r) {
  constexpr double weights[] = {0.18175, 0.50986, 0.28022, 0.02817};
  constexpr double rates[] = {3.19980, 0.94229, 0.40290, 0.20162};
  constexpr double kCoulomb = 14.399645;  // eV Angstrom
  Sloped<double> total{};
  for (int k = 0; k < 4; ++k) {
    const double rate = rates[k] / pair.screening_length;
    const double term = kCoulomb / 2 * pair.charge_product * weights[k] * std::exp(-rate * r) / r;
    total = {total.value + term, total.slope - term * (rate + 1 / r)};
  }
  const Sloped<double> off = core_step(pair, kCoreEnd, r);
  return product(total, {1 - off.value, -off.slope});
}

}  // namespace uqpot::math
