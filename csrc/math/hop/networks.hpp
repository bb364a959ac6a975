// A second hop's two networks: the gates on an atom's message, and the energy of what it receives.
#pragma once

#include "core/hop/weights.hpp"
#include "math/activation.hpp"

namespace uqpot::math {

// `work` is a pointer to T, or acts like one. A Bias gives bias(rows, n_units, unit): that entry
// of the row of the atom's element.
template <class T, class Array, class Bias>
struct HopNetworks : HopWork {
  using Real = Scalar<T>;
  static constexpr Activation kGating = Activation::kTanh;  // It bounds the gates.

  const HopWeights<Real>& weights;
  Array work;
  Bias bias;

  // From the atom's own moments to its message.
  UQPOT_MEMBER void send() const {
    set_gates();
    for (int k = 0; k < kHopRow; ++k) {
      work[kMessage + k] = k < kHopChannels ? work[kGate + k] : gate_of(k) * work[kMoment + k];
    }
  }

  // From both rows of moments to the energy, and to `weight` times its derivatives in them.
  UQPOT_MEMBER T receive(T weight) const {
    forward<2 * kHopChannels, kHopUnits>(kHopScaling, kHopLayer, Activation::kSwish, kInput);
    T energy{};
    for (int unit = 0; unit < kHopUnits; ++unit) {
      energy += work[kUnit + unit] * weights.arrays[kHopReadout][unit];
      work[kError + unit] *= weight * weights.arrays[kHopReadout][unit];
    }
    for (int k = 0; k < 2 * kHopRow; ++k) work[kSeed + k] = T{};
    backward<2 * kHopChannels, kHopUnits>(kHopScaling, kHopLayer, kError);
    return energy;
  }

  // Adds to the seeds of the own moments, from those of the message, which lie in its place.
  UQPOT_MEMBER void pull() const {
    set_gates();
    const Real *readout = weights.arrays[kGateReadout], *factors = weights.arrays[kGateFactors];
    for (int c = 0; c < kHopChannels; ++c) {
      T total{};
      for (int k = kHopChannels + c; k < kHopRow; k += kHopChannels) {
        total += work[kMessage + k] * work[kMoment + k];
        work[kSeed + k] += work[kMessage + k] * gate_of(k);
      }
      work[kGateSeed + c] = work[kMessage + c] * factors[c];
      work[kGateSeed + kHopChannels + c] = total * factors[kHopChannels + c];
    }
    for (int unit = 0; unit < kGateUnits; ++unit) {
      T total{};
      for (int k = 0; k < kGates; ++k) total += work[kGateSeed + k] * readout[unit * kGates + k];
      work[kGateError + unit] *= total;
    }
    backward<kHopChannels, kGateUnits>(kGateScaling, kGateLayer, kGateError);
  }

 private:
  static constexpr int kPanel = 8;  // sums that stay in registers while the inputs pass

  // Of a channel's number, or with `part` from 1 to 3 of its vector.
  static constexpr int at(int channel, int part) {
    return channel / kHopChannels * kHopRow + part * kHopChannels + channel % kHopChannels;
  }

  UQPOT_MEMBER T gate_of(int entry) const {
    return work[kGate + kHopChannels + entry % kHopChannels];
  }

  UQPOT_MEMBER void set_gates() const {
    forward<kHopChannels, kGateUnits>(kGateScaling, kGateLayer, kGating, kGateInput);
    const Real* readout = weights.arrays[kGateReadout];
    multiply(kGateUnit, kGateUnits, readout, kGates, [&](int k, T sum) UQPOT_LAMBDA {
      work[kGate + k] = (sum + readout[kGateUnits * kGates + k]) * weights.arrays[kGateFactors][k];
    });
  }

  // Calls finish(output, its sum).
  template <class Finish>
  UQPOT_MEMBER void multiply(int inputs, int n_inputs, const Real* matrix, int n_outputs,
                             Finish finish) const {
    for (int first = 0; first < n_outputs; first += kPanel) {
      T sums[kPanel] = {};
      for (int k = 0; k < n_inputs; ++k) {
        const T input = work[inputs + k];
        UQPOT_UNROLL
        for (int i = 0; i < kPanel; ++i) sums[i] += input * matrix[k * n_outputs + first + i];
      }
      UQPOT_UNROLL
      for (int i = 0; i < kPanel; ++i) finish(first + i, sums[i]);
    }
  }

  // The inputs are each channel's number, and for each two channels the products of their numbers
  // and of their vectors. The units follow them in `work`, and then the units' slopes.
  template <int Channels, int Units>
  UQPOT_MEMBER void forward(HopArray scaling, HopArray layer, Activation activation,
                            int inputs) const {
    constexpr int size = count_invariants(Channels);
    const Real *shifts = weights.arrays[scaling], *matrix = weights.arrays[layer];
    const Array moments = work + kMoment, units = work + (inputs + size);
    const auto put = [&](int k, T value) UQPOT_LAMBDA {
      work[inputs + k] = (value - shifts[k]) * shifts[size + k];
    };
    for (int a = 0, k = Channels; a < Channels; ++a) {
      const T own[] = {moments[at(a, 0)], moments[at(a, 1)], moments[at(a, 2)], moments[at(a, 3)]};
      put(a, own[0]);
      for (int b = a; b < Channels; ++b, k += 2) {
        put(k, own[0] * moments[at(b, 0)]);
        put(k + 1,
            own[1] * moments[at(b, 1)] + own[2] * moments[at(b, 2)] + own[3] * moments[at(b, 3)]);
      }
    }
    multiply(inputs, size, matrix, Units, [&](int unit, T sum) UQPOT_LAMBDA { units[unit] = sum; });
    for (int unit = 0; unit < Units; ++unit) {
      const Sloped<T> active =
          activate(activation, T(units[unit] + bias(matrix + size * Units, Units, unit)));
      units[unit] = active.value, units[Units + unit] = active.slope;
    }
  }

  // Adds to the moments' seeds.
  template <int Channels, int Units>
  UQPOT_MEMBER void backward(HopArray scaling, HopArray layer, int errors) const {
    constexpr int size = count_invariants(Channels);
    static_assert(size % kPanel == 0);
    const Real *factors = weights.arrays[scaling] + size, *matrix = weights.arrays[layer];
    const Array moments = work + kMoment, seeds = work + kSeed, given = work + kInputSeed;
    for (int first = 0; first < size; first += kPanel) {
      T sums[kPanel] = {};
      for (int unit = 0; unit < Units; ++unit) {
        const T error = work[errors + unit];
        UQPOT_UNROLL
        for (int i = 0; i < kPanel; ++i) sums[i] += error * matrix[(first + i) * Units + unit];
      }
      UQPOT_UNROLL
      for (int i = 0; i < kPanel; ++i) given[first + i] = sums[i] * factors[first + i];
    }
    for (int a = 0; a < Channels; ++a) {
      T totals[4] = {given[a]};
      for (int b = 0, pair = a; b < Channels; pair += b < a ? Channels - 1 - b : 1, ++b) {
        const Real copies = a == b ? 2 : 1;
        const T own[] = {given[Channels + 2 * pair] * copies,
                         given[Channels + 2 * pair + 1] * copies};
        UQPOT_UNROLL
        for (int part = 0; part < 4; ++part) totals[part] += own[part > 0] * moments[at(b, part)];
      }
      UQPOT_UNROLL
      for (int part = 0; part < 4; ++part) seeds[at(a, part)] += totals[part];
    }
  }
};

}  // namespace uqpot::math
