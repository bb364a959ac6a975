// One centre's learned descriptor.
#pragma once

#include "cuda/environment.hpp"
#include "math/angular.hpp"
#include "math/invariants.hpp"

namespace uqpot::cuda {

template <class Real>
struct LearnedFunctions {
  using Array = Strided<Real>;

  UQPOT_MEMBER LearnedFunctions(const Common<Real>& common, Dealer<Real>& reals, Dealer<int>& ints)
      : learned(common.learned),
        around(common.most, reals, ints),
        values(reals.take(common.most.functions)),
        moments(reals.take(n_moments())),
        pulled(reals.take(n_moments())),
        mixed(reals.take(2 * learned.shape.n_mixed())) {}

  UQPOT_MEMBER void set_values(int chosen_fit) {
    fit = chosen_fit;
    const LearnedShape& shape = learned.shape;
    for (int k = 0; k < n_moments(); ++k) moments[k] = 0;
    for (int slot = 0; slot < around.n_slots; ++slot) {
      const Vector<Real> u = around.slots.unit(slot);
      const Place at = place(slot);
      for (int c = 0; c < shape.n_channels(); ++c) moments[c] += radial(at, c).value;
      math::with_degree(shape.degree, [&](auto degree) {
        constexpr int L = decltype(degree)::value;
        Real harmonics[L * (L + 2)];
        math::harmonics<L>(u.x, u.y, u.z,
                           [&](int h, Real value, Real, Real, Real) { harmonics[h] = value; });
        for (int c = 0; c < shape.n_angular; ++c) {
          const Real value = radial(at, c).value;
          UQPOT_UNROLL
          for (int h = 0; h < L * (L + 2); ++h) moments[index(h, c)] += value * harmonics[h];
        }
      });
    }
    invariants().template values<Real>(moments, mixed, values);
  }

  UQPOT_MEMBER void set_pulls(Array seeds) const {
    const LearnedShape& shape = learned.shape;
    invariants().template pull<Real>(moments, mixed, seeds, mixed + shape.n_mixed(), pulled);
    for (int slot = 0; slot < around.n_slots; ++slot) {
      const Vector<Real> u = around.slots.unit(slot);
      const Place at = place(slot);
      Real stretch = 0;
      for (int c = 0; c < shape.n_channels(); ++c) stretch += pulled[c] * radial(at, c).slope;
      math::with_degree(shape.degree, [&](auto degree) {
        constexpr int L = decltype(degree)::value;
        Real along[L * (L + 2)] = {}, across[L * (L + 2)] = {};
        for (int c = 0; c < shape.n_angular; ++c) {
          const math::Sloped<Real> own = radial(at, c);
          UQPOT_UNROLL
          for (int h = 0; h < L * (L + 2); ++h) {
            const Real seed = pulled[index(h, c)];
            along[h] += seed * own.slope, across[h] += seed * own.value;
          }
        }
        const math::Series<Real> sum = math::harmonic_series<L>(u.x, u.y, u.z, along, across);
        around.pulls.set(slot, {sum.x, sum.y, sum.z}, sum.value + stretch);
      });
    }
  }

  typename Tables<Real>::Learned learned;
  Environment<Real> around;
  Array values, moments, pulled, mixed;
  int fit = 0;

 private:
  struct Place {
    const Real* knots;
    math::KnotWeights<Real> weights;
  };

  UQPOT_MEMBER int index(int harmonic, int channel) const {
    return learned.shape.n_channels() + harmonic * learned.shape.n_angular + channel;
  }
  UQPOT_MEMBER int n_moments() const { return index(learned.shape.n_harmonics(), 0); }

  UQPOT_MEMBER math::Invariants<Real> invariants() const {
    return {learned.shape, learned.terms, learned.ends, learned.fits[fit].mix};
  }

  UQPOT_MEMBER Place place(int slot) const {
    const LearnedShape& shape = learned.shape;
    const Real rate = Real(shape.n_intervals / shape.cutoff);
    const Real along = math::smaller(around.slots.r(slot) * rate, Real(shape.n_intervals));
    const int interval = math::smaller(int(along), shape.n_intervals - 1);
    const std::size_t kind =
        around.element * shape.n_elements + around.elements[around.sites[slot]];
    return {learned.fits[fit].table + (kind * shape.n_knots() + interval) * shape.n_channels(),
            {along - interval, rate}};
  }

  UQPOT_MEMBER math::Sloped<Real> radial(const Place& at, int channel) const {
    math::Sloped<Real> total{};
    UQPOT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const Real knot = at.knots[k * learned.shape.n_channels() + channel];
      total.value += knot * at.weights.value[k], total.slope += knot * at.weights.slope[k];
    }
    return total;
  }
};

}  // namespace uqpot::cuda
