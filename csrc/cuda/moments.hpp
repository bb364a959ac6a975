// Radial sums and separable functions of one centre. cpu/moments.hpp has the method.
#pragma once

#include "cuda/environment.hpp"
#include "math/angular.hpp"

namespace uqpot::cuda {

// One density's moments up to degree L stay in registers while its neighbours pass.
template <class Real, int L>
struct Moments {
  using T = Tables<Real>;
  using Array = Strided<Real>;
  static constexpr int kHarmonics = (L + 1) * (L + 1) - 1;

  // Radial sums and moments: their values, derivatives with respect to them, or changes in them.
  struct Expansion {
    Array sums, moments;

    constexpr Array factor(int degree, int index) const {
      return degree == 0 ? sums + index : moments + (index * kHarmonics + degree * degree - 1);
    }
  };

  UQPOT_MEMBER Moments(const Extents& most, Dealer<Real>& reals)
      : own{reals.take(most.radials), reals.take(most.densities * kHarmonics)},
        other{reals.take(most.radials), reals.take(most.densities * kHarmonics)} {}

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
      const Real weight = other.sums[index];
      Real weights[kHarmonics];
      UQPOT_UNROLL
      for (int m = 0; m < kHarmonics; ++m) {
        weights[m] = radial.density < 0 ? 0 : other.moments[radial.density * kHarmonics + m];
      }
      for (int slot = 0; slot < around.n_slots; ++slot) {
        if (around.channels[slot] != radial.channel) continue;
        const math::Sloped<Real> h = term(around, radial, slot);
        if (radial.density < 0) {
          around.pulls.r(slot) += weight * h.slope;
          continue;
        }
        const Vector<Real> u = around.slots.unit(slot);
        Vector<Real> turn{};
        Real total = weight;
        math::harmonics<L>(u.x, u.y, u.z, [&](int m, Real value, Real x, Real y, Real z) {
          total += weights[m] * value;
          turn = {turn.x + weights[m] * x, turn.y + weights[m] * y, turn.z + weights[m] * z};
        });
        around.pulls.add(slot, h.value, turn, total * h.slope);
      }
    }
  }

  UQPOT_MEMBER static math::Sloped<Real> term(const Environment<Real>& around,
                                              const typename T::Radial& radial, int slot) {
    const Real r = around.slots.r(slot);
    math::Sloped<Real> f = around.taper(radial.cutoff, slot);
    if (radial.weights) {
      const Real weight = radial.weights[around.elements[around.sites[slot]]];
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
      Real sum = 0, moments[kHarmonics] = {};
      for (int slot = 0; slot < around.n_slots; ++slot) {
        if (around.channels[slot] != radial.channel) continue;
        const math::Sloped<Real> h = term(around, radial, slot);
        const Real amount = Changes ? h.slope * around.pulls.r(slot) : h.value;
        sum += amount;
        if (radial.density < 0) continue;
        const Vector<Real> u = around.slots.unit(slot);
        const Vector<Real> turn = Changes ? around.pulls.unit(slot) : Vector<Real>{};
        math::harmonics<L>(u.x, u.y, u.z, [&](int m, Real value, Real x, Real y, Real z) {
          moments[m] += amount * value;
          if (Changes) moments[m] += h.value * turn.dot({x, y, z});
        });
      }
      out.sums[index] = sum;
      if (radial.density < 0) continue;
      UQPOT_UNROLL
      for (int m = 0; m < kHarmonics; ++m)
        out.moments[radial.density * kHarmonics + m] = moments[m];
    }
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
    for (int k = 0; k < plan.n_densities * kHarmonics; ++k) other.moments[k] = 0;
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
