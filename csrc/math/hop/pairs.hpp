// What a second hop sums over an atom's pairs. C holds one number for each channel.
#pragma once

#include <cstring>

#include "core/hop/list.hpp"
#include "math/invariants.hpp"

namespace uqpot::math {

template <class C>
struct HopRow {
  C number, x, y, z;

  template <class Real>
  UQPOT_INLINE HopRow of(const Real* rows, std::size_t site) {
    HopRow row;
    rows += site * kHopRow;
    memcpy(&row.number, rows, sizeof(C)), memcpy(&row.x, rows + kHopChannels, sizeof(C));
    memcpy(&row.y, rows + 2 * kHopChannels, sizeof(C));
    memcpy(&row.z, rows + 3 * kHopChannels, sizeof(C));
    return row;
  }

  // Its product with (1, u).
  template <class Real>
  UQPOT_MEMBER C along(Real ux, Real uy, Real uz) const {
    return number + x * ux + y * uy + z * uz;
  }

  // Adds amount (1, u).
  template <class Real>
  UQPOT_MEMBER void add(const C& amount, Real ux, Real uy, Real uz) {
    number = number + amount, x = x + amount * ux, y = y + amount * uy, z = z + amount * uz;
  }

  UQPOT_MEMBER void add(const C& amount, const HopRow& row) {
    number = number + amount * row.number;
    x = x + amount * row.x, y = y + amount * row.y, z = z + amount * row.z;
  }
};

// Each atom pulls on its own message, with the seeds of the neighbours that received it. So no
// atom adds to another's row, and ghosts need only copies.
//
// With an `axis`, each receiver's seeds count times the distance from it along that axis, and the
// atom's own not at all. The forces of that are what the heat flux needs beyond the pairs' virials.
template <class C, class Real>
struct HopPairs {
  using Row = HopRow<C>;
  using Pair = HopPair<Real>;
  enum Function { kOwn, kProjected, kDirect };

  HopWeights<Real> weights;
  HopRows<Real> rows;
  int axis;

  UQPOT_MEMBER void add_moments(const Pair& u, Row& sum) const {
    const Place at = place(u.r);
    sum.add(spline(at, at.knots.value, u.kind, kOwn), u.x, u.y, u.z);
  }

  UQPOT_MEMBER void add_received(const Pair& u, Row& sum) const {
    pass(Row::of(rows.messages, u.site), u.r, u.kind, u.x, u.y, u.z, Real(1), sum);
  }

  // Passing a row is its own transpose.
  UQPOT_MEMBER void add_message_seeds(const Pair& u, Row& sum) const {
    pass(Row::of(rows.received_seeds, u.site), u.r, weights.reversed[u.kind], -u.x, -u.y, -u.z,
         share(u), sum);
  }

  // The derivatives in the distance and in the unit vector, for each channel.
  UQPOT_MEMBER Row pull(const Pair& u, const Row& seeds, const Row& message,
                        Real* table_gradient = nullptr) const {
    const Place at = place(u.r);
    const int back = weights.reversed[u.kind];
    Row other = Row::of(rows.received_seeds, u.site);
    const C sent = message.along(-u.x, -u.y, -u.z), wanted = other.along(-u.x, -u.y, -u.z);
    const C factors[] = {seeds.along(u.x, u.y, u.z), sent * wanted * share(u),
                         (message.number * other.number + message.x * other.x +
                          message.y * other.y + message.z * other.z) *
                             share(u)};
    const C projected = spline(at, at.knots.value, back, kProjected) * -share(u);
    Row found{};
    found.add(spline(at, at.knots.value, u.kind, kOwn), seeds);
    found.add(projected * wanted, message), found.add(projected * sent, other);
    found.number = C{};
    UQPOT_UNROLL
    for (int function = kOwn; function <= kDirect; ++function) {
      const int kind = function == kOwn ? u.kind : back;
      found.number = found.number + spline(at, at.knots.slope, kind, function) * factors[function];
      for (int k = 0; table_gradient && k < 4; ++k) {
        Real* const knot = table_gradient + offset(at, kind, function) + k * kHopFunctions;
        const C total = load(knot) + factors[function] * at.knots.value[k];
        memcpy(knot, &total, sizeof total);
      }
    }
    return found;
  }

 private:
  struct Place {
    int interval;
    KnotWeights<Real> knots;
  };

  UQPOT_INLINE C load(const Real* numbers) {
    C loaded;
    memcpy(&loaded, numbers, sizeof loaded);
    return loaded;
  }

  UQPOT_MEMBER Place place(Real r) const {
    const Real along = r * weights.rate;
    const int interval = smaller(int(along), weights.n_intervals - 1);
    return {interval, {along - Real(interval), weights.rate}};
  }

  UQPOT_MEMBER std::size_t offset(const Place& at, int kind, int function) const {
    return (std::size_t(kind) * (weights.n_intervals + 3) + at.interval) * kHopFunctions +
           function * kHopChannels;
  }

  UQPOT_MEMBER C spline(const Place& at, const Real (&by)[4], int kind, int function) const {
    const Real* knots = weights.arrays[kHopTable] + offset(at, kind, function);
    return load(knots) * by[0] + load(knots + kHopFunctions) * by[1] +
           load(knots + 2 * kHopFunctions) * by[2] + load(knots + 3 * kHopFunctions) * by[3];
  }

  UQPOT_MEMBER Real share(const Pair& u) const {
    return axis < 0 ? Real(1) : -u.r * (axis == 0 ? u.x : axis == 1 ? u.y : u.z);
  }

  UQPOT_MEMBER void pass(const Row& row, Real r, int kind, Real x, Real y, Real z, Real factor,
                         Row& sum) const {
    const Place at = place(r);
    sum.add(spline(at, at.knots.value, kind, kProjected) * factor * row.along(x, y, z), x, y, z);
    sum.add(spline(at, at.knots.value, kind, kDirect) * factor, row);
  }
};

}  // namespace uqpot::math
