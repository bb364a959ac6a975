// A network run over a block of atoms, forwards for its outputs and backwards for their gradients.
#pragma once

#include "cpu/simd.hpp"
#include "math/activation.hpp"

namespace uqpot::cpu {
namespace {

// A matrix laid out in panels of outputs, each of which stays in registers while the inputs pass.
template <class V>
class PackedMatrix {
 public:
  using Real = math::Scalar<V>;
  static constexpr int kPanel = 8;

  // Output arrays need this much room.
  static int padded(int n_outputs) { return (n_outputs + kPanel - 1) / kPanel * kPanel; }

  PackedMatrix(const Affine& map, bool transposed)
      : n_inputs_(transposed ? map.n_outputs : map.n_inputs),
        n_outputs_(transposed ? map.n_inputs : map.n_outputs),
        weights_(std::size_t(padded(n_outputs_)) * n_inputs_),
        biases_(padded(n_outputs_)),
        first_inputs_(padded(n_outputs_) / kPanel, n_inputs_) {
    for (int output = 0; output < n_outputs_; ++output) {
      const int panel = output / kPanel;
      if (!transposed) biases_[output] = Real(map.row(output)[n_inputs_]);
      for (int input = 0; input < n_inputs_; ++input) {
        const double weight = transposed ? map.row(input)[output] : map.row(output)[input];
        weights_[(std::size_t(panel) * n_inputs_ + input) * kPanel + output % kPanel] =
            Real(weight);
        if (weight != 0) first_inputs_[panel] = std::min(first_inputs_[panel], input);
      }
    }
  }

  void apply(const V* inputs, V* outputs, int n_outputs) const {
    for (int first = 0; first < n_outputs; first += kPanel) {
      V total[kPanel];
      multiply(inputs, first, total);
      for (int k = 0; k < kPanel; ++k) outputs[first + k] = total[k];
    }
  }

  void apply(const V* inputs, V* outputs) const { apply(inputs, outputs, n_outputs_); }
  int n_outputs() const { return n_outputs_; }

  // Calls visit(index, output) in order, without storing the outputs.
  template <class Visit>
  UQPOT_MEMBER void for_each_output(const V* inputs, Visit visit) const {
    for (int first = 0; first < n_outputs_; first += kPanel) {
      V total[kPanel];
      multiply(inputs, first, total);
      UQPOT_UNROLL
      for (int k = 0; k < kPanel; ++k) {
        if (first + k < n_outputs_) visit(first + k, total[k]);
      }
    }
  }

 private:
  // The panel of outputs from `first`.
  UQPOT_MEMBER void multiply(const V* inputs, int first, V (&total)[kPanel]) const {
    const Real* panel = &weights_[std::size_t(first) * n_inputs_];
    for (int k = 0; k < kPanel; ++k) total[k] = biases_[first + k] - V{};
    for (int input = first_inputs_[first / kPanel]; input < n_inputs_; ++input) {
      for (int k = 0; k < kPanel; ++k) total[k] += inputs[input] * panel[input * kPanel + k];
    }
  }

  int n_inputs_, n_outputs_;
  std::vector<Real> weights_, biases_;
  std::vector<int> first_inputs_;  // skips a panel's leading zeros: half of a triangular matrix
};

template <class V>
struct PackedNetwork {
  explicit PackedNetwork(const Network& network)
      : activations(network.activations),
        readout(network.readout, false),
        readout_rows(network.readout.rows.begin(), network.readout.rows.end()),
        n_features(network.readout.n_inputs),
        widest(std::max(n_features, network.readout.n_outputs)) {
    for (const Affine& layer : network.layers) {
      forward.emplace_back(layer, false);
      backward.emplace_back(layer, true);
      widest = std::max(widest, layer.n_outputs);
      n_units += layer.n_outputs;
      n_hidden = layer.n_outputs;
    }
  }

  std::vector<PackedMatrix<V>> forward, backward;
  std::vector<Activation> activations;
  PackedMatrix<V> readout;
  std::vector<math::Scalar<V>> readout_rows;
  int n_features, widest, n_units = 0, n_hidden = 0;  // n_hidden is the last hidden layer's width
};

template <class V>
class NetworkRunner {
 public:
  // The first n_outputs outputs. They stay valid, with pull_back, until the next call.
  V* forward(const PackedNetwork<V>& network, const V* inputs, int n_outputs) {
    network_ = &network;
    const int room = PackedMatrix<V>::padded(network.widest);
    V *features = features_.reserve(room), *sums = sums_.reserve(room);
    V* slopes = slopes_.reserve(network.n_units);
    const V* previous = inputs;
    for (std::size_t layer = 0; layer < network.forward.size(); ++layer) {
      network.forward[layer].apply(previous, sums);
      for (int unit = 0; unit < network.forward[layer].n_outputs(); ++unit) {
        const math::Sloped<V> active = math::activate(network.activations[layer], sums[unit]);
        features[unit] = active.value;
        *slopes++ = active.slope;
      }
      previous = features;
    }
    if (n_outputs == 1) {  // As in dynamics, where a whole panel would be wasted.
      const auto* row = network.readout_rows.data();
      *outputs_.reserve(room) =
          dot(row, features, network.n_hidden) + row[network.n_features] +
          dot(row + network.n_hidden, inputs, network.n_features - network.n_hidden);
      return outputs_.data();
    }
    std::copy_n(inputs, network.n_features - network.n_hidden, features + network.n_hidden);
    network.readout.apply(features, outputs_.reserve(room), n_outputs);
    return outputs_.data();
  }

  // Sets `gradient` to that of sum_k seeds[k] outputs[first + k] with respect to the inputs.
  void pull_back(int first, int count, const V* seeds, V* gradient) {
    const PackedNetwork<V>& network = *network_;
    const int n_features = network.n_features, n_inputs = n_features - network.n_hidden;
    V *upstream = features_.data(), *downstream = sums_.data();
    for (int k = 0; k < count; ++k) {
      const auto* row = &network.readout_rows[std::size_t(first + k) * (n_features + 1)];
      const V seed = seeds[k];
      const auto spread = [&](const auto* weights, V* out, int size) {
        for (int i = 0; i < size; ++i)
          out[i] = k == 0 ? seed * weights[i] : out[i] + seed * weights[i];
      };
      spread(row, upstream, network.n_hidden);
      spread(row + network.n_hidden, gradient, n_inputs);
    }
    if (network.forward.empty()) return;
    const V* slopes = slopes_.data() + network.n_units;
    for (int layer = int(network.forward.size()) - 1; layer >= 0; --layer) {
      const int width = network.forward[layer].n_outputs();
      slopes -= width;
      for (int unit = 0; unit < width; ++unit) upstream[unit] *= slopes[unit];
      network.backward[layer].apply(upstream, downstream);
      std::swap(upstream, downstream);
    }
    for (int input = 0; input < n_inputs; ++input) gradient[input] += upstream[input];
  }

 private:
  static V dot(const math::Scalar<V>* weights, const V* values, int size) {
    V totals[4] = {};
    int k = 0;
    for (; k + 4 <= size; k += 4) {
      for (int part = 0; part < 4; ++part) totals[part] += values[k + part] * weights[k + part];
    }
    for (; k < size; ++k) totals[0] += values[k] * weights[k];
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
  }

  const PackedNetwork<V>* network_ = nullptr;
  Scratch<V> features_, sums_, slopes_, outputs_;
};

}  // namespace
}  // namespace uqpot::cpu
