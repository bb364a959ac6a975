// From a block's descriptors to its energies, spread records and derivatives.
#pragma once

#include "cpu/potential/network.hpp"
#include "math/heads.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Heads {
 public:
  explicit Heads(const Model& model) : model_(model), layout_(math::HeadsLayout::of(model)) {
    for (const ElementModel& element : model.elements) {
      networks_.emplace_back(element.networks.begin(), element.networks.end());
    }
  }

  // Returns the fit's energy, and sets `spread` and `seeds` if they are wanted: see math::Heads.
  V run(int element, int fit, const V* inputs, const Outputs& wanted, V fade) {
    struct {
      NetworkRunner<V>& runner;
      const std::vector<PackedNetwork<V>>& networks;
      const V* inputs;

      V* forward(int index, int n_outputs) {
        return runner.forward(networks[index], inputs, n_outputs);
      }
      void pull_back(int first, int count, const V* seeds, V* gradient) {
        runner.pull_back(first, count, seeds, gradient);
      }
    } runner{runner_, networks_[element], inputs};
    const int size = model_.descriptor.plans[element].size;
    const Channels channels = model_.spread.held(wanted);
    const std::size_t n_sets = 1 + channels.count;
    return math::Heads<V, V*>{layout_,
                              size,
                              wanted.spreads != nullptr,
                              wanted.forces || channels.count > 0,
                              channels,
                              fade,
                              spread.reserve(model_.spread.size()),
                              seeds.reserve(n_sets * size),
                              gradient_.reserve(size),
                              mixing_.reserve(layout_.mixing_size())}
        .run(runner, model_.first_networks[fit], model_.first_networks[fit + 1]);
  }

  Scratch<V> spread, seeds;

 private:
  const Model& model_;
  math::HeadsLayout layout_;
  std::vector<std::vector<PackedNetwork<V>>> networks_;
  NetworkRunner<V> runner_;
  Scratch<V> gradient_, mixing_;
};

}  // namespace
}  // namespace uqpot::cpu
