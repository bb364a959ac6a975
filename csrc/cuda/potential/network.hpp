// One centre's networks, forwards and backwards, as math::Heads drives them.
#pragma once

#include "cuda/runtime.hpp"
#include "math/heads.hpp"

namespace uqpot::cuda {

// Weights with a row for each input. Rows are padded, so that one load takes four of them.
template <class Real>
struct Weights {
  static constexpr int kPanel = 16;  // results held in registers while the inputs pass
  const Real* rows;
  int pitch;

  // `weight(input, output)` gives each.
  template <class Weight>
  static Weights of(int n_in, int n_out, Weight weight, Uploader& uploader) {
    const int pitch = (n_out + kPanel - 1) / kPanel * kPanel;
    std::vector<double> rows(std::size_t(n_in) * pitch);
    for (int k = 0; k < n_in; ++k) {
      for (int i = 0; i < n_out; ++i) rows[std::size_t(k) * pitch + i] = weight(k, i);
    }
    return {uploader.as<Real>(rows), pitch};
  }

  constexpr Weights from(int input) const { return {rows + input * pitch, pitch}; }

  // Sets out[i] to start(i) plus the weighted sum of the inputs.
  template <class Start>
  UQPOT_MEMBER void multiply(Lane<Real> in, int n_in, Lane<Real> out, int n_out,
                             Start start) const {
    int first = 0;
    for (; n_out - first > 4; first += kPanel) panel<kPanel>(first, in, n_in, out, n_out, start);
    if (first < n_out) panel<4>(first, in, n_in, out, n_out, start);
  }

  template <int N, class Start>
  UQPOT_MEMBER void panel(int first, Lane<Real> in, int n_in, Lane<Real> out, int n_out,
                          Start start) const {
    Real totals[N] = {};
    for (int k = 0; k < n_in; ++k) {
      const Real input = in[k];
      const auto* fours = reinterpret_cast<const Packed<Real, 4>*>(rows + k * pitch + first);
      UQPOT_UNROLL
      for (int i = 0; i < N; i += 4) {
        const Packed<Real, 4> four = fours[i / 4];
        UQPOT_UNROLL
        for (int j = 0; j < 4; ++j) totals[i + j] += four[j] * input;
      }
    }
    UQPOT_UNROLL
    for (int i = 0; i < N; ++i) {
      if (first + i < n_out) out[first + i] = start(first + i) + totals[i];
    }
  }
};

// The part of an Affine that reads `n_inputs` of its inputs from `first`.
template <class Real>
struct Layer {
  int n_inputs, n_outputs;
  Weights<Real> forward, backward;
  const Real* bias;

  static Layer of(const Affine& map, int first, int n_inputs, Uploader& uploader) {
    std::vector<double> bias;
    for (int i = 0; i < map.n_outputs; ++i) bias.push_back(map.row(i)[map.n_inputs]);
    const auto weight = [&](int k, int i) { return map.row(i)[first + k]; };
    const auto transposed = [&](int i, int k) { return weight(k, i); };
    return {n_inputs, map.n_outputs, Weights<Real>::of(n_inputs, map.n_outputs, weight, uploader),
            Weights<Real>::of(map.n_outputs, n_inputs, transposed, uploader),
            uploader.as<Real>(bias)};
  }

  UQPOT_MEMBER void apply(Lane<Real> in, Lane<Real> out, int n_out) const {
    forward.multiply(in, n_inputs, out, n_out, [&](int i) { return bias[i]; });
  }
};

template <class Real>
struct DeviceLandmarks {
  Layer<Real> axes;
  Weights<Real> points;  // a row for each, padded with zeros
  int size;

  static DeviceLandmarks of(const Landmarks& own, Uploader& uploader) {
    const auto coordinate = [&](int landmark, int axis) { return own.point(landmark)[axis]; };
    return {Layer<Real>::of(own.axes, 0, own.axes.n_inputs, uploader),
            Weights<Real>::of(own.size(), own.axes.n_outputs, coordinate, uploader), own.size()};
  }

  // The place stays in registers while the landmarks pass. A NaN in it comes out as one.
  UQPOT_MEMBER Real remoteness(Lane<Real> inputs, Lane<Real> scratch) const {
    const int n_axes = axes.n_outputs;
    axes.apply(inputs, scratch, n_axes);
    Real place[Landmarks::kMostAxes], least = 0;
    UQPOT_UNROLL
    for (int i = 0; i < Landmarks::kMostAxes; ++i) place[i] = i < n_axes ? scratch[i] : 0;
    for (int landmark = 0; landmark < size; ++landmark) {
      const auto* fours = reinterpret_cast<const Packed<Real, 4>*>(points.from(landmark).rows);
      Real square = 0;
      UQPOT_UNROLL
      for (int i = 0; i < Landmarks::kMostAxes; i += 4) {
        if (i >= n_axes) continue;
        const Packed<Real, 4> four = fours[i / 4];
        UQPOT_UNROLL
        for (int j = 0; j < 4; ++j) square += (place[i + j] - four[j]) * (place[i + j] - four[j]);
      }
      least = landmark == 0 ? square : math::smaller(least, square);
    }
    return math::sqrt(least);
  }
};

template <class Real>
struct ElementNetworks {
  struct Network {
    Span<Layer<Real>> layers;
    const Activation* activations;
    Layer<Real> of_hidden, of_input;  // the readout
  };
  double reference_energy;
  const Real* shift;
  int size;
  Span<Network> networks;
  Layer<Real> novelty;
  DeviceLandmarks<Real> landmarks;

  static ElementNetworks of(const ElementModel& element, Uploader& uploader) {
    const auto whole = [&](const Affine& map) {
      return Layer<Real>::of(map, 0, map.n_inputs, uploader);
    };
    const auto networks = uploader(element.networks, [&](const uqpot::Network& own) {
      const int n_hidden = own.layers.empty() ? 0 : own.layers.back().n_outputs;
      return Network{
          uploader(own.layers, whole), uploader(own.activations).items,
          Layer<Real>::of(own.readout, 0, n_hidden, uploader),
          Layer<Real>::of(own.readout, n_hidden, own.readout.n_inputs - n_hidden, uploader)};
    });
    return {element.reference_energy,  uploader.as<Real>(element.shift),
            int(element.shift.size()), networks,
            whole(element.novelty),    DeviceLandmarks<Real>::of(element.landmarks, uploader)};
  }
};

template <class Real>
struct NetworkRunner {
  using Array = Lane<Real>;
  const ElementNetworks<Real>* element;
  Array inputs, first, second, outputs, slopes;
  const typename ElementNetworks<Real>::Network* network = nullptr;
  int n_units = 0;

  UQPOT_MEMBER Array forward(int index, int n_outputs) {
    network = &element->networks[index];
    Array previous = inputs;
    n_units = 0;
    for (int layer = 0; layer < network->layers.size; ++layer) {
      const Layer<Real>& map = network->layers[layer];
      const Array next = layer % 2 ? second : first;
      map.apply(previous, next, map.n_outputs);
      for (int unit = 0; unit < map.n_outputs; ++unit) {
        const math::Sloped<Real> active = math::activate(network->activations[layer], next[unit]);
        next[unit] = active.value;
        slopes[n_units++] = active.slope;
      }
      previous = next;
    }
    network->of_hidden.apply(previous, outputs, n_outputs);
    network->of_input.forward.multiply(inputs, network->of_input.n_inputs, outputs, n_outputs,
                                       [&](int i) { return outputs[i]; });
    return outputs;
  }

  // Sets `gradient` to that of sum_k seeds[k] outputs[row + k] with respect to the inputs.
  UQPOT_MEMBER void pull_back(int row, int count, Array seeds, Array gradient) const {
    const Layer<Real>&of_hidden = network->of_hidden, &of_input = network->of_input;
    const auto zero = [](int) { return Real(0); };
    Array upstream = first, downstream = second;
    of_hidden.backward.from(row).multiply(seeds, count, upstream, of_hidden.n_inputs, zero);
    of_input.backward.from(row).multiply(seeds, count, gradient, of_input.n_inputs, zero);
    for (int layer = network->layers.size - 1, end = n_units; layer >= 0; --layer) {
      const Layer<Real>& map = network->layers[layer];
      end -= map.n_outputs;
      for (int unit = 0; unit < map.n_outputs; ++unit) upstream[unit] *= slopes[end + unit];
      map.backward.multiply(upstream, map.n_outputs, layer > 0 ? downstream : gradient,
                            map.n_inputs, [&](int k) { return layer > 0 ? Real(0) : gradient[k]; });
      const Array used = upstream;
      upstream = downstream, downstream = used;
    }
  }
};

}  // namespace uqpot::cuda
