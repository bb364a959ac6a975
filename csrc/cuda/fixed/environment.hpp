// One centre and its neighbours, as the kernels of fixed functions see them.
#pragma once

#include "cuda/fixed/tables.hpp"
#include "cuda/slots.hpp"

namespace uqpot::cuda {

template <class Real>
struct Environment {
  const typename Tables<Real>::Plan* plan;
  int n_slots, first_kind;
  const int* channel_of_element;
  Lane<Polar<Real>> slots;
  Lane<Polar<Real>> pulls;  // or the slots' changes
  Lane<Link> links;
  Lane<math::Sloped<Real>> tapers;

  UQPOT_MEMBER int element(int slot) const { return links[slot].kind - first_kind; }
  UQPOT_MEMBER int channel(int slot) const { return channel_of_element[element(slot)]; }
  UQPOT_MEMBER math::Sloped<Real>& taper(int cutoff, int slot) const {
    return tapers[cutoff * n_slots + slot];
  }

  UQPOT_MEMBER void add_pull(int slot, Vector<Real> turn, Real stretch) const {
    const Polar<Real> old = pulls[slot];
    pulls[slot] = {old.unit + turn, old.r + stretch};
  }

  UQPOT_MEMBER void set_tapers() const {
    for (int cutoff = 0; cutoff < plan->cutoffs.size; ++cutoff) {
      for (int slot = 0; slot < n_slots; ++slot) {
        taper(cutoff, slot) = math::cutoff_function(plan->cutoffs[cutoff], slots[slot].r);
      }
    }
  }
};

}  // namespace uqpot::cuda
