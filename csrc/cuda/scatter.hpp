// From the derivatives of a centre's energy in its pair vectors to forces and virials.
#pragma once

#include "cuda/slots.hpp"

namespace uqpot::cuda {

// What a centre's pairs add up to, with the symmetric part of the gradient in strain.
template <class Real>
struct PairSums {
  Vector<double> gradient{};
  Vector<Real> stretch{}, shear{};  // xx, yy, zz; and yz, xz, xy

  UQPOT_MEMBER void operator+=(const PairSums& other) {
    gradient = gradient + other.gradient;
    stretch = stretch + other.stretch, shear = shear + other.shear;
  }
};

// Arrays by site that are added to. Any but the forces may be null.
struct Sinks {
  double* forces;
  double* strain_gradients = nullptr;  // six for each centre
  int n_sets = 1;                      // Those two hold this many rows for each site.
  double *virials = nullptr, *centroid_virials = nullptr;
  double sign = -1;  // of the forces, against the gradient

  template <class Real>
  UQPOT_MEMBER PairSums<Real> add_pair(std::size_t site, const Polar<Real>& polar,
                                       const Polar<Real>& pull) const {
    const Vector<Real> g = polar.gradient(pull), d = polar.unit * polar.r;
    add(forces + 3 * site * n_sets, g, sign);
    if (virials) add(virials + 9 * site, g * d.x, g * d.y, g * d.z, -0.5);
    if (centroid_virials) add(centroid_virials + 9 * site, g * d.x, g * d.y, g * d.z, -1);
    return {g.template as<double>(),
            {g.x * d.x, g.y * d.y, g.z * d.z},
            Vector<Real>{g.y * d.z + g.z * d.y, g.x * d.z + g.z * d.x, g.x * d.y + g.y * d.x} *
                Real(0.5)};
  }

  template <class Real>
  UQPOT_MEMBER void add_centre(std::size_t site, const PairSums<Real>& sums) const {
    const Vector<Real>&on = sums.stretch, &off = sums.shear;
    add(forces + 3 * site * n_sets, sums.gradient, -sign);
    if (strain_gradients) {
      add(strain_gradients + 6 * site * n_sets, on, 1);
      add(strain_gradients + 6 * site * n_sets + 3, off, 1);
    }
    if (!virials) return;
    add<Real>(virials + 9 * site, {on.x, off.z, off.y}, {off.z, on.y, off.x}, {off.y, off.x, on.z},
              -0.5);
  }

 private:
  template <class Real>
  UQPOT_MEMBER static void add(double* row, Vector<Real> v, double factor) {
    atomic_add(row, factor * v.x), atomic_add(row + 1, factor * v.y);
    atomic_add(row + 2, factor * v.z);
  }

  template <class Real>
  UQPOT_MEMBER static void add(double* tensor, Vector<Real> x, Vector<Real> y, Vector<Real> z,
                               double factor) {
    add(tensor, x, factor), add(tensor + 3, y, factor), add(tensor + 6, z, factor);
  }
};

constexpr int kTeam = 8;  // lanes that share a centre's slots
constexpr int kTeamsInBlock = kBlock / kTeam;

// A Source gives each slot's pull, after the block has put what it needs into shared memory.
template <class Real, class Source>
struct Scatter {
  using Cooperative = void;
  Tile<Real> tile;
  Source source;
  Sinks sinks;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const auto staged = source.stage(thread);
    const int row = thread.index / kTeam, lane = thread.index % kTeam;
    const int size = row < tile.count ? tile.sizes[row] : 0;
    PairSums<Real> sums;
    for (int slot = lane; slot < size; slot += kTeam) {
      const Polar<Real> polar = tile.polar(row, slot);
      const Link link = tile.link(row, slot);
      sums += sinks.add_pair(link.site, polar, source.pull(staged, slot, polar, link.kind));
    }
    for (int distance = kTeam / 2; distance > 0; distance /= 2)
      sums += shuffle_down(sums, distance);
    if (lane == 0 && size > 0) sinks.add_centre(tile.first + row, sums);
  }
};

// A descriptor on the device, as a series of kernels on a tile.
template <class Real>
struct Stages {
  virtual ~Stages() = default;
  virtual void deal(Dealer& dealer, int capacity) = 0;
  virtual void set_values(const Tile<Real>&, const List&, int fit, Rows<Real> values, Stream) = 0;
  // After that, adds the derivatives of seeds . values.
  virtual void scatter(const Tile<Real>&, Rows<Real> seeds, const Sinks&, Stream) = 0;
};

}  // namespace uqpot::cuda
