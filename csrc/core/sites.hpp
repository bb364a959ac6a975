// What the engine reads and writes. Hosts own every array.
#pragma once

#include <cstddef>
#include <stdexcept>

namespace uqpot {

// An atom with more neighbours than this inside the cutoff is refused.
constexpr int kMaxNeighbours = 20000;
constexpr double kCoincidence = 1e-5;  // Atoms closer than this, in Angstrom, are refused too.

// A site is an atom or a ghost copy of one. Centres are the sites whose energy is wanted.
struct Sites {
  int n_sites = 0;
  const double* positions = nullptr;  // (n_sites, 3), in Angstrom
  const int* elements = nullptr;      // (n_sites,), indices into the model's elements
  int n_centres = 0;
  const int* centres = nullptr;
  const int* counts = nullptr;             // by site: the length of its candidate list
  const int* const* candidates = nullptr;  // by site: the sites that may lie within the cutoff
  int index_mask = -1;                     // LAMMPS keeps flags in a candidate's top bits
  long list_stamp = 0;  // the same for as long as centres and candidates are; 0 if unknown
  bool sifted = false;  // whether every candidate is known to lie within the cutoff
};

// Null arrays are not computed. All start as zeros, and are indexed by site. Units are eV and
// Angstrom.
struct Outputs {
  // Set for each centre.
  double* energies = nullptr;
  double* novelty = nullptr;
  double* remoteness = nullptr;  // the distance to the nearest of the Landmarks
  double* spreads = nullptr;     // (sites, SpreadLayout::size())

  // Added to, on centres and their neighbours. The host sums ghosts onto their owners.
  double* forces = nullptr;            // (sites, 3)
  double* virials = nullptr;           // (sites, 3, 3), each pair shared equally; needs forces
  double* centroid_virials = nullptr;  // (sites, 3, 3), each pair on the neighbour; needs forces
  double* channel_forces = nullptr;    // (sites, SpreadLayout::held(), 3); needs spreads

  bool every_channel = false;  // or only those that force sigma needs
};

// What each fit's charges and dispersion hand to the backward pass. All arrays start as zeros.
struct FarSums {
  int n_sites = 0, n_centres = 0, n_fits = 0;  // No centre is a later site than n_centres.
  bool with_virials = false;
  int first_fit = 0;         // The earlier ones are not needed, and stay zero.
  double* memory = nullptr;  // for room() numbers

  struct Fit {
    double* potentials;                   // (sites,): the energy's derivatives in the charges
    double *energies, *forces, *virials;  // by centre, with the charges held fixed
    double* offsets;                      // (sites, 3), with the virials: see Field

    // A bond that moves charge to its centre moves energy too, and the heat flux must count that.
    // This is the energy times its way along an axis, for a unit of charge, beyond what the bond's
    // virial has. `d` is that part of the vector to the neighbour.
    constexpr double carried(int axis, std::size_t centre, std::size_t site, double d) const {
      return offsets[3 * centre + axis] - offsets[3 * site + axis] - d * potentials[site];
    }
  };

  constexpr std::size_t potentials_size() const { return std::size_t(n_fits) * n_sites; }
  constexpr std::size_t fit_size() const {
    return 4 * std::size_t(n_centres) + with_virials * (9 * std::size_t(n_centres) + 3 * n_sites);
  }
  constexpr std::size_t room() const { return potentials_size() + n_fits * fit_size(); }

  constexpr Fit operator[](std::size_t fit) const {
    double* const own = memory + potentials_size() + fit * fit_size();
    const auto from = [&](std::size_t column) {
      return with_virials ? own + column * n_centres : nullptr;
    };
    return {memory + fit * n_sites, own, own + n_centres, from(4), from(13)};
  }
};

// Calibrated variances. The total is their sum.
struct Variance {
  double epistemic = 0, aleatoric = 0;
};

struct Channels {
  int first = 0, count = 0;

  constexpr bool has(int channel) const { return first <= channel && channel < first + count; }
};

// Uncertainty flows through channels: first the members, as departures from the mean whose squares
// add up to the epistemic variance, then the components of any mixtures. An atom's spread record
// holds its raw energy variance, three raw force variances, and one number per channel: the
// member's energy, or the component's weight.
//
// A twin's force sigma needs one channel alone: the second network's forces less the model's.
struct SpreadLayout {
  static constexpr int kEnergyVariance = 0, kForceVariance = 1, kChannels = 4;
  int members = 0;
  int mixtures = 0, components = 0;  // components per mixture
  bool has_variance = false, twin = false;
  int twin_channel = 1;  // that of the network which does not move the atoms

  constexpr int channels() const { return members + mixtures * components; }
  constexpr int size() const { return kChannels + channels(); }
  constexpr int force_channels() const { return twin ? 1 : channels(); }

  // Whether `outputs` takes a twin's one channel, which needs the model's forces too.
  constexpr bool takes_difference(const Outputs& outputs) const {
    return twin && outputs.channel_forces && !outputs.every_channel;
  }

  // The channels whose forces `outputs` takes.
  constexpr Channels held(const Outputs& outputs) const {
    if (!outputs.channel_forces) return {};
    return takes_difference(outputs) ? Channels{twin_channel, 1} : Channels{0, channels()};
  }
};

// The GPU that was asked for is missing, or has failed.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A geometry that has no energy. The host names the sites in its own numbering.
struct GeometryError : std::exception {
  enum Cause { kNotFinite, kCoincident, kCrowded } cause;
  int site, other;  // other is -1 unless two atoms coincide

  GeometryError(Cause cause, int site, int other = -1) : cause(cause), site(site), other(other) {}
  const char* what() const noexcept override {
    static_assert(kMaxNeighbours == 20000);
    switch (cause) {
      case kNotFinite:
        return "position is not finite (NaN or infinite)";
      case kCoincident:
        return "coincident atoms, less than 1e-5 Angstrom apart; remove or move one";
      default:
        return "more than 20000 neighbours inside the cutoff; the structure has collapsed, or its "
               "lengths are not in Angstrom";
    }
  }
};

}  // namespace uqpot
