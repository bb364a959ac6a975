// One thread's centre and its neighbours, in that thread's share of the scratch memory.
//
// A thread does all the work of a centre and never waits for another. Its arrays are interleaved
// with the other threads', so that a warp's accesses are contiguous.
#pragma once

#include "cuda/tables.hpp"

namespace uqpot::cuda {

template <class T>
struct Strided {
  T* first;
  std::size_t stride;

  constexpr T& operator[](int index) const { return first[index * stride]; }
  constexpr Strided operator+(int offset) const { return {first + offset * stride, stride}; }
};

// Deals out a thread's arrays. Run on the host with no memory, it counts their size.
template <class T>
struct Dealer {
  T* first = nullptr;
  std::size_t stride = 0, dealt = 0;

  constexpr Strided<T> take(std::size_t count) {
    dealt += count;
    return {first + (dealt - count) * stride, stride};
  }
};

struct Fault {
  int raised, cause, site, other;
};

// Sites, with each centre's candidates in one row of `candidates`.
struct DeviceSites {
  const double* positions;
  const int *elements, *centres, *candidates, *channel_of_element;
  const std::size_t* first_candidate;
  int n_centres;
  Fault* fault;
};

// The largest of each array that any centre needs.
struct Extents {
  int slots = 0, cutoffs = 0, radials = 0, densities = 0, angulars = 0, functions = 0;
};

// What every kernel is given.
template <class Real>
struct Common {
  Span<typename Tables<Real>::Plan> plans;
  typename Tables<Real>::Learned learned;
  DeviceSites sites;
  Extents most;
  Real* reals;
  int* ints;
};

template <class Real>
struct Vector {
  Real x, y, z;

  constexpr Real dot(const Vector& other) const { return x * other.x + y * other.y + z * other.z; }
};

// For each slot, a unit vector and a distance: their values, derivatives with respect to them, or
// changes in them.
template <class Real>
struct Polar {
  Strided<Real> numbers;

  constexpr Vector<Real> unit(int slot) const {
    return {numbers[4 * slot], numbers[4 * slot + 1], numbers[4 * slot + 2]};
  }
  constexpr Real& r(int slot) const { return numbers[4 * slot + 3]; }
  constexpr void set(int slot, Vector<Real> u, Real distance) const {
    numbers[4 * slot] = u.x, numbers[4 * slot + 1] = u.y, numbers[4 * slot + 2] = u.z;
    r(slot) = distance;
  }
  constexpr void add(int slot, Real factor, Vector<Real> u, Real distance) const {
    const Vector<Real> old = unit(slot);
    set(slot, {old.x + factor * u.x, old.y + factor * u.y, old.z + factor * u.z},
        r(slot) + distance);
  }
};

template <class Real>
struct Environment {
  using Plan = typename Tables<Real>::Plan;

  UQPOT_MEMBER Environment(const Extents& most, Dealer<Real>& reals, Dealer<int>& ints)
      : slots{reals.take(4 * most.slots)},
        pulls{reals.take(4 * most.slots)},
        tapers_(reals.take(std::size_t(2) * most.slots * most.cutoffs)),
        sites(ints.take(most.slots)),
        channels(ints.take(most.slots)) {}

  // Returns false after reporting a geometry that has no energy.
  UQPOT_MEMBER bool gather(const DeviceSites& all, int index, Span<Plan> plans) {
    centre = all.centres[index];
    elements = all.elements;
    element = elements[centre];
    plan = &plans[element];
    const double* origin = all.positions + 3 * std::size_t(centre);
    const double x0 = origin[0], y0 = origin[1], z0 = origin[2], reach = plan->reach;
    if (!(x0 + y0 + z0 - (x0 + y0 + z0) == 0))
      return report(all, GeometryError::kNotFinite, centre);
    n_slots = 0;
    for (std::size_t k = all.first_candidate[index]; k < all.first_candidate[index + 1]; ++k) {
      const int site = all.candidates[k];
      const double* position = all.positions + 3 * std::size_t(site);
      const Vector<double> d{position[0] - x0, position[1] - y0, position[2] - z0};
      if (d.dot(d) >= reach * reach) continue;
      const Real r = math::sqrt(Real(d.dot(d))), inverse = 1 / r;
      if (r != r) return report(all, GeometryError::kNotFinite, site);
      if (r < Real(kCoincidence)) return report(all, GeometryError::kCoincident, centre, site);
      if (n_slots == kMaxNeighbours) return report(all, GeometryError::kCrowded, centre);
      slots.set(n_slots, {Real(d.x) * inverse, Real(d.y) * inverse, Real(d.z) * inverse}, r);
      channels[n_slots] = all.channel_of_element[all.elements[site]];
      sites[n_slots++] = site;
    }
    for (int cutoff = 0, k = 0; cutoff < plan->cutoffs.size; ++cutoff) {
      for (int slot = 0; slot < n_slots; ++slot, k += 2) {
        const math::Sloped<Real> f = math::cutoff_function(plan->cutoffs[cutoff], slots.r(slot));
        tapers_[k] = f.value, tapers_[k + 1] = f.slope;
      }
    }
    return true;
  }

  UQPOT_MEMBER math::Sloped<Real> taper(int cutoff, int slot) const {
    const int k = 2 * (cutoff * n_slots + slot);
    return {tapers_[k], tapers_[k + 1]};
  }

  // The gradient with respect to a slot's pair vector, from its pull.
  UQPOT_MEMBER Vector<double> gradient(int slot) const {
    const Vector<Real> u = slots.unit(slot), pull = pulls.unit(slot);
    const Real inverse = 1 / slots.r(slot), along = pulls.r(slot) - pull.dot(u) * inverse;
    return {pull.x * inverse + along * u.x, pull.y * inverse + along * u.y,
            pull.z * inverse + along * u.z};
  }

  // Rows of `forces`, `width` apart, gain `sign` times the gradient with respect to the positions.
  UQPOT_MEMBER void scatter(double sign, double* forces, std::size_t width) const {
    const auto add = [=](int site, double factor, Vector<double> v) {
      double* row = forces + site * width;
      atomic_add(row, factor * v.x), atomic_add(row + 1, factor * v.y),
          atomic_add(row + 2, factor * v.z);
    };
    Vector<double> total{};
    for (int slot = 0; slot < n_slots; ++slot) {
      const Vector<double> g = gradient(slot);
      add(sites[slot], sign, g);
      total = {total.x + g.x, total.y + g.y, total.z + g.z};
    }
    add(centre, -sign, total);
  }

  // Each pair's virial goes by `share` to the neighbour, and otherwise to the centre.
  UQPOT_MEMBER void scatter_virials(const double* positions, double share, double* virials) const {
    double total[9] = {};
    for (int slot = 0; slot < n_slots; ++slot) {
      const std::size_t site = sites[slot];
      const Vector<double> g = gradient(slot);
      const double components[] = {g.x, g.y, g.z};
      UQPOT_UNROLL
      for (int k = 0; k < 9; ++k) {
        const double virial =
            (positions[3 * std::size_t(centre) + k / 3] - positions[3 * site + k / 3]) *
            components[k % 3];
        atomic_add(virials + 9 * site + k, share * virial);
        total[k] += virial;
      }
    }
    UQPOT_UNROLL
    for (int k = 0; k < 9; ++k)
      atomic_add(virials + 9 * std::size_t(centre) + k, (1 - share) * total[k]);
  }

  // Puts into `pulls` the change of each slot when the sites move along `tangents`.
  UQPOT_MEMBER void set_changes(const double* tangents) const {
    const double* own = tangents + 3 * std::size_t(centre);
    for (int slot = 0; slot < n_slots; ++slot) {
      const double* other = tangents + 3 * std::size_t(sites[slot]);
      const Vector<Real> step{Real(other[0] - own[0]), Real(other[1] - own[1]),
                              Real(other[2] - own[2])};
      const Vector<Real> u = slots.unit(slot);
      const Real along = step.dot(u), inverse = 1 / slots.r(slot);
      pulls.set(slot,
                {(step.x - along * u.x) * inverse, (step.y - along * u.y) * inverse,
                 (step.z - along * u.z) * inverse},
                along);
    }
  }

  UQPOT_MEMBER static bool report(const DeviceSites& all, int cause, int site, int other = -1) {
    if (claim(&all.fault->raised))
      all.fault->cause = cause, all.fault->site = site, all.fault->other = other;
    return false;
  }

  Polar<Real> slots, pulls;
  Strided<Real> tapers_;
  Strided<int> sites, channels;
  int centre = 0, element = 0, n_slots = 0;
  const int* elements = nullptr;  // of all sites
  const Plan* plan = nullptr;
};

}  // namespace uqpot::cuda
