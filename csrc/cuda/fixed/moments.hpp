// Radial sums and separable functions of one centre. cpu/fixed/moments.hpp has the method.
#pragma once

#include "cuda/fixed/environment.hpp"
#include "math/angular.hpp"

namespace uqpot::cuda {

// Calls visit(L) with a radial function's degree as a constant.
template <int L = 0, class Visit>
UQPOT_INLINE void with_fixed_degree(int degree, Visit visit) {
  if (degree == L) return visit(std::integral_constant<int, L>());
  if constexpr (L < kMaxDegree) with_fixed_degree<L + 1>(degree, visit);
}

// A density's moments stay in registers while its neighbours pass, up to the degree that it needs.
template <class Real>
struct Moments {
  using T = Tables<Real>;
  using Array = Lane<Real>;

  // Radial sums and moments: their values, derivatives with respect to them, or changes in them.
  struct Expansion {
    Array sums, moments;
    int n_harmonics;  // that each density has room for

    constexpr Array density(int index) const { return moments + index * n_harmonics; }
    constexpr Array factor(int degree, int index) const {
      return degree == 0 ? sums + index : density(index) + (degree * degree - 1);
    }
  };

  UQPOT_MEMBER void add_values(const Environment<Real>& around, Array values) const {
    expand<false>(around, own);
    add_sums(*around.plan, own, values);
    add_products(*around.plan, own, own, values);
  }

  // After add_values, for the changes that around.pulls holds.
  UQPOT_MEMBER void add_changes(const Environment<Real>& around, Array changes) const {
    expand<true>(around, other);
    add_sums(*around.plan, other, changes);
    add_products(*around.plan, own, other, changes);
    add_products(*around.plan, other, own, changes);
  }

  // After add_values, adds the pulls of seeds . values.
  UQPOT_MEMBER void add_pulls(const Environment<Real>& around, Array seeds) const {
    weigh(*around.plan, seeds);
    for (int index = 0; index < around.plan->radials.size; ++index) {
      const typename T::Radial radial = around.plan->radials[index];
      with_fixed_degree(radial.degree, [&](auto degree) {
        add_pulls_of<decltype(degree)::value>(around, radial, other.sums[index]);
      });
    }
  }

  template <int L>
  UQPOT_MEMBER void add_pulls_of(const Environment<Real>& around, const typename T::Radial& radial,
                                 Real weight) const {
    Real weights[L * (L + 2) + 1];
    UQPOT_UNROLL
    for (int m = 0; m < L * (L + 2); ++m) weights[m] = other.density(radial.density)[m];
    for (int slot = 0; slot < around.n_slots; ++slot) {
      if (around.channel(slot) != radial.channel) continue;
      const math::Sloped<Real> h = term(around, radial, slot);
      const Vector<Real> u = around.slots[slot].unit;
      const math::Series<Real> sum = math::harmonic_series<L>(u.x, u.y, u.z, weights, weights);
      around.add_pull(slot, Vector<Real>{sum.x, sum.y, sum.z} * h.value,
                      (weight + sum.value) * h.slope);
    }
  }

  UQPOT_MEMBER static math::Sloped<Real> term(const Environment<Real>& around,
                                              const typename T::Radial& radial, int slot) {
    const Real r = around.slots[slot].r;
    math::Sloped<Real> f = around.taper(radial.cutoff, slot);
    if (radial.weights) {
      const Real weight = radial.weights[around.element(slot)];
      f = {f.value * weight, f.slope * weight};
    }
    if (radial.form == Radial::kWave) return math::wave(radial.eta, r, f);
    if (radial.form == Radial::kGaussian)
      return math::gaussian(radial.eta, radial.shift, radial.boost, r, f);
    return math::gaussian(2 * radial.eta, radial.shift, Real(0), r, math::product(f, f));
  }

  template <bool Changes>
  UQPOT_MEMBER static void expand(const Environment<Real>& around, const Expansion& out) {
    for (int index = 0; index < around.plan->radials.size; ++index) {
      const typename T::Radial radial = around.plan->radials[index];
      with_fixed_degree(radial.degree, [&](auto degree) {
        out.sums[index] = expand_one<decltype(degree)::value, Changes>(around, radial, out);
      });
    }
  }

  template <int L, bool Changes>
  UQPOT_MEMBER static Real expand_one(const Environment<Real>& around,
                                      const typename T::Radial& radial, const Expansion& out) {
    Real sum = 0, moments[L * (L + 2) + 1] = {};
    for (int slot = 0; slot < around.n_slots; ++slot) {
      if (around.channel(slot) != radial.channel) continue;
      const math::Sloped<Real> h = term(around, radial, slot);
      const Polar<Real> step = Changes ? around.pulls[slot] : Polar<Real>{};
      const Real amount = Changes ? h.slope * step.r : h.value;
      sum += amount;
      const Vector<Real> u = around.slots[slot].unit;
      math::harmonics<L>(u.x, u.y, u.z, [&](int m, Real value, Real x, Real y, Real z) {
        moments[m] += amount * value;
        if (Changes) moments[m] += h.value * step.unit.dot({x, y, z});
      });
    }
    UQPOT_UNROLL
    for (int m = 0; m < L * (L + 2); ++m) out.density(radial.density)[m] = moments[m];
    return sum;
  }

  UQPOT_MEMBER static void add_sums(const typename T::Plan& plan, const Expansion& from,
                                    Array out) {
    for (const typename T::Sum& sum : plan.sums)
      out[sum.column] += sum.coefficient * from.sums[sum.radial];
  }

  UQPOT_MEMBER static void add_products(const typename T::Plan& plan, const Expansion& first,
                                        const Expansion& second, Array out) {
    for (const typename T::Product& product : plan.products) {
      const Array a = first.factor(product.degree, product.a),
                  b = second.factor(product.degree, product.b);
      Real total = 0;
      for (int m = 0; m <= 2 * product.degree; ++m) total += a[m] * b[m];
      out[product.column] += product.coefficient * total;
    }
  }

  // Sets `other` to the derivatives of seeds . values with respect to `own`.
  UQPOT_MEMBER void weigh(const typename T::Plan& plan, Array seeds) const {
    for (int k = 0; k < plan.radials.size; ++k) other.sums[k] = 0;
    for (int k = 0; k < plan.n_densities * other.n_harmonics; ++k) other.moments[k] = 0;
    for (const typename T::Sum& sum : plan.sums)
      other.sums[sum.radial] += sum.coefficient * seeds[sum.column];
    for (const typename T::Product& product : plan.products) {
      const int l = product.degree;
      const Real seed = product.coefficient * seeds[product.column];
      for (int m = 0; m <= 2 * l; ++m) {
        other.factor(l, product.a)[m] += seed * own.factor(l, product.b)[m];
        other.factor(l, product.b)[m] += seed * own.factor(l, product.a)[m];
      }
    }
  }

  Expansion own, other;
};

}  // namespace uqpot::cuda
