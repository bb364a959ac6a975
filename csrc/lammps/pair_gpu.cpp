// pair_style uqpot device cuda
#include "atom.h"
#include "force.h"
#include "modify.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

// The GPU pairs every atom with every other, so the host makes the list wherever some may have to
// be left out. Fixes ask for exclusions only after the pair style has had its say.
bool PairUqpot::gpu_can_search() const {
  return on_gpu_ && force->pair == this &&
         neighbor->nex_type + neighbor->nex_group + neighbor->nex_mol + neighbor->includegroup ==
             0 &&
         !has_fix_that_excludes() &&
         (atom->molecular == Atom::ATOMIC || modify->get_fix_by_style("^sgcmc").empty());
}

PairUqpot::Found PairUqpot::evaluate_on_gpu(bool with_forces, Signals signals) {
  using namespace uqpot;
  if (!uses_list_ && neighbor->exclude) {
    throw DeviceError("a fix has excluded pairs from the GPU's neighbour list. Use device cpu");
  }
  const int first_site = 0;
  const uqpot::Lattice open;
  const Sites listed = uses_list_ ? sites(list) : Sites{};
  const Structures structures{int(elements_.size()),
                              n_owned_,
                              elements_.data(),
                              1,
                              &first_site,
                              &open,
                              neighbor->skin,
                              list_stamp_,
                              uses_list_ ? &listed : nullptr};
  Request request{{}, engine_->double_precision()};
  request.wanted[kForces] = with_forces || signals.doubt;
  if (with_forces) {
    request.wanted[kEnergy] = eflag_global, request.wanted[kEnergies] = eflag_atom;
    request.wanted[kStrainGradient] = vflag_global || vflag_fdotr;
    request.wanted[kVirials] = vflag_atom, request.wanted[kCentroidVirials] = cvflag_atom;
  }
  request.wanted[kNovelty] = signals.novelty, request.wanted[kSpreads] = signals.spreads;
  request.wanted[kChannelForces] = signals.sigma;
  request.wanted[kRemoteness] = signals.sigma && engine_->reads(signals.doubt).remoteness;
  const Downloads got = engine_->evaluate(structures, request, ghosts_, far(with_forces));
  return {{got[kEnergies].values, got[kNovelty].values, got[kRemoteness].values,
           got[kSpreads].values, got[kForces].values, got[kVirials].values,
           got[kCentroidVirials].values, got[kChannelForces].values},
          got[kEnergy].values,
          got[kStrainGradient].values};
}

}  // namespace LAMMPS_NS
