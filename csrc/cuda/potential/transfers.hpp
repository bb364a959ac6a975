// The charge that a tile's centres take from their neighbours, and its part in the forces.
#pragma once

#include "cuda/scatter.hpp"
#include "math/transfers.hpp"

namespace uqpot::cuda {

// Of one fit. A thread takes a centre.
template <class Real>
struct Transfers {
  Tile<Real> tile;
  const Real* cubics;
  int n_intervals;
  Real rate;

  UQPOT_MEMBER math::Bond<Real> bond(int row, int slot) const {
    const auto [unit, r] = tile.polar(row, slot);
    const Real along = math::smaller(r * r * rate, Real(n_intervals));
    const std::size_t index =
        std::size_t(tile.link(row, slot).kind) * (n_intervals + 1) + int(along);
    return math::Bond<Real>::of(math::Triple<Real>{unit.x, unit.y, unit.z} * r,
                                cubics + index * math::kTransferCoefficients,
                                along - Real(int(along)), rate);
  }
};

template <class Real>
struct AddGains : Transfers<Real> {
  double* gains;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index, size = this->tile.sizes[row];
    math::Triple<Real> dipole{};
    for (int slot = 0; slot < size; ++slot) dipole = dipole + this->bond(row, slot).dipole();
    double own = 0;
    for (int slot = 0; slot < size; ++slot) {
      const double taken = this->bond(row, slot).taken(dipole);
      own += taken;
      atomic_add(gains + this->tile.link(row, slot).site, -taken);
    }
    atomic_add(gains + this->tile.first + row, own);
  }
};

// Adds the derivatives of weight times potentials . gains or, with an axis, of the energy that the
// bonds carry along it.
template <class Real>
struct PullTransfers : Transfers<Real> {
  FarSums::Fit far;
  double weight;
  Sinks sinks;
  int axis = -1;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const Tile<Real>& tile = this->tile;
    const int row = thread.index, centre = tile.first + row, size = tile.sizes[row];
    const auto drop = [&](int slot) {
      const int site = tile.link(row, slot).site;
      if (axis < 0) return Real(weight * (far.potentials[centre] - far.potentials[site]));
      const Polar<Real>& polar = tile.polar(row, slot);
      return Real(weight * far.carried(axis, centre, site, (&polar.unit.x)[axis] * polar.r));
    };
    math::Triple<Real> dipole{}, field{};
    for (int slot = 0; slot < size; ++slot) {
      const math::Bond<Real> bond = this->bond(row, slot);
      dipole = dipole + bond.dipole(), field = field + bond.field(drop(slot));
    }
    PairSums<Real> sums;
    for (int slot = 0; slot < size; ++slot) {
      const auto [x, y, z] = this->bond(row, slot).gradient(drop(slot), dipole, field);
      const Vector<Real> gradient{x, y, z};
      const Polar<Real> polar = tile.polar(row, slot);
      sums += sinks.add_pair(tile.link(row, slot).site, polar,
                             {gradient * polar.r, gradient.dot(polar.unit)});
    }
    if (size > 0) sinks.add_centre(centre, sums);
  }
};

}  // namespace uqpot::cuda
