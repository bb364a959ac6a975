// Applies a model's added terms to a block. Few pairs are close enough, so it is scalar code.
#pragma once

#include "cpu/block.hpp"
#include "math/terms.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Terms {
 public:
  using Real = math::Scalar<V>;

  Terms(const Model& model, const Block<V>& block) : model_(model), block_(block) {
    for (const Term& term : model.terms) {
      tables_.push_back(
          {term.kind, term.n_parameters, term.reaches.data(), term.parameters.data()});
      for (double reach : term.reaches) reach_ = std::max(reach_, reach);
    }
  }

  // Comes first for each block.
  void find(const Sites& sites) {
    close_.clear();
    if (tables_.empty()) return;
    const int first_pair = block_.element * int(model_.elements.size());
    for (int lane = 0; lane < kLanes<V>; ++lane) atoms_[lane] = {};
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      const V r = block_.slots[slot].r;
      for (unsigned lanes = lanes_less(r, math::constant<V>(reach_)); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes), site = block_.site(slot, lane);
        if (site == block_.centres[lane]) continue;
        for (const math::TermTable& table : tables_) {
          close_.push_back({slot, lane, table.of(first_pair + sites.elements[site])});
          atoms_[lane].include(close_.back().term, r[lane]);
        }
      }
    }
  }

  // The factors on the networks' energies.
  V fades() const {
    V fades = math::constant<V>(1);
    for (int lane = 0; !close_.empty() && lane < kLanes<V>; ++lane) {
      fades[lane] = Real(atoms_[lane].fade);
    }
    return fades;
  }

  // The atoms' energies, from the networks'. Comes before add_gradients.
  V energies(V networks) {
    for (int lane = 0; !close_.empty() && lane < kLanes<V>; ++lane) {
      atoms_[lane].network = networks[lane];
      networks[lane] = Real(atoms_[lane].energy());
    }
    return networks;
  }

  void add_gradients(Pull<V>* gradients) const {
    for (const auto& [slot, lane, term] : close_) {
      const Slot<V>& u = block_.slots[slot];
      const Real slope = Real(atoms_[lane].slope(term, u.r[lane]));
      gradients[slot].x[lane] += slope * u.x[lane];
      gradients[slot].y[lane] += slope * u.y[lane];
      gradients[slot].z[lane] += slope * u.z[lane];
    }
  }

 private:
  struct Close {
    int slot, lane;
    math::PairTerm term;
  };

  const Model& model_;
  const Block<V>& block_;
  std::vector<math::TermTable> tables_;
  double reach_ = 0;
  math::AtomTerms atoms_[kLanes<V>];
  std::vector<Close> close_;
};

}  // namespace
}  // namespace uqpot::cpu
