// One centre's networks, forwards and backwards, as math::Heads drives them.
#pragma once

#include "cuda/environment.hpp"

namespace uqpot::cuda {

template <class Real>
struct NetworkRunner {
  using T = Tables<Real>;
  using Array = Strided<Real>;
  static constexpr int kPanel = 8;  // results held in registers while the inputs pass

  // `widest` covers every layer, the input and the readout; `n_units` counts all hidden units.
  UQPOT_MEMBER NetworkRunner(int widest, int n_units, Dealer<Real>& reals)
      : first(reals.take(widest)),
        second(reals.take(widest)),
        outputs(reals.take(widest)),
        slopes(reals.take(n_units)) {}

  // out[i] += sum_k weights[i * across + k * along] in[k]
  UQPOT_MEMBER static void multiply(const Real* weights, int across, int along, Array in, int n_in,
                                    Array out, int n_out) {
    for (int start = 0; start < n_out; start += kPanel) {
      Real totals[kPanel] = {};
      for (int k = 0; k < n_in; ++k) {
        const Real input = in[k];
        UQPOT_UNROLL
        for (int i = 0; i < kPanel; ++i) {
          totals[i] += weights[math::smaller(start + i, n_out - 1) * across + k * along] * input;
        }
      }
      UQPOT_UNROLL
      for (int i = 0; i < kPanel; ++i) {
        if (start + i < n_out) out[start + i] += totals[i];
      }
    }
  }

  // The first n_out outputs of a map that reads `head`, of n_head numbers, and then `tail`.
  UQPOT_MEMBER static void apply(const typename T::Matrix& map, Array head, int n_head, Array tail,
                                 Array out, int n_out) {
    const int pitch = map.n_inputs + 1;
    for (int i = 0; i < n_out; ++i) out[i] = map.rows[i * pitch + map.n_inputs];
    if (n_head > 0) multiply(map.rows, pitch, 1, head, n_head, out, n_out);
    if (n_head < map.n_inputs)
      multiply(map.rows + n_head, pitch, 1, tail, map.n_inputs - n_head, out, n_out);
  }

  UQPOT_MEMBER Array forward(int index, int n_outputs) {
    network = &element->networks[index];
    Array previous = inputs;
    n_units = n_hidden = 0;
    for (int layer = 0; layer < network->layers.size; ++layer) {
      const typename T::Matrix& map = network->layers[layer];
      const Array next = layer % 2 ? second : first;
      apply(map, previous, 0, previous, next, n_hidden = map.n_outputs);
      for (int unit = 0; unit < n_hidden; ++unit) {
        const math::Sloped<Real> active = math::activate(network->activations[layer], next[unit]);
        next[unit] = active.value;
        slopes[n_units++] = active.slope;
      }
      previous = next;
    }
    apply(network->readout, previous, n_hidden, inputs, outputs, n_outputs);
    return outputs;
  }

  // Sets `gradient` to that of sum_k seeds[k] outputs[row + k] with respect to the inputs.
  UQPOT_MEMBER void pull_back(int row, int count, Array seeds, Array gradient) const {
    const int pitch = network->readout.n_inputs + 1, size = pitch - 1 - n_hidden;
    const Real* rows = network->readout.rows + row * pitch;
    Array upstream = first, downstream = second;
    for (int k = 0; k < n_hidden; ++k) upstream[k] = 0;
    for (int k = 0; k < size; ++k) gradient[k] = 0;
    multiply(rows, 1, pitch, seeds, count, upstream, n_hidden);
    multiply(rows + n_hidden, 1, pitch, seeds, count, gradient, size);
    for (int layer = network->layers.size - 1, end = n_units; layer >= 0; --layer) {
      const typename T::Matrix& map = network->layers[layer];
      end -= map.n_outputs;
      for (int unit = 0; unit < map.n_outputs; ++unit) upstream[unit] *= slopes[end + unit];
      for (int k = 0; layer > 0 && k < map.n_inputs; ++k) downstream[k] = 0;
      multiply(map.rows, 1, map.n_inputs + 1, upstream, map.n_outputs,
               layer > 0 ? downstream : gradient, map.n_inputs);
      const Array used = upstream;
      upstream = downstream, downstream = used;
    }
  }

  UQPOT_MEMBER Real novelty() const {
    apply(element->novelty, inputs, 0, inputs, first, element->novelty.n_outputs);
    Real square = 0;
    for (int k = 0; k < element->novelty.n_outputs; ++k) square += first[k] * first[k];
    return math::sqrt(square);
  }

  Array first, second, outputs, slopes, inputs{};
  const typename T::Element* element = nullptr;
  const typename T::Network* network = nullptr;
  int n_units = 0, n_hidden = 0;
};

}  // namespace uqpot::cuda
