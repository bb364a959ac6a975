// From networks' outputs to an atom's energy, spread record and derivatives, for every method.
#pragma once

#include "core/model/model.hpp"
#include "math/activation.hpp"

namespace uqpot::math {

struct HeadsLayout {
  ReadoutLayout readout;
  SpreadLayout spread;
  int n_networks;
  const double* network_weights;
  double variance_units[2];

  static HeadsLayout of(const Model& model) {
    return {model.readout,
            model.spread,
            int(model.network_weights.size()),
            model.network_weights.data(),
            {model.variance_units[0], model.variance_units[1]}};
  }
  constexpr int mixing_size() const { return 2 * readout.components + 1; }

  // The network that a channel belongs to.
  constexpr int network_of(int channel) const {
    const int first_offset = spread.members - n_networks * readout.offsets;
    if (channel < first_offset) return channel;
    if (channel < spread.members) return (channel - first_offset) / readout.offsets;
    return (channel - spread.members) / readout.components;
  }

  constexpr bool moves_atoms(int first, int end) const {
    while (first < end && network_weights[first] == 0) ++first;
    return first < end;
  }

  // Whether `outputs` needs the fit that has those networks. Distances read the first fit.
  UQPOT_MEMBER bool is_needed(int first, int end, const Outputs& outputs) const {
    return outputs.spreads || (first == 0 && (outputs.novelty || outputs.remoteness)) ||
           moves_atoms(first, end);
  }
};

// Array is a pointer to T, or acts like one. A Runner has forward(network, n_outputs), which
// returns the outputs, and pull_back(first, count, seeds, gradient), as the CPU's NetworkRunner
// does.
template <class T, class Array>
struct Heads {
  using S = Scalar<T>;

  const HeadsLayout& layout;
  int size;  // of the input
  bool with_spread, with_seeds;
  Channels channels;  // those that get seeds
  T fade;             // the terms' factor on the networks' energy
  Array spread;       // the spread record
  Array seeds;  // derivatives with respect to the input: of the energy, then of those channels
  Array gradient, mixing;  // scratch

  // Runs the networks of one fit, and returns their share of the energy. The fits come in order.
  // Each network's channel holds its own energy, which the engine turns into a departure.
  template <class Runner>
  UQPOT_MEMBER T run(Runner& runner, int first, int end) {
    const ReadoutLayout& readout = layout.readout;
    for (int k = 0; with_spread && first == 0 && k < layout.spread.size(); ++k) spread[k] = T{};
    for (int k = 0; with_seeds && k < size; ++k) seeds[k] = T{};
    T energy{};
    for (int index = first; index < end; ++index) {
      const S weight = S(layout.network_weights[index]);
      if (weight == 0 && !with_spread) continue;
      const Array outputs =
          runner.forward(index, with_spread ? readout.size() : readout.first_variance());
      const T mean = mix(outputs);
      energy += mean * weight;
      if (with_seeds) {
        runner.pull_back(0, readout.first_variance(), mixing, gradient);
        const T share = fade * weight;
        for (int k = 0; k < size; ++k) seeds[k] += gradient[k] * share;
      }
      if (with_spread) add_spread(runner, index, outputs, mean);
    }
    return energy;
  }

  // The mixture's mean. `mixing` gets its derivatives with respect to the components' energies,
  // which are their weights, and then to their logits.
  UQPOT_MEMBER T mix(Array outputs) {
    const int n = layout.readout.components;
    if (n == 1) {
      mixing[0] = constant<T>(1);
      return outputs[0];
    }
    const Array logits = outputs + layout.readout.first_logit();
    T top = logits[0], total{}, mean{};
    for (int c = 1; c < n; ++c) top = larger<T>(top, logits[c]);
    for (int c = 0; c < n; ++c) total += mixing[c] = exp(T(logits[c] - top));
    for (int c = 0; c < n; ++c) mean += (mixing[c] /= total) * outputs[c];
    for (int c = 0; c < n; ++c) mixing[n + c] = mixing[c] * (outputs[c] - mean);
    return mean;
  }

  UQPOT_MEMBER Array seeds_of(int channel) const {
    return seeds + (1 + channel - channels.first) * size;
  }

  template <class Runner>
  UQPOT_MEMBER void add_spread(Runner& runner, int network, Array outputs, T mean) {
    const ReadoutLayout& readout = layout.readout;
    const Array records = spread + SpreadLayout::kChannels, one = mixing + 2 * readout.components;
    one[0] = constant<T>(1);
    if (layout.n_networks > 1) {
      records[network] = mean;
      for (int k = 0; channels.has(network) && k < size; ++k) seeds_of(network)[k] = gradient[k];
    }
    const int n_components = readout.components > 1 ? readout.components : 0;
    const int first_offset =
        layout.spread.members - (layout.n_networks - network) * readout.offsets;
    for (int k = 0; k < readout.offsets + n_components; ++k) {
      const int c = k - readout.offsets;
      const int output = c < 0 ? readout.first_offset() + k : c;
      const int channel =
          c < 0 ? first_offset + k : layout.spread.members + network * n_components + c;
      records[channel] = c < 0 ? outputs[output] : mixing[c];
      if (channels.has(channel)) runner.pull_back(output, 1, one, seeds_of(channel));
    }
    for (int c = 0; c < readout.components; ++c) {
      const T weight = mixing[c] / S(layout.n_networks), departure = outputs[c] - mean;
      spread[SpreadLayout::kEnergyVariance] += weight * departure * departure;
      for (int k = 0; readout.has_variance && k < 4; ++k) {
        spread[k] += weight * S(layout.variance_units[k > 0]) *
                     bounded_variance<T>(outputs[readout.first_variance() + 4 * c + k]);
      }
    }
  }
};

}  // namespace uqpot::math
