#include "core/hop/weights.hpp"

#include <stdexcept>
#include <string>

#include "core/model/factors.hpp"
#include "core/model/model.hpp"

namespace uqpot {
namespace {

constexpr const char* kNames[kHopArrays] = {
    "",        "gate_scaling", "gate_layer", "gate_readout", "gate_factors",
    "scaling", "layer",        "readout"};

// A layer keeps only the biases of the elements in use.
std::vector<double> with_biases_of(const Tensor& layer, int n_stored,
                                   const std::vector<int>& used) {
  const std::size_t n_units = layer.shape[1];
  const auto biases = layer.values.end() - n_stored * n_units;
  std::vector<double> kept(layer.values.begin(), biases);
  for (int element : used) {
    kept.insert(kept.end(), biases + element * n_units, biases + (element + 1) * n_units);
  }
  return kept;
}

}  // namespace

std::vector<int> shape_of(HopArray array, int n_elements) {
  const std::vector<int> shapes[kHopArrays] = {
      {},       {2, kGateInputs}, {kGateInputs + n_elements, kGateUnits}, {kGateUnits + 1, kGates},
      {kGates}, {2, kHopInputs},  {kHopInputs + n_elements, kHopUnits},   {kHopUnits}};
  return shapes[array];
}

SecondHop read_second_hop(const TensorFile& file, const Model& model,
                          const std::vector<int>& used) {
  SecondHop hop;
  if (!file.has("second_hop.reach") && !file.has("second_hop.0.layer")) return hop;
  hop.reach = file.positive("second_hop.reach");
  if (!model.learned || hop.reach > model.descriptor.reach) {
    throw std::invalid_argument("its second hop needs a learned descriptor that reaches as far");
  }
  LearnedShape shape = model.learned->shape;
  shape.cutoff = hop.reach, shape.n_angular = 0, shape.n_radial = kHopFunctions;
  hop.n_intervals = shape.n_intervals;
  const int n = shape.n_elements, n_stored = int(stored_symbols(file).size());
  for (int kind = 0; kind < n * n; ++kind) hop.reversed.push_back(kind % n * n + kind / n);
  for (int index = 0; index < int(model.learned->fits.size()); ++index) {
    const std::string prefix = "second_hop." + std::to_string(index) + ".";
    SecondHop::Fit& fit = hop.fits.emplace_back();
    fit.share = share_of(model, index);
    fit.arrays[kHopTable] = table_of_factors(file, prefix, shape, n_stored, used);
    for (int k = kHopTable + 1; k < kHopArrays; ++k) {
      const Tensor& own = file.tensor(prefix + kNames[k], shape_of(HopArray(k), n_stored));
      const bool is_layer = k == kGateLayer || k == kHopLayer;
      fit.arrays[k] = is_layer ? with_biases_of(own, n_stored, used) : own.values;
    }
  }
  return hop;
}

}  // namespace uqpot
