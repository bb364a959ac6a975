// The four-body invariants, written out term by term by the compiler. math::GauntSums reads the
// same terms from a list, which costs more in loads than the arithmetic does.
#pragma once

#include "core/model/sphere.hpp"
#include "math/common.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
struct UnrolledCubic {
  static void values(const LearnedShape& shape, const V* mixed, V* out) {
    for (int q = 0, n = shape.n_cubic; q < n; ++q) {
      V v[GauntTable::kHarmonics], *next = out + q;
      read(shape, mixed + q, v);
      for_each_triple(shape, [&](auto triple) UQPOT_LAMBDA {
        V total{};
        for_each_run<triple()>([&](auto begin, auto end) UQPOT_LAMBDA {
          V run{};
          for_each<begin(), end()>([&](auto index) UQPOT_LAMBDA {
            constexpr CubicTerm<double> t = kGaunt.terms[index()];
            run += v[t.b] * Real(t.coefficient) * v[t.c];
          });
          total += run * v[kGaunt.terms[begin()].a];
        });
        *next = total, next += n;
      });
    }
  }

  static void pull(const LearnedShape& shape, const V* mixed, const V* seeds, V* out) {
    for (int q = 0, n = shape.n_cubic; q < n; ++q) {
      V v[GauntTable::kHarmonics], sums[GauntTable::kHarmonics] = {};
      const V* seed = seeds + q;
      read(shape, mixed + q, v);
      for_each_triple(shape, [&](auto triple) UQPOT_LAMBDA {
        for_each_run<triple()>([&](auto begin, auto end) UQPOT_LAMBDA {
          constexpr int a = kGaunt.terms[begin()].a;
          const V with_a = *seed * v[a];
          V run{};
          for_each<begin(), end()>([&](auto index) UQPOT_LAMBDA {
            constexpr CubicTerm<double> t = kGaunt.terms[index()];
            const V b = v[t.b] * Real(t.coefficient), c = v[t.c] * Real(t.coefficient);
            run += b * v[t.c], sums[t.b] += with_a * c, sums[t.c] += with_a * b;
          });
          sums[a] += run * *seed;
        });
        seed += n;
      });
      for (int h = 0; h < count(shape); ++h) out[h * n + q] = sums[h];
    }
  }

 private:
  using Real = math::Scalar<V>;
  template <int N>
  using Constant = std::integral_constant<int, N>;

  static int count(const LearnedShape& shape) {
    return shape.cubic_degree() * (shape.cubic_degree() + 2);
  }

  UQPOT_INLINE void read(const LearnedShape& shape, const V* mixed, V* channel) {
    for (int h = 0; h < count(shape); ++h) channel[h] = mixed[h * shape.n_cubic];
  }

  template <int Begin, int End, class Visit>
  UQPOT_INLINE void for_each(Visit visit) {
    if constexpr (Begin < End) visit(Constant<Begin>()), for_each<Begin + 1, End>(visit);
  }

  template <class Visit>
  UQPOT_INLINE void for_each_triple(const LearnedShape& shape, Visit visit) {
    for_each<0, GauntTable::kTriples>([&](auto triple) UQPOT_LAMBDA {
      if (kGaunt.highest_degrees[triple()] <= shape.degree) visit(triple);
    });
  }

  static constexpr int end_of_run(int begin, int last) {
    int end = begin;
    while (end < last && kGaunt.terms[end].a == kGaunt.terms[begin].a) ++end;
    return end;
  }

  // A run of terms has one first factor.
  template <int Triple, int Begin = kGaunt.firsts[Triple], class Visit>
  UQPOT_INLINE void for_each_run(Visit visit) {
    if constexpr (Begin < kGaunt.firsts[Triple + 1]) {
      constexpr int end = end_of_run(Begin, kGaunt.firsts[Triple + 1]);
      visit(Constant<Begin>(), Constant<end>()), for_each_run<Triple, end>(visit);
    }
  }
};

}  // namespace
}  // namespace uqpot::cpu
