// The learned descriptor: radial functions as splines, and the invariants of their moments.
#pragma once

#include <cstddef>
#include <vector>

namespace uqpot {

constexpr int kLeastLearnedDegree = 2, kMostLearnedDegree = 6, kCubicDegree = 4;
constexpr int kMostLearnedChannels = 64, kMostIntervals = 1024;

// An atom's moments are a sum for each channel, the angular channels first, and then a row of the
// angular channels for each harmonic of degree 1 and up. Its values are the radial channels' sums,
// the power spectrum degree by degree, and the cubic invariants triple by triple.
struct LearnedShape {
  int n_elements, n_intervals, n_radial, n_angular, n_cubic, degree;
  double cutoff;

  constexpr int n_channels() const { return n_angular + n_radial; }
  constexpr int n_knots() const { return n_intervals + 3; }
  constexpr int n_harmonics() const { return degree * (degree + 2); }
  constexpr int n_moments() const { return n_channels() + n_harmonics() * n_angular; }
  constexpr int cubic_degree() const { return degree < kCubicDegree ? degree : kCubicDegree; }
  constexpr int n_mixed() const { return cubic_degree() * (cubic_degree() + 2) * n_cubic; }
  constexpr int n_triples() const { return degree == 2 ? 2 : degree == 3 ? 4 : 9; }
  constexpr int width() const {
    return n_radial + (degree + 1) * n_angular * (n_angular + 1) / 2 + n_triples() * n_cubic;
  }
  // (centre element, neighbour element, knot, channel), and (degree, cubic channel, angular one).
  constexpr std::size_t n_rows() const { return std::size_t(n_elements) * n_elements * n_knots(); }
  constexpr int mix_size() const { return cubic_degree() * n_cubic * n_angular; }

  void check() const;  // Throws std::invalid_argument.
};

// coefficient * v[a] v[b] v[c], with the indices already multiplied by the cubic channels' count.
template <class Real>
struct CubicTerm {
  int a, b, c;
  Real coefficient;
};

// The sparse Gaunt coefficients of each triple of degrees.
struct Gaunt {
  explicit Gaunt(const LearnedShape& shape);

  template <class Real>
  std::vector<CubicTerm<Real>> terms_as() const {
    std::vector<CubicTerm<Real>> converted;
    for (const auto& [a, b, c, value] : terms) converted.push_back({a, b, c, Real(value)});
    return converted;
  }

  std::vector<CubicTerm<double>> terms;
  std::vector<int> ends;  // of each triple's terms
};

struct LearnedFit {
  std::vector<double> table, mix;
};

struct Learned {
  LearnedShape shape;
  Gaunt gaunt;
  std::vector<LearnedFit> fits;
};

}  // namespace uqpot
