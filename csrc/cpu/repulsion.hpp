// Applies a model's short-range core to a block. Few pairs are close enough, so it is scalar code.
#pragma once

#include "cpu/block.hpp"
#include "math/repulsion.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Repulsion {
 public:
  using Real = math::Scalar<V>;

  Repulsion(const Model& model, const Block<V>& block) : model_(model), block_(block) {
    for (const CorePair& pair : model.core)
      reach_ = std::max(reach_, math::kCoreEnd * pair.closest);
  }

  // Comes first for each block.
  void find(const Sites& sites) {
    close_.clear();
    if (model_.core.empty()) return;
    const CorePair* row = &model_.core[block_.element * model_.elements.size()];
    for (int lane = 0; lane < kLanes<V>; ++lane) cores_[lane] = {};
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      const V r = block_.slots[slot].r;
      for (unsigned lanes = lanes_less(r, math::constant<V>(reach_)); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes), site = block_.site(slot, lane);
        if (site == block_.centres[lane]) continue;
        close_.push_back({slot, lane, row + sites.elements[site]});
        cores_[lane].include(*close_.back().pair, r[lane]);
      }
    }
  }

  // Scales the derivatives of the networks' energies.
  void fade(V* seeds) const {
    if (close_.empty()) return;
    V fades{};
    for (int lane = 0; lane < kLanes<V>; ++lane) fades[lane] = Real(cores_[lane].fade);
    for (int k = 0; k < block_.plan->size; ++k) seeds[k] *= fades;
  }

  // The atoms' energies, from the networks'. Comes before add_gradients.
  V energies(V networks) {
    for (int lane = 0; !close_.empty() && lane < kLanes<V>; ++lane) {
      cores_[lane].network = networks[lane];
      networks[lane] = Real(cores_[lane].energy());
    }
    return networks;
  }

  void add_gradients(Pull<V>* gradients) const {
    for (const auto& [slot, lane, pair] : close_) {
      const Slot<V>& u = block_.slots[slot];
      const Real slope = Real(cores_[lane].slope(*pair, u.r[lane]));
      gradients[slot].x[lane] += slope * u.x[lane];
      gradients[slot].y[lane] += slope * u.y[lane];
      gradients[slot].z[lane] += slope * u.z[lane];
    }
  }

 private:
  struct Close {
    int slot, lane;
    const CorePair* pair;
  };

  const Model& model_;
  const Block<V>& block_;
  double reach_ = 0;
  math::Core cores_[kLanes<V>];
  std::vector<Close> close_;
};

}  // namespace
}  // namespace uqpot::cpu
