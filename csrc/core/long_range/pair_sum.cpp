#include "core/long_range/pair_sum.hpp"

#include <cmath>

#include "core/geometry/lattice.hpp"
#include "math/common.hpp"

namespace uqpot {
namespace {

// The integral of u^m exp(-u^2 x) from 0 to 1, and its derivative in x.
math::Sloped<double> gaussian_moment(int m, double x) {
  const double decay = std::exp(-x);
  if (x < 1) {  // The recurrence below would lose its digits.
    double term = 1.0 / (m + 3), next = term;
    for (int n = m + 5; term > 1e-17; n += 2) next += term *= 2 * x / n;
    return {decay * (1 + 2 * x * next) / (m + 1), -decay * next};
  }
  const double root = std::sqrt(x), half_inverse = 0.5 / x;
  double value =
      m % 2 ? (1 - decay) * half_inverse : std::sqrt(math::kPi) / 2 * std::erf(root) / root;
  const auto two_above = [&](int n) { return ((n + 1) * value - decay) * half_inverse; };
  for (int n = m % 2; n < m; n += 2) value = two_above(n);
  return {value, -two_above(m)};
}

struct Source {
  Vec3 at;
  double strength;
};

}  // namespace

void sum_over_pairs(const FieldTask& task, const Field& field) {
  const Vec3* positions = reinterpret_cast<const Vec3*>(task.positions);
  std::vector<Source> own(task.atoms.count);
  for (int k = 0; k < task.atoms.count; ++k) {
    own[k] = {positions[task.atoms[k]], task.sources[task.atoms[k]]};
  }
  const std::vector<Source> all = of_all(task.ranks, own);
  const int m = task.law.power();
  const double b = task.law.b(), scale = task.law.factor() * std::pow(b, m + 1);
  std::vector<Mat3> virials(own.size());
#pragma omp parallel for num_threads(task.threads)
  for (int k = 0; k < task.atoms.count; ++k) {
    const std::size_t site = task.atoms[k];
    double potential = -own[k].strength / (m + 1);
    Vec3 force{};
    for (const Source& other : all) {
      const Vec3 d = difference(own[k].at, other.at);
      const auto [value, slope] = gaussian_moment(m, b * b * dot(d, d));
      const double push = -2 * b * b * scale * slope * own[k].strength * other.strength;
      potential += value * other.strength;
      for (int a = 0; a < 3; ++a) force[a] += push * d[a];
      for (int a = 0; field.offsets && a < 3; ++a)
        field.offsets[3 * site + a] -= scale * value * other.strength * d[a] / 2;
      for (int a = 0; a < 9; ++a) virials[k][a / 3][a % 3] += push / 2 * d[a / 3] * d[a % 3];
    }
    field.potentials[site] = scale * potential;
    for (int a = 0; field.forces && a < 3; ++a) field.forces[3 * site + a] += force[a];
  }
  for (int k = 0; k < task.atoms.count; ++k) {
    for (int a = 0; a < 9; ++a) {
      if (field.virial) field.virial[a] += virials[k][a / 3][a % 3];
      if (field.virials) field.virials[9 * task.atoms[k] + a] += virials[k][a / 3][a % 3];
    }
  }
}

}  // namespace uqpot
