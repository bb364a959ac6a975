// G4 and the G5 that do not separate, for one centre.
#pragma once

#include "cuda/fixed/environment.hpp"
#include "math/angular.hpp"
#include "math/fixed/triplet.hpp"

namespace uqpot::cuda {

template <class Real>
struct Triplets {
  using T = Tables<Real>;
  using Array = Lane<Real>;
  using Triangle = math::Triangle<Real>;

  UQPOT_MEMBER void add_values(const Environment<Real>& around, Array values) const {
    for_each(around, [&](const typename T::Group& group, const Triangle& triangle, int, int) {
      for (const typename T::Envelope& envelope : group.envelopes) {
        const Real weight = triangle.weight * size_of(envelope, triangle, group.closed);
        for (int t = 0; t < envelope.columns.size; ++t) {
          values[envelope.columns[t]] += weight * powers[envelope.angulars[t]];
        }
      }
    });
  }

  // For the changes that around.pulls holds.
  UQPOT_MEMBER void add_changes(const Environment<Real>& around, Array changes) const {
    for_each(around, [&](const typename T::Group& group, const Triangle& triangle, int j, int k) {
      const Lane<Polar<Real>>&slots = around.slots, &moved = around.pulls;
      const Real first = moved[j].r, second = moved[k].r;
      const Real cos = moved[j].unit.dot(slots[k].unit) + moved[k].unit.dot(slots[j].unit);
      const math::TripletSlopes<Real> of_third = triangle.third_slopes(group.closed);
      for (const typename T::Envelope& envelope : group.envelopes) {
        const Real size = size_of(envelope, triangle, group.closed);
        for (int t = 0; t < envelope.columns.size; ++t) {
          const int angular = envelope.angulars[t];
          math::TermSums<Real> sums{};
          sums.add(envelope.eta, envelope.shift, size, powers[angular], power_slopes[angular]);
          const math::TripletSlopes<Real> slopes = triangle.slopes(sums, of_third);
          changes[envelope.columns[t]] +=
              slopes.first * first + slopes.second * second + slopes.cos * cos;
        }
      }
    });
  }

  // Adds the pulls of seeds . values.
  UQPOT_MEMBER void add_pulls(const Environment<Real>& around, Array seeds) const {
    for_each(around, [&](const typename T::Group& group, const Triangle& triangle, int j, int k) {
      math::TermSums<Real> sums{};
      for (const typename T::Envelope& envelope : group.envelopes) {
        Real power = 0, slope = 0;
        for (int t = 0; t < envelope.columns.size; ++t) {
          power += seeds[envelope.columns[t]] * powers[envelope.angulars[t]];
          slope += seeds[envelope.columns[t]] * power_slopes[envelope.angulars[t]];
        }
        sums.add(envelope.eta, envelope.shift, size_of(envelope, triangle, group.closed), power,
                 slope);
      }
      const math::TripletSlopes<Real> slopes =
          triangle.slopes(sums, triangle.third_slopes(group.closed));
      around.add_pull(j, around.slots[k].unit * slopes.cos, slopes.first);
      around.add_pull(k, around.slots[j].unit * slopes.cos, slopes.second);
    });
  }

  UQPOT_MEMBER static Real size_of(const typename T::Envelope& envelope, const Triangle& triangle,
                                   bool closed) {
    return math::boosted_exp(envelope.boost -
                             envelope.eta * triangle.squares(envelope.shift, closed));
  }

  // Calls visit(group, triangle, j, k) on each triplet inside the cutoff, with its powers ready.
  template <class Visit>
  UQPOT_MEMBER void for_each(const Environment<Real>& around, Visit visit) const {
    for (const typename T::Group& group : around.plan->groups) {
      const math::Cutoff<Real> cutoff = around.plan->cutoffs[group.cutoff];
      for (int j = 0; j < around.n_slots; ++j) {
        const Real a = around.slots[j].r;
        if (around.channel(j) != group.channel_a || a >= cutoff.radius) continue;
        const Vector<Real> u = around.slots[j].unit;
        const math::Sloped<Real> f = around.taper(group.cutoff, j);
        for (int k = group.channel_a == group.channel_b ? j + 1 : 0; k < around.n_slots; ++k) {
          const Real b = around.slots[k].r, cos = u.dot(around.slots[k].unit);
          const Real third = group.closed ? math::third_side(a, b, cos) : 0;
          if (around.channel(k) != group.channel_b || math::larger(b, third) >= cutoff.radius)
            continue;
          const math::Sloped<Real> g = around.taper(group.cutoff, k);
          Triangle triangle{
              a, b, third, cos, f.value * g.value, f.slope * g.value, f.value * g.slope, 0};
          triangle.include(group.closed ? math::cutoff_function(cutoff, third)
                                        : math::Sloped<Real>{1, 0});
          raise_powers(group, cos);
          visit(group, triangle, j, k);
        }
      }
    }
  }

  UQPOT_MEMBER void raise_powers(const typename T::Group& group, Real cos) const {
    math::Power<Real> power{};
    for (int index = 0; index < group.angulars.size; ++index) {
      const TripletGroup::Angular& angular = group.angulars[index];
      const Real zeta = Real(angular.zeta), lambda = Real(angular.lambda);
      const Real base = math::angular_base(lambda, cos);
      if (!angular.continues)
        power = angular.integer ? math::Power<Real>{base, 1} : math::real_power(zeta, base);
      for (int step = 0; step < angular.doublings; ++step) power = math::doubled(power);
      for (int step = 0; step < angular.increments; ++step) power = math::incremented(power, base);
      powers[index] = power.full;
      power_slopes[index] = power.less_one * (zeta * lambda / 2);
    }
  }

  Array powers, power_slopes;
};

}  // namespace uqpot::cuda
