// The learned descriptor's formulas: its splines, and the invariants of an atom's moments.
#pragma once

#include "core/model/learned.hpp"
#include "math/common.hpp"

namespace uqpot::math {

// What multiplies four knots of a uniform cubic B-spline, at `fraction` of the way through their
// interval. `rate` is the number of intervals in an Angstrom.
template <class T>
struct KnotWeights {
  T value[4], slope[4];

  UQPOT_MEMBER KnotWeights(T fraction, Scalar<T> rate) {
    using S = Scalar<T>;
    const T sides[] = {S(1) - fraction, fraction};
    UQPOT_UNROLL
    for (int side = 0; side < 2; ++side) {
      const T x = sides[side], square = x * x;
      const S signed_rate = side ? rate : -rate;
      value[3 * side] = square * x * S(1.0 / 6);
      slope[3 * side] = square * (signed_rate / 2);
      value[2 - side] = square * (x * S(0.5) - S(1)) + S(2.0 / 3);
      slope[2 - side] = x * (x * (signed_rate * S(1.5)) - 2 * signed_rate);
    }
  }
};

// A number and its change. The invariants of these give their derivatives along that change.
template <class T>
struct Dual {
  T value, change;

  UQPOT_MEMBER Dual operator+(Dual other) const {
    return {value + other.value, change + other.change};
  }
  UQPOT_MEMBER Dual operator*(Dual other) const {
    return {value * other.value, change * other.value + value * other.change};
  }
  UQPOT_MEMBER Dual operator*(Scalar<T> factor) const { return {value * factor, change * factor}; }
  UQPOT_MEMBER void operator+=(Dual other) { *this = *this + other; }
};

// The four-body invariants, from a list of terms.
template <class Real>
struct GauntSums {
  const CubicTerm<Real>* terms;
  const int* ends;

  // Two channels at a time share each term's indices.
  template <class Array>
  UQPOT_MEMBER void values(const LearnedShape& shape, Array mixed, Array out) const {
    using T = std::decay_t<decltype(mixed[0])>;
    for (int q = 0; q < shape.n_cubic; q += 2) {
      const Array v = mixed + q;
      for (int triple = 0, index = 0; triple < shape.n_triples(); ++triple) {
        T totals[2] = {};
        for (const int end = ends[triple]; index < end; ++index) {
          const CubicTerm<Real> t = terms[index];
          for (int k = 0; k < 2; ++k) {
            totals[k] += v[t.a + k] * v[t.b + k] * v[t.c + k] * t.coefficient;
          }
        }
        for (int k = 0; k < 2; ++k) out[triple * shape.n_cubic + q + k] = totals[k];
      }
    }
  }

  template <class Array>
  UQPOT_MEMBER void pull(const LearnedShape& shape, Array mixed, Array seeds, Array out) const {
    using T = std::decay_t<decltype(mixed[0])>;
    const int n = shape.n_cubic;
    for (int k = 0; k < shape.n_mixed(); ++k) out[k] = T{};
    for (int q = 0; q < n; q += 2) {
      const Array v = mixed + q, sums = out + q;
      for (int triple = 0, index = 0; triple < shape.n_triples(); ++triple) {
        const T own[] = {seeds[triple * n + q], seeds[triple * n + q + 1]};
        // Terms come in runs with one first factor, whose sum then stays in registers.
        for (const int end = ends[triple]; index < end;) {
          const int a = terms[index].a;
          const T with_a[] = {own[0] * v[a], own[1] * v[a + 1]};
          T totals[2] = {};
          for (; index < end && terms[index].a == a; ++index) {
            const CubicTerm<Real> t = terms[index];
            for (int k = 0; k < 2; ++k) {
              const T b = v[t.b + k], c = v[t.c + k], scaled = with_a[k] * t.coefficient;
              totals[k] += b * c * t.coefficient;
              sums[t.b + k] += scaled * c;
              sums[t.c + k] += scaled * b;
            }
          }
          for (int k = 0; k < 2; ++k) sums[a + k] += totals[k] * own[k];
        }
      }
    }
  }
};

// Arrays are pointers to T, or act like them. See LearnedShape for their layout.
template <class Real, class Cubic = GauntSums<Real>>
struct Invariants {
  LearnedShape shape;
  Cubic cubic;
  const Real* mix;

  // Sets `mixed` too: the cubic channels' moments, which pull() needs.
  template <class T, class Array>
  UQPOT_MEMBER void values(Array moments, Array mixed, Array out) const {
    const int n = shape.n_angular;
    for (int c = 0; c < shape.n_radial; ++c) out[c] = moments[n + c];
    out = out + shape.n_radial;
    for_each_degree([&](auto degree) {
      constexpr int l = decltype(degree)::value, orders = 2 * l + 1;
      const Array rows = moments + first_row(l);
      for (int a = 0, column = 0; a < n; ++a) {
        T own[orders];
        for (int m = 0; m < orders; ++m) own[m] = rows[m * n + a];
        for (int b = a; b < n; ++b) {
          T total = own[0] * rows[b];
          for (int m = 1; m < orders; ++m) total += own[m] * rows[m * n + b];
          out[column++] = total;
        }
      }
      out = out + n * (n + 1) / 2;
      for (int q = 0; l > 0 && l <= kCubicDegree && q < shape.n_cubic; ++q) {
        T totals[orders] = {};
        for (int a = 0; a < n; ++a) {
          const Real weight = mix[((l - 1) * shape.n_cubic + q) * n + a];
          for (int m = 0; m < orders; ++m) totals[m] += rows[m * n + a] * weight;
        }
        for (int m = 0; m < orders; ++m) mixed[(l * l - 1 + m) * shape.n_cubic + q] = totals[m];
      }
    });
    cubic.values(shape, mixed, out);
  }

  // Sets `out` and `mixed_out` to the gradients of seeds . values in the moments and in `mixed`.
  template <class T, class Array>
  UQPOT_MEMBER void pull(Array moments, Array mixed, Array seeds, Array mixed_out,
                         Array out) const {
    const int n = shape.n_angular;
    cubic.pull(shape, mixed, seeds + (shape.width() - shape.n_triples() * shape.n_cubic),
               mixed_out);
    for (int c = 0; c < shape.n_radial; ++c) out[n + c] = seeds[c];
    for_each_degree([&](auto degree) {
      constexpr int l = decltype(degree)::value, orders = 2 * l + 1;
      const Array rows = moments + first_row(l);
      const Array own = seeds + (shape.n_radial + l * n * (n + 1) / 2);
      for (int a = 0; a < n; ++a) {
        T totals[orders] = {};
        for (int b = 0, column = a; b < n; column += b < a ? n - 1 - b : 1, ++b) {
          const T seed = a == b ? own[column] + own[column] : own[column];
          for (int m = 0; m < orders; ++m) totals[m] += seed * rows[m * n + b];
        }
        for (int q = 0; l > 0 && l <= kCubicDegree && q < shape.n_cubic; ++q) {
          const Real weight = mix[((l - 1) * shape.n_cubic + q) * n + a];
          for (int m = 0; m < orders; ++m) {
            totals[m] += mixed_out[(l * l - 1 + m) * shape.n_cubic + q] * weight;
          }
        }
        for (int m = 0; m < orders; ++m) out[first_row(l) + m * n + a] = totals[m];
      }
    });
  }

  // Where the moments of a degree start.
  constexpr int first_row(int degree) const {
    return degree == 0 ? 0 : shape.n_channels() + (degree * degree - 1) * shape.n_angular;
  }

 private:
  template <int L = 0, class Visit>
  UQPOT_MEMBER void for_each_degree(Visit visit) const {
    visit(std::integral_constant<int, L>());
    if constexpr (L < kMostLearnedDegree) {
      if (L < shape.degree) for_each_degree<L + 1>(visit);
    }
  }
};

// Calls visit(L) with the degree as a constant.
template <int L = kLeastLearnedDegree, class Visit>
UQPOT_INLINE void with_degree(int degree, Visit visit) {
  if (degree == L) return visit(std::integral_constant<int, L>());
  if constexpr (L < kMostLearnedDegree) with_degree<L + 1>(degree, visit);
}

}  // namespace uqpot::math
