// pair_style uqpot: what fix gcmc and fix sgcmc need of it.

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "error.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

// A swap changes the energy of ghosts, whose own neighbours must then be there too.
void PairUqpot::widen_ghosts_for_swaps() {
  const double needed = 2 * engine_->cutoff() + neighbor->skin;
  if (modify->get_fix_by_style("^sgcmc").empty() || comm->cutghostuser >= needed) return;
  comm->cutghostuser = needed;
  if (comm->me == 0) {
    utils::logmesg(lmp, "uqpot: ghost cutoff raised to {:.4g} Angstrom for fix sgcmc\n", needed);
  }
}

// fix gcmc tries a deletion by taking atoms out of every group, even "all", and so out of the
// others' neighbour lists. Their own energy has to go too.
void PairUqpot::choose_centres() {
  centres_.clear();
  for (int index = 0; index < list->inum; ++index) {
    if (atom->mask[list->ilist[index]] & 1) centres_.push_back(list->ilist[index]);
  }
}

double PairUqpot::compute_atomic_energy(int site, NeighList* with_ghosts) {
  if (!own_rows_.empty()) {
    error->one(FLERR,
               "uqpot: fix sgcmc finds the atoms that a swap affects in LAMMPS's list, which lacks "
               "bonded pairs. Set 'special_bonds lj/coul 1 1 1', and exclude no molecule's pairs");
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!domain->periodicity[axis] || domain->prd[axis] >= 2 * engine_->cutoff()) continue;
    error->one(FLERR,
               "uqpot: local energy changes need a box of at least twice the cutoff, {:.4g} "
               "Angstrom, so that no atom sees two images of another",
               2 * engine_->cutoff());
  }
  const uqpot::Sites all = sites(with_ghosts);
  double energy = 0;
  reporting_faults([&] {
    energy = local_energies_.of(site, all, atom->type, element_of_type_.data(), *engine_);
  });
  return factor_ * energy;
}

}  // namespace LAMMPS_NS
