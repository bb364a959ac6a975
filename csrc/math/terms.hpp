// The formulas of the terms in core/model/terms.hpp, and how they combine with an atom's networks.
#pragma once

#include "core/model/terms.hpp"
#include "math/repulsion.hpp"

namespace uqpot::math {

// A term for one pair of elements.
struct PairTerm {
  TermKind kind;
  double reach;
  const double* parameters;
};

// A Term's arrays, in the memory of the host or of a device.
struct TermTable {
  TermKind kind;
  int n_parameters;
  const double *reaches, *parameters;

  UQPOT_MEMBER PairTerm of(int pair) const {
    return {kind, reaches[pair], parameters + pair * n_parameters};
  }
};

// A pair's share of its centre's energy, and its factor on the centre's networks.
struct PairEffect {
  Sloped<double> energy{0, 0}, fade{1, 0};
};

UQPOT_INLINE PairEffect effect_of(const PairTerm& term, double r) {
  if (r >= term.reach) return {};
  switch (term.kind) {
    case TermKind::kCore: {
      const CorePair pair{term.parameters[0], term.parameters[1], term.parameters[2]};
      return {repulsion(pair, r), core_step(pair, kFadeEnd, r)};
    }
  }
  return {};
}

// An atom's energy is fade * network + added: a product and a sum over its neighbours' terms.
struct AtomTerms {
  double network = 0, fade = 1, added = 0;
  bool any = false;  // whether a term reaches

  UQPOT_MEMBER void include(const PairTerm& term, double r) {
    const PairEffect own = effect_of(term, r);
    fade *= own.fade.value;
    added += own.energy.value;
    any |= r < term.reach;
  }

  UQPOT_MEMBER double energy() const { return fade * network + added; }

  // Once all are included: one term's derivative along its distance, with the network fixed.
  UQPOT_MEMBER double slope(const PairTerm& term, double r) const {
    const PairEffect own = effect_of(term, r);
    return own.energy.slope + (fade > 0 ? network * fade * own.fade.slope / own.fade.value : 0);
  }
};

}  // namespace uqpot::math
