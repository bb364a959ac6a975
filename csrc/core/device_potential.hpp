// A model on a GPU, as ASE, batch prediction and LAMMPS call it. Units are eV and Angstrom.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>

#include "core/doubt.hpp"
#include "core/exchange.hpp"
#include "core/long_range/field.hpp"

namespace uqpot {

// One structure, or several side by side. The device finds periodic images itself. A host that has
// its own ghosts gives one open frame, with the ghosts after the centres.
struct Structures {
  int n_sites = 0, n_centres = 0;
  const int* elements = nullptr;  // (n_sites,), on the host
  int n_frames = 1;
  const int* first_sites = nullptr;  // (n_frames,)
  const Lattice* lattices = nullptr;
  double skin = 0;
  long list_stamp = 0;  // The list is kept while this is. With 0, the device watches the atoms.
  const Sites* listed = nullptr;      // the host's own list, in place of a search
  const double* positions = nullptr;  // on the device, in place of those that were staged
  void* stream = nullptr;
};

// Arrays of doubles. Those that Outputs has too are laid out as they are there.
enum Result {
  // By centre.
  kEnergies,
  kNovelty,
  kRemoteness,
  kSpreads,
  kVariances,  // three of Variance
  kDoubts,     // of Doubt
  // By site.
  kForces,
  kVirials,
  kCentroidVirials,
  kChannelForces,
  // By frame.
  kEnergy,
  kStrainGradient,          // xx, yy, zz, yz, xz and xy
  kChannelStrainGradients,  // (channels, 6); needs every_channel
  kSummedSpread,
  kCloseness,  // (elements, elements): the largest 1 / r² in the list
  kResults
};

struct Request {
  std::bitset<kResults> wanted;
  bool double_precision = true, every_channel = false;
  std::array<double*, kResults>
      into{};  // Arrays on the device, for results that are to stay there.

  bool needs_spreads() const {
    return wanted[kSpreads] || wanted[kSummedSpread] || wanted[kVariances] || wanted[kDoubts] ||
           wanted[kChannelForces] || wanted[kChannelStrainGradients];
  }
};

// In pinned memory, until the same result is next wanted.
struct Downloaded {
  double* values = nullptr;
  std::size_t size = 0;
};

using Downloads = std::array<Downloaded, kResults>;

// Methods throw DeviceError. run() and forward() throw GeometryError and std::invalid_argument too.
struct DevicePotential {
  virtual ~DevicePotential() = default;

  // Pinned room for the positions of the next runs.
  virtual double* stage(int n_sites) = 0;

  // A step of a local model. It waits for the device once, unless the neighbour list has outgrown
  // its room.
  virtual Downloads run(const Structures&, const Request&) = 0;

  // The passes of a step that is not local. forward() gives `shape` its arrays in pinned memory,
  // where backward() finds what the host has added. The terms also find there the sites' gains of
  // charge, and in the staged room any positions that came on the device.
  virtual FarSums forward(const Structures&, const Request&, FarSums shape) = 0;
  virtual Downloads backward(const Request&, const Exchange& host) = 0;

  // kVariances and perhaps kDoubts: Engine::force_variances, on the last step's downloads.
  virtual Downloads variances(bool with_doubt, const Exchange& host) = 0;

  // Of the last step's structures, by site: see Engine::mark_cores.
  virtual Downloaded core_marks() = 0;

  virtual double seconds() const = 0;  // that the last run's kernels took
  virtual long searches() const = 0;
};

}  // namespace uqpot
