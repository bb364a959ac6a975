// A deployed potential: a descriptor, frozen networks for each element, and a calibration.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/hop/weights.hpp"
#include "core/model/descriptor.hpp"
#include "core/model/learned.hpp"
#include "core/model/long_range.hpp"
#include "core/model/tensor_file.hpp"
#include "core/model/terms.hpp"
#include "core/sites.hpp"

namespace uqpot {

// y = W x + b. Each row holds one output's weights, then its bias.
struct Affine {
  int n_outputs = 0, n_inputs = 0;
  std::vector<double> rows;

  const double* row(int output) const { return &rows[std::size_t(output) * (n_inputs + 1)]; }
};

struct Network {
  std::vector<Affine> layers;
  std::vector<Activation> activations;
  Affine readout;  // reads the last hidden layer, then the network's input
};

// Where each kind of output lies among the readout's rows. The components' energies come first.
struct ReadoutLayout {
  int components = 1, offsets = 0;
  bool has_variance = false;

  constexpr int first_logit() const { return components; }
  constexpr int first_variance() const { return components > 1 ? 2 * components : 1; }
  constexpr int first_offset() const {
    return first_variance() + (has_variance ? 4 * components : 0);
  }
  constexpr int size() const { return first_offset() + offsets; }
};

// Points that stand for the training atoms' environments, on axes that are scaled to Angstrom.
struct Landmarks {
  static constexpr int kMostAxes = 32;
  Affine axes;                 // from the first fit's input to a place among the points
  std::vector<double> points;  // (landmarks, axes)

  int size() const { return points.empty() ? 0 : int(points.size()) / axes.n_outputs; }
  const double* point(int landmark) const {
    return &points[std::size_t(landmark) * axes.n_outputs];
  }
};

struct ElementModel {
  std::string symbol;
  double reference_energy;
  std::vector<double> shift;  // subtracted from the descriptor to give every network's input
  std::vector<Network> networks;
  Affine novelty;       // on the first fit: novelty is the length of its output; empty when absent
  Landmarks landmarks;  // empty when absent
};

struct Model {
  // `used` are rising indices among the file's elements. A `member` gives the energy in the model's
  // place, and leaves the spread as it is. Throws std::invalid_argument.
  Model(const TensorFile& file, const std::vector<int>& used, std::optional<int> member = {});

  std::vector<ElementModel> elements;
  std::optional<Learned> learned;
  Descriptor descriptor;            // with no functions if the descriptor is learned
  std::vector<int> first_networks;  // of each fit, whose values they read, and one past the last
  std::vector<double> network_weights;  // the energy is the networks' weighted sum
  std::vector<Term> terms;
  LongRange long_range;
  SecondHop second_hop;
  ReadoutLayout readout;
  SpreadLayout spread;
  std::array<double, 2> variance_units;  // of an atom's energy and force variance outputs
  double energy_scale;                   // calibration: multiplies the raw sigma
};

}  // namespace uqpot
