#include "core/model/learned.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "core/model/descriptor.hpp"
#include "math/angular.hpp"

namespace uqpot {
namespace {

constexpr int kHarmonics = kCubicDegree * (kCubicDegree + 2);
constexpr int kNodes = 3 * kCubicDegree + 1;

struct Node {
  double weight;
  std::array<double, kHarmonics> harmonics;
};

// Fejer's rule in z and equal steps about it average a product of three harmonics exactly.
std::vector<Node> sphere() {
  std::vector<Node> nodes;
  for (int ring = 0; ring < kNodes; ++ring) {
    const double polar = math::kPi * (ring + 0.5) / kNodes;
    double weight = 1;
    for (int k = 1; k <= kNodes / 2; ++k) weight -= 2 * std::cos(2 * k * polar) / (4 * k * k - 1);
    for (int step = 0; step < kNodes; ++step) {
      const double azimuth = 2 * math::kPi * step / kNodes, radius = std::sin(polar);
      Node& node = nodes.emplace_back();
      node.weight = weight / (kNodes * kNodes);
      math::harmonics<kCubicDegree>(
          radius * std::cos(azimuth), radius * std::sin(azimuth), std::cos(polar),
          [&](int index, double value, double, double, double) { node.harmonics[index] = value; });
    }
  }
  return nodes;
}

struct Triple {
  int highest_degree;
  std::vector<CubicTerm<double>> terms;
};

// Each product appears once, with its permutations counted in the coefficient.
Triple triple_of(const std::vector<Node>& nodes, int first, int second, int third) {
  Triple triple{third, {}};
  const auto begin = [](int degree) { return degree * degree - 1; };
  for (int a = begin(first); a < begin(first + 1); ++a) {
    for (int b = std::max(a, begin(second)); b < begin(second + 1); ++b) {
      for (int c = std::max(b, begin(third)); c < begin(third + 1); ++c) {
        double mean = 0;
        for (const auto& [weight, y] : nodes) mean += weight * y[a] * y[b] * y[c];
        const auto orders = [](int x, int y, int z) {
          return x == z ? 6 : x == y || y == z ? 2 : 1;
        };
        const int copies = orders(first, second, third) / orders(a, b, c);
        if (std::abs(mean) > 1e-12) triple.terms.push_back({a, b, c, copies * mean});
      }
    }
  }
  return triple;
}

std::vector<Triple> all_triples() {
  const std::vector<Node> nodes = sphere();
  std::vector<Triple> triples;
  for (int first = 1; first <= kCubicDegree; ++first) {
    for (int second = first; second <= kCubicDegree; ++second) {
      for (int third = second + first % 2; third <= std::min(first + second, kCubicDegree);
           third += 2) {
        triples.push_back(triple_of(nodes, first, second, third));
      }
    }
  }
  return triples;
}

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("learned descriptor: ") + message);
}

}  // namespace

void LearnedShape::check() const {
  const auto within = [](int value, int least, int most) {
    return least <= value && value <= most;
  };
  require(within(n_elements, 1, kMaxElements), "it needs from 1 to 118 elements");
  require(cutoff > 0 && cutoff <= kMaxCutoff, "the cutoff must lie in (0, 50] Angstrom");
  require(within(n_intervals, 1, kMostIntervals), "a spline has from 1 to 1024 intervals");
  require(within(degree, kLeastLearnedDegree, kMostLearnedDegree), "the degree must be 2 to 6");
  require(within(n_radial, 0, kMostLearnedChannels) && within(n_angular, 2, kMostLearnedChannels) &&
              within(n_cubic, 2, kMostLearnedChannels) && n_channels() <= kMostLearnedChannels,
          "it has at most 64 channels, and at least two angular and two cubic ones");
  require((n_radial | n_angular | n_cubic) % 2 == 0, "channels of each kind come in pairs");
}

Gaunt::Gaunt(const LearnedShape& shape) {
  static const std::vector<Triple> triples = all_triples();
  for (const Triple& triple : triples) {
    if (triple.highest_degree > shape.degree) continue;
    const int n = shape.n_cubic;
    for (const auto& [a, b, c, coefficient] : triple.terms) {
      terms.push_back({a * n, b * n, c * n, coefficient});
    }
    ends.push_back(int(terms.size()));
  }
}

}  // namespace uqpot
