#include "core/model/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/model/factors.hpp"

namespace uqpot {
namespace {

constexpr int kAny = TensorFile::kAnyLength;
constexpr int kMaxNetworks = 256, kMaxChannels = 1024;

std::optional<Learned> read_learned(const TensorFile& file, const std::vector<int>& used) {
  if (!file.has("descriptor.mixes")) return {};
  const Tensor& mixes = file.tensor("descriptor.mixes", {kAny, kAny, kAny, kAny});
  const auto length = [](double value) {
    return checked_index(value, kMaxFunctions, "a length of the descriptor's arrays");
  };
  const int n_fits = 1 + checked_index(mixes.shape[0] - 1.0, kMaxNetworks, "fits");
  int n_intervals, n_channels;
  if (file.has("descriptor.tables")) {
    const Tensor& tables = file.tensor("descriptor.tables", {n_fits, kAny, kAny, kAny, kAny});
    n_intervals = length(tables.shape[3]) - 3;
    n_channels = length(tables.shape[4]);
  } else {
    n_intervals = length(file.number("descriptor.intervals"));
    n_channels = length(file.tensor("descriptor.radials0.shared", {kAny, kAny}).shape[1]);
  }
  const int n_angular = length(mixes.shape[3]), n_stored = int(stored_symbols(file).size());
  const LearnedShape shape{int(used.size()),
                           n_intervals,
                           n_channels - n_angular,
                           n_angular,
                           length(mixes.shape[2]),
                           checked_index(file.number("descriptor.degree"), kMaxDegree, "degree"),
                           file.number("descriptor.cutoff")};
  shape.check();
  Learned learned{shape, Gaunt(shape), {}};
  file.tensor("descriptor.mixes", {n_fits, shape.cubic_degree(), kAny, kAny});
  for (int fit = 0; fit < n_fits; ++fit) {
    const auto mix = mixes.values.begin() + fit * shape.mix_size();
    learned.fits.push_back(
        {radial_table(file, shape, fit, n_stored, used), {mix, mix + shape.mix_size()}});
  }
  return learned;
}

std::vector<int> read_first_networks(const TensorFile& file, int n_fits, int n_networks) {
  std::vector<int> firsts{0};
  for (double count : file.tensor("networks_per_fit", {n_fits}).values) {
    firsts.push_back(firsts.back() + 1 + checked_index(count - 1, n_networks, "a fit's networks"));
  }
  if (firsts.back() != n_networks) throw std::invalid_argument("its fits lack some networks");
  return firsts;
}

Descriptor read_descriptor(const TensorFile& file, int n_elements) {
  const Tensor& table = file.tensor("descriptor.functions", {kAny, FunctionRow::kColumns});
  const double shape = file.number("descriptor.cutoff_shape");
  std::vector<double> weights;
  if (file.has("descriptor.weights"))
    weights = file.tensor("descriptor.weights", {kAny, n_elements}).values;
  return Descriptor(table.values.data(), int(table.shape[0]), n_elements,
                    file.number("descriptor.element_blind") != 0,
                    checked_index(shape, int(CutoffShape::kCount), "cutoff shape"),
                    file.number("descriptor.cutoff_alpha"), weights);
}

Affine read_affine(const ElementArrays& own, const std::string& name, int n_outputs, int n_inputs) {
  Tensor tensor = own.tensor(name, {n_outputs, n_inputs + 1});
  return {int(tensor.shape[0]), n_inputs, std::move(tensor.values)};
}

// The file's axes read the descriptor itself. The origin moves to the middle of the points, where
// single precision has the most digits for them.
Landmarks read_landmarks(const TensorFile& file, const std::string& name,
                         const std::vector<double>& shift) {
  const int size = int(shift.size());
  const Tensor& axes = file.tensor(name + ".axes", {kAny, size});
  const int n_axes = checked_index(axes.shape[0], Landmarks::kMostAxes + 1, "the landmarks' axes");
  const Tensor& points = file.tensor(name + ".points", {kAny, n_axes});
  const int count = int(points.shape[0]);
  Landmarks found{{n_axes, size, {}}, points.values};
  for (int axis = 0; axis < n_axes; ++axis) {
    double middle = 0;
    for (int k = 0; k < count; ++k) middle += points.values[std::size_t(k) * n_axes + axis] / count;
    for (int k = 0; k < count; ++k) found.points[std::size_t(k) * n_axes + axis] -= middle;
    const double* row = &axes.values[std::size_t(axis) * size];
    found.axes.rows.insert(found.axes.rows.end(), row, row + size);
    found.axes.rows.push_back(std::inner_product(row, row + size, shift.begin(), -middle));
  }
  return found;
}

Network read_network(const ElementArrays& own, const std::string& name, int n_inputs,
                     int n_outputs) {
  Network network;
  int width = n_inputs;
  if (own.has(name + ".activations")) {
    const Tensor codes = own.tensor(name + ".activations", {kAny});
    for (double code : codes.values) {
      const std::string layer = name + ".layer" + std::to_string(network.layers.size());
      network.layers.push_back(read_affine(own, layer, kAny, width));
      network.activations.push_back(
          Activation(checked_index(code, int(Activation::kCount), "activation")));
      width = network.layers.back().n_outputs;
    }
  }
  const int n_features = n_inputs + (network.layers.empty() ? 0 : width);
  network.readout = read_affine(own, name + ".readout", n_outputs, n_features);
  return network;
}

// Calls visit(function, weight) for each weight of `map` that reads the descriptor.
template <class Visit>
void for_each_input_weight(Affine& map, int size, Visit visit) {
  for (int output = 0; output < map.n_outputs; ++output) {
    double* weights = &map.rows[std::size_t(output) * (map.n_inputs + 1) + map.n_inputs - size];
    for (int k = 0; k < size; ++k) visit(k, weights[k]);
  }
}

// n2p2 scales each function to the range of its training values, which can be as small as 1e-130.
// Moving that scale from the weights into the function lets single precision hold both.
void balance(Descriptor& descriptor, int index, ElementModel& element) {
  const int size = int(element.shift.size());
  std::vector<Affine*> readers;
  for (Network& network : element.networks) {
    readers.push_back(network.layers.empty() ? &network.readout : &network.layers[0]);
  }
  std::vector<double> gains(size);
  for (Affine* map : readers) {
    for_each_input_weight(*map, size,
                          [&](int k, double w) { gains[k] = std::max(gains[k], std::abs(w)); });
  }
  const std::vector<double> factors = descriptor.boost(index, gains);
  for (Network& network : element.networks) {
    if (!network.layers.empty()) readers.push_back(&network.readout);
  }
  readers.insert(readers.end(), {&element.novelty, &element.landmarks.axes});
  for (Affine* map : readers)
    for_each_input_weight(*map, size, [&](int k, double& w) { w /= factors[k]; });
  for (int k = 0; k < size; ++k) element.shift[k] *= factors[k];
}

// A member is one of several networks, or a network plus one of its offsets at the size of a draw.
void run_as_member(Model& model, int member) {
  if (member < 0 || member >= model.spread.members) {
    throw std::invalid_argument(model.spread.members == 0
                                    ? "it has no members"
                                    : "its members are numbered from 0 to " +
                                          std::to_string(model.spread.members - 1));
  }
  const ReadoutLayout& readout = model.readout;
  const int n_networks = int(model.network_weights.size());
  const int sample = member - (n_networks > 1 ? n_networks : 0);
  const int network = sample < 0 ? member : sample / readout.offsets;
  model.network_weights.assign(n_networks, 0.0);
  model.network_weights[network] = 1;
  model.spread.twin_channel = network == 0;
  if (sample < 0) return;
  for (ElementModel& element : model.elements) {
    Affine& map = element.networks[network].readout;
    const double* offset = map.row(readout.first_offset() + sample % readout.offsets);
    for (int k = 0, width = map.n_inputs + 1; k < readout.components * width; ++k) {
      map.rows[k] += std::sqrt(readout.offsets) * offset[k % width];
    }
  }
}

}  // namespace

Model::Model(const TensorFile& file, const std::vector<int>& used, std::optional<int> member)
    : elements(used.size()),
      learned(read_learned(file, used)),
      descriptor(
          learned ? Descriptor(int(elements.size()), learned->shape.width(), learned->shape.cutoff)
                  : read_descriptor(file, int(elements.size()))),
      network_weights(file.tensor("network_weights", {kAny}).values),
      variance_units{file.positive("energy_variance_unit"), file.positive("force_variance_unit")},
      energy_scale(file.positive("energy_scale")) {
  const std::vector<std::string> symbols = stored_symbols(file);
  terms = read_terms(file, int(symbols.size()), used, descriptor);
  const int n_networks = 1 + checked_index(network_weights.size() - 1.0, kMaxNetworks, "networks");
  first_networks = learned ? read_first_networks(file, int(learned->fits.size()), n_networks)
                           : std::vector<int>{0, n_networks};
  readout.components =
      1 + checked_index(file.number("readout.components") - 1, kMaxChannels, "components");
  readout.offsets = checked_index(file.number("readout.offsets"), kMaxChannels, "offsets");
  readout.has_variance = file.number("readout.has_variance") != 0;

  spread.members = (n_networks > 1 ? n_networks : 0) + n_networks * readout.offsets;
  spread.mixtures = readout.components > 1 ? n_networks : 0;
  spread.components = readout.components;
  spread.has_variance = readout.has_variance;
  spread.twin = file.has("twin") && file.number("twin") != 0;
  if (spread.twin && (network_weights != std::vector{1.0, 0.0} || readout.components > 1)) {
    throw std::invalid_argument("a twin needs two plain networks, of which the first predicts");
  }
  checked_index(spread.channels(), kMaxChannels + 1, "the count of members and components");

  for (std::size_t index = 0; index < elements.size(); ++index) {
    ElementModel& element = elements[index];
    const std::string& name = element.symbol = symbols[used[index]];
    const ElementArrays own{file, name, used[index], int(symbols.size())};
    const int size = descriptor.plans[index].size;
    element.reference_energy = file.number(name + ".reference_energy");
    element.shift = file.tensor(name + ".shift", {size}).values;
    if (file.has(symbols[0] + ".novelty") || file.has("novelty.whitening")) {
      element.novelty = own.novelty(size);
    }
    if (file.has("landmarks." + symbols[0] + ".points")) {
      element.landmarks = read_landmarks(file, "landmarks." + name, element.shift);
    }
    for (int network = 0; network < n_networks; ++network) {
      element.networks.push_back(
          read_network(own, "network" + std::to_string(network), size, readout.size()));
    }
    if (!learned) balance(descriptor, int(index), element);
  }
  if (member) run_as_member(*this, *member);
  long_range = read_long_range(file, *this, used);
  second_hop = read_second_hop(file, *this, used);
}

}  // namespace uqpot
