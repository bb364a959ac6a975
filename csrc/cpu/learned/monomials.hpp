// On the unit sphere, z^(l - m) times the real and imaginary parts of (x + iy)^m span the same
// functions as the harmonics of math/angular.hpp, at one product each. So pairs are summed in
// these, which are indexed as the harmonics are, and each atom converts its sums once.
#pragma once

#include "core/model/sphere.hpp"
#include "cpu/block.hpp"

namespace uqpot::cpu {
namespace {

// Turns one channel's sums of monomials into those of harmonics or, with Transposed, derivatives in
// the second into derivatives in the first.
// Both functions take an index.
template <int L, bool Transposed, class V, class From, class To>
UQPOT_INLINE void convert_monomials(From from, To to) {
  UQPOT_UNROLL
  for (int order = -L; order <= L; ++order) {
    const int m = order < 0 ? -order : order;
    V given[L + 1];
    UQPOT_UNROLL
    for (int l = m; l <= L; ++l) given[l] = from(harmonic_index(l, order));
    UQPOT_UNROLL
    for (int l = m; l <= L; ++l) {
      V total = given[l] * math::Scalar<V>(kPolar.of[m][l][l]);
      UQPOT_UNROLL
      for (int k = m; k <= L; ++k) {
        if ((k + l) % 2 || (Transposed ? k <= l : k >= l)) continue;
        total += given[k] * math::Scalar<V>(Transposed ? kPolar.of[m][k][l] : kPolar.of[m][l][k]);
      }
      to(harmonic_index(l, order)) = total;
    }
  }
}

// (x + iy)^m for m from 1 to L.
template <int L, class V>
struct Azimuths {
  V re[L + 1], im[L + 1];

  UQPOT_MEMBER Azimuths(V x, V y) {
    re[1] = x, im[1] = y;
    UQPOT_UNROLL
    for (int m = 2; m <= L; ++m) {
      re[m] = re[m - 1] * x - im[m - 1] * y, im[m] = re[m - 1] * y + im[m - 1] * x;
    }
  }
};

template <int L, class V>
UQPOT_INLINE void set_monomials(V x, V y, V z, V* row) {
  const Azimuths<L, V> azimuths(x, y);
  UQPOT_UNROLL
  for (int order = -L; order <= L; ++order) {
    const int first = order < 0 ? -order : order > 0 ? order : 1;
    V value = order < 0 ? azimuths.im[first] : order > 0 ? azimuths.re[first] : z;
    UQPOT_UNROLL
    for (int l = first; l <= L; ++l) row[harmonic_index(l, order)] = value, value *= z;
  }
}

// The sum over the channels of a radial function times a series of monomials.
template <int L, class V>
struct MonomialSeries {
  const V* coefficients;  // (L + 1)² for each channel, of which the constant's lies before this
  const V *radials, *slopes;
  int n_channels;

  UQPOT_MEMBER Pull<V> pull(const Slot<V>& u) const {
    const Polynomial axial = polynomial<0>(u.z);
    Pull<V> found{V{}, V{}, axial.slope, axial.stretch};
    add_orders<1>(u, V{}, V{}, found);
    return found;
  }

 private:
  static constexpr int kSize = (L + 1) * (L + 1);

  // One order's, in z: with the radial functions' slopes, and then with their values.
  struct Polynomial {
    V stretch, value, slope;
  };

  template <int Order>
  UQPOT_MEMBER Polynomial polynomial(V z) const {
    constexpr int lowest = Order < 0 ? -Order : Order, size = L + 1 - lowest;
    V by_value[size], by_slope[size];
    const auto add = [&](const V* own, V radial, V slope, bool is_first) UQPOT_LAMBDA {
      UQPOT_UNROLL
      for (int k = 0; k < size; ++k) {
        V coefficient = own[harmonic_index(lowest + k, Order)];
        keep_in_register(coefficient);
        by_slope[k] = is_first ? coefficient * slope : by_slope[k] + coefficient * slope;
        by_value[k] = is_first ? coefficient * radial : by_value[k] + coefficient * radial;
      }
    };
    add(coefficients, radials[0], slopes[0], true);
    add(coefficients + kSize, radials[1], slopes[1], false);
    for (std::ptrdiff_t c = 2; c < n_channels; c += 2) {
      add(coefficients + c * kSize, radials[c], slopes[c], false);
      add(coefficients + (c + 1) * kSize, radials[c + 1], slopes[c + 1], false);
    }
    Polynomial sum{by_slope[size - 1], by_value[size - 1], V{}};
    UQPOT_UNROLL
    for (int k = size - 2; k >= 0; --k) {
      sum.slope = k == size - 2 ? sum.value : sum.slope * z + sum.value;
      sum.stretch = sum.stretch * z + by_slope[k], sum.value = sum.value * z + by_value[k];
    }
    return sum;
  }

  // Adds the orders from M up. (re, im) is (x + iy)^(M - 1).
  template <int M>
  UQPOT_MEMBER void add_orders(const Slot<V>& u, V re, V im, Pull<V>& found) const {
    const Polynomial a = polynomial<M>(u.z), b = polynomial<-M>(u.z);
    if constexpr (M == 1) {
      found.x = a.value, found.y = b.value, re = u.x, im = u.y;
    } else {
      found.x += (a.value * re + b.value * im) * math::Scalar<V>(M);
      found.y += (b.value * re - a.value * im) * math::Scalar<V>(M);
      const V turned = re * u.x - im * u.y;
      im = re * u.y + im * u.x, re = turned;
    }
    found.r = found.r + a.stretch * re + b.stretch * im;
    if constexpr (M < L) {
      found.z = found.z + a.slope * re + b.slope * im;
      add_orders<M + 1>(u, re, im, found);
    }
  }
};

}  // namespace
}  // namespace uqpot::cpu
