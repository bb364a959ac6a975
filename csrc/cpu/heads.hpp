// From a block's descriptors to its energies, spread records and derivatives, over all networks.
#pragma once

#include "cpu/network.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Heads {
 public:
  using Real = math::Scalar<V>;

  explicit Heads(const Model& model) : model_(model) {
    for (const ElementModel& element : model.elements) {
      networks_.emplace_back(element.networks.begin(), element.networks.end());
      novelty_.emplace_back(element.novelty, false);
    }
  }

  // Sets `energy`; with_spread sets `spread` too. With with_seeds, `seeds` holds the derivatives
  // with respect to the inputs: of the energy and then, with_spread, of each channel.
  void run(int element, const V* inputs, bool with_spread, bool with_seeds) {
    const ReadoutLayout& readout = model_.readout;
    size_ = model_.descriptor.plans[element].size;
    with_seeds_ = with_seeds;
    energy = V{};
    spread.zeroed(model_.spread.size());
    seeds.reserve(std::size_t(1 + (with_spread ? model_.spread.channels() : 0)) * size_);
    std::fill_n(seeds.data(), size_, V{});
    V* gradient = gradient_.reserve(size_);

    const int n_networks = int(model_.network_weights.size());
    for (int index = 0; index < n_networks; ++index) {
      const Real weight = Real(model_.network_weights[index]);
      if (weight == 0 && !with_spread) continue;
      const int n_outputs = with_spread ? readout.size() : readout.first_variance();
      const V* outputs = runner_.forward(networks_[element][index], inputs, n_outputs);
      const V mean = mix(outputs);
      energy += mean * weight;
      if (with_seeds) {
        runner_.pull_back(0, readout.first_variance(), mixing_.data(), gradient);
        for (int input = 0; input < size_; ++input) seeds[input] += gradient[input] * weight;
      }
      if (with_spread) add_spread(index, outputs, mean);
    }
    if (with_spread && n_networks > 1) {
      centre(&spread[SpreadLayout::kChannels], 1);
      if (with_seeds) centre(channel_seeds(0), size_);
    }
  }

  V novelty(int element, const V* inputs) {
    const PackedMatrix<V>& matrix = novelty_[element];
    V* whitened = whitened_.reserve(PackedMatrix<V>::padded(matrix.n_outputs()));
    matrix.apply(inputs, whitened);
    V square{};
    for (int k = 0; k < matrix.n_outputs(); ++k) square += whitened[k] * whitened[k];
    return math::sqrt(square);
  }

  V energy;
  Scratch<V> spread, seeds;

 private:
  V* channel_seeds(int channel) const { return &seeds[std::size_t(1 + channel) * size_]; }

  // The mixture's mean. mixing_ gets its derivatives with respect to the components' energies,
  // which are their weights, and then to their logits.
  V mix(const V* outputs) {
    const int n = model_.readout.components;
    V* weights = mixing_.reserve(2 * n);
    if (n == 1) {
      weights[0] = math::constant<V>(1);
      return outputs[0];
    }
    const V* logits = outputs + model_.readout.first_logit();
    V top = logits[0], total{}, mean{};
    for (int c = 1; c < n; ++c) top = math::larger(top, logits[c]);
    for (int c = 0; c < n; ++c) total += weights[c] = math::exp(logits[c] - top);
    for (int c = 0; c < n; ++c) mean += (weights[c] /= total) * outputs[c];
    for (int c = 0; c < n; ++c) weights[n + c] = weights[c] * (outputs[c] - mean);
    return mean;
  }

  void add_spread(int network, const V* outputs, V mean) {
    const ReadoutLayout& readout = model_.readout;
    const int n_networks = int(model_.network_weights.size());
    const auto open_channel = [&](int channel, int output, V record) {
      const V one = math::constant<V>(1);
      spread[SpreadLayout::kChannels + channel] = record;
      if (with_seeds_) runner_.pull_back(output, 1, &one, channel_seeds(channel));
    };
    if (n_networks > 1) {
      spread[SpreadLayout::kChannels + network] = mean;
      if (with_seeds_) std::copy_n(gradient_.data(), size_, channel_seeds(network));
    }
    const int first_offset = model_.spread.members - (n_networks - network) * readout.offsets;
    for (int k = 0; k < readout.offsets; ++k) {
      const int output = readout.first_offset() + k;
      open_channel(first_offset + k, output, outputs[output]);
    }
    for (int c = 0; c < readout.components; ++c) {
      const V weight = mixing_[c] / Real(n_networks), departure = outputs[c] - mean;
      if (readout.components > 1) {
        open_channel(model_.spread.members + network * readout.components + c, c, mixing_[c]);
      }
      spread[SpreadLayout::kEnergyVariance] += weight * departure * departure;
      for (int k = 0; readout.has_variance && k < 4; ++k) {
        spread[k] += weight * Real(model_.variance_units[k > 0]) *
                     math::bounded_variance(outputs[readout.first_variance() + 4 * c + k]);
      }
    }
  }

  // Turns one row per network into departures whose squares add up to the rows' variance.
  void centre(V* rows, int width) const {
    const int n = int(model_.network_weights.size());
    const Real scale = Real(1 / std::sqrt(double(n)));
    for (int column = 0; column < width; ++column) {
      V mean{};
      for (int row = 0; row < n; ++row) mean += rows[row * width + column];
      mean /= Real(n);
      for (int row = 0; row < n; ++row) {
        rows[row * width + column] = (rows[row * width + column] - mean) * scale;
      }
    }
  }

  const Model& model_;
  std::vector<std::vector<PackedNetwork<V>>> networks_;
  std::vector<PackedMatrix<V>> novelty_;
  NetworkRunner<V> runner_;
  int size_ = 0;
  bool with_seeds_ = false;
  Scratch<V> gradient_, mixing_, whitened_;
};

}  // namespace
}  // namespace uqpot::cpu
