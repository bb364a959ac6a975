// The sizes and arrays of a second hop. potentials/terms/second_hop.py describes it.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/model/long_range.hpp"

namespace uqpot {

// A row holds a number for each channel, and then the x, y and z of a vector for each.
constexpr int kHopChannels = 8, kHopRow = 4 * kHopChannels;
constexpr int kHopFunctions = 3 * kHopChannels;  // radial ones, for each pair of elements

constexpr int count_invariants(int n_channels) { return n_channels * (n_channels + 2); }
constexpr int kGateInputs = count_invariants(kHopChannels), kGateUnits = 16;
constexpr int kGates = 2 * kHopChannels;
constexpr int kHopInputs = count_invariants(2 * kHopChannels), kHopUnits = 32;

// Each matrix has a row for each input.
enum HopArray {
  kHopTable,     // (kinds, knots, kHopFunctions)
  kGateScaling,  // (2, kGateInputs): what is subtracted, and then the factor
  kGateLayer,    // (kGateInputs + elements, kGateUnits): the last rows are the biases
  kGateReadout,  // (kGateUnits + 1, kGates)
  kGateFactors,  // (kGates,)
  kHopScaling,   // (2, kHopInputs)
  kHopLayer,     // (kHopInputs + elements, kHopUnits)
  kHopReadout,   // (kHopUnits,)
  kHopArrays
};

// Of one fit. A kind is a pair of elements, of which the centre's comes first.
template <class Real>
struct HopWeights {
  const Real* arrays[kHopArrays];
  const int* reversed;  // by kind: the same elements in the other order
  int n_intervals;
  Real rate;  // intervals in an Angstrom
};

// What the three passes leave for one another: a row for each site. The host copies the first two
// to the ghosts. Seeds are the energy's derivatives.
template <class Real>
struct HopRows {
  Real *messages, *received_seeds, *moments, *moment_seeds;

  static constexpr std::size_t room(std::size_t n_sites) { return 4 * n_sites * kHopRow; }
  static constexpr HopRows in(Real* memory, std::size_t n_sites) {
    const std::size_t size = n_sites * kHopRow;
    return {memory, memory + size, memory + 2 * size, memory + 3 * size};
  }
};

enum class HopPass { kSend, kReceive, kPull };

// Where an atom's arrays lie in its working memory. Training reads those before kTape. A layer's
// errors are the energy's derivatives in its sums.
struct HopWork {
  static constexpr int kGateInput = 0, kGateUnit = kGateInput + kGateInputs;
  static constexpr int kGateError = kGateUnit + kGateUnits, kGateSeed = kGateError + kGateUnits;
  static constexpr int kInput = kGateSeed + kGates, kUnit = kInput + kHopInputs;
  static constexpr int kError = kUnit + kHopUnits, kTape = kError + kHopUnits;
  static constexpr int kGate = kTape, kInputSeed = kGate + kGates;
  // Two rows each: the atom's own, and the received one.
  static constexpr int kMoment = kInputSeed + kHopInputs, kSeed = kMoment + 2 * kHopRow;
  static constexpr int kMessage = kSeed + 2 * kHopRow, kSize = kMessage + kHopRow;
};

// A model's second hop, for the elements in use.
struct SecondHop {
  struct Fit {
    FitShare share;
    std::array<std::vector<double>, kHopArrays> arrays;
  };

  std::vector<Fit> fits;  // empty if it has none
  std::vector<int> reversed;
  double reach = 0;
  int n_intervals = 0;

  // Where `place(array)` has put a fit's arrays, in this precision.
  template <class Real, class Place>
  HopWeights<Real> weights(const Fit& fit, const int* placed_reversed, Place place) const {
    HopWeights<Real> found{{}, placed_reversed, n_intervals, Real(n_intervals / reach)};
    for (int k = 0; k < kHopArrays; ++k) found.arrays[k] = place(fit.arrays[k]);
    return found;
  }
};

// Of all but the table.
std::vector<int> shape_of(HopArray array, int n_elements);

// `used` are the model's elements, among the file's. Throws std::invalid_argument.
SecondHop read_second_hop(const TensorFile& file, const Model& model, const std::vector<int>& used);

}  // namespace uqpot
