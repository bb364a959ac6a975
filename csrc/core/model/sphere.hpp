// Constants of the harmonics in math/angular.hpp, which the compiler works out.
#pragma once

#include "core/model/learned.hpp"

namespace uqpot {

// `order` is negative for the imaginary part. The constant has the index -1.
constexpr int harmonic_index(int degree, int order) { return degree * (degree + 1) - 1 + order; }

// The harmonic of degree l and order m is (x + iy)^m times the sum of of[m][l][k] z^(k - m).
struct PolarCoefficients {
  static constexpr int L = kMostLearnedDegree;
  double of[L + 1][L + 1][L + 1] = {};

  constexpr PolarCoefficients() {
    for (int m = 0; m <= L; ++m) {
      of[m][m][m] = m < 2 ? 1 : of[m - 1][m - 1][m - 1] * __builtin_sqrt((2.0 * m - 1) / (2 * m));
      for (int l = m + 1; l <= L; ++l) {
        const double norm = __builtin_sqrt(double(l * l - m * m));
        const double back = __builtin_sqrt(double((l - 1) * (l - 1) - m * m));
        for (int k = m; k <= l; ++k) {
          if (k > m) of[m][l][k] = (2 * l - 1) * of[m][l - 1][k - 1] / norm;
          if (l > m + 1) of[m][l][k] -= back * of[m][l - 2][k] / norm;
        }
      }
    }
  }
};

inline constexpr PolarCoefficients kPolar;

// The means over the sphere of products of three harmonics, triple of degrees by triple. Each
// product appears once, with its permutations counted in the coefficient.
struct GauntTable {
  static constexpr int kHarmonics = kCubicDegree * (kCubicDegree + 2), kTriples = 9;
  CubicTerm<double> terms[256] = {};
  int firsts[kTriples + 1] = {}, highest_degrees[kTriples] = {};

  constexpr GauntTable() {
    place_nodes();
    int triple = 0;
    for (int first = 1; first <= kCubicDegree; ++first) {
      for (int second = first; second <= kCubicDegree; ++second) {
        for (int third = second + first % 2; third <= first + second && third <= kCubicDegree;
             third += 2) {
          add_triple(triple++, first, second, third);
        }
      }
    }
  }

 private:
  // Fejer's rule in z and equal steps about it average a product of three harmonics exactly.
  static constexpr int kNodes = 3 * kCubicDegree + 1;
  static constexpr double kPi = __builtin_acos(-1.0);
  double weights_[kNodes] = {}, polar_[kNodes][kHarmonics] = {}, around_[kNodes][kHarmonics] = {};

  constexpr void place_nodes() {
    for (int node = 0; node < kNodes; ++node) {
      const double angle = kPi * (node + 0.5) / kNodes, turn = 2 * kPi * node / kNodes;
      weights_[node] = 1;
      for (int k = 1; k <= kNodes / 2; ++k) {
        weights_[node] -= 2 * __builtin_cos(2 * k * angle) / (4 * k * k - 1);
      }
      for (int l = 1; l <= kCubicDegree; ++l) {
        for (int order = -l; order <= l; ++order) {
          const int m = order < 0 ? -order : order, h = harmonic_index(l, order);
          double& polar = polar_[node][h];
          for (int k = l; k >= m; --k) polar = polar * __builtin_cos(angle) + kPolar.of[m][l][k];
          for (int k = 0; k < m; ++k) polar *= __builtin_sin(angle);
          around_[node][h] = order < 0 ? __builtin_sin(m * turn) : __builtin_cos(m * turn);
        }
      }
    }
  }

  static constexpr int orders(int x, int y, int z) { return x == z ? 6 : x == y || y == z ? 2 : 1; }

  constexpr void add_triple(int triple, int first, int second, int third) {
    int count = firsts[triple];
    for (int a = harmonic_index(first, -first); a <= harmonic_index(first, first); ++a) {
      for (int b = harmonic_index(second, -second); b <= harmonic_index(second, second); ++b) {
        for (int c = harmonic_index(third, -third); c <= harmonic_index(third, third); ++c) {
          if (b < a || c < b) continue;
          double along = 0, about = 0;
          for (int k = 0; k < kNodes; ++k) {
            along += weights_[k] * polar_[k][a] * polar_[k][b] * polar_[k][c] / kNodes;
            about += around_[k][a] * around_[k][b] * around_[k][c] / kNodes;
          }
          const int copies = orders(first, second, third) / orders(a, b, c);
          if (__builtin_fabs(along * about) > 1e-12)
            terms[count++] = {a, b, c, copies * along * about};
        }
      }
    }
    firsts[triple + 1] = count, highest_degrees[triple] = third;
  }
};

inline constexpr GauntTable kGaunt;

}  // namespace uqpot
