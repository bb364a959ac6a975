// pair_style uqpot: what a model with charges or dispersion needs of a run.
#include <string>

#include "atom.h"
#include "comm.h"
#include "error.h"
#include "force.h"
#include "group.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {
namespace {

constexpr const char* kHiddenPairs =
    "This uqpot model's charges or dispersion act between all its atoms, so {} cannot leave pairs "
    "out. {}, or train with --no-charges --no-dispersion";

}  // namespace

void PairUqpot::init_long_range() {
  if (far_.total_charge && !engine_->has_charges() && comm->me == 0) {
    error->warning(FLERR,
                   "This uqpot model has no charges, so 'charge' changes none of its forces");
  }
  if (!engine_->has_long_range()) return;
  // Position times force misses the images that are not ghosts. A hybrid style asked its sub-styles
  // about that before the model was read.
  no_virial_fdotr_compute = force->pair->no_virial_fdotr_compute = 1;
  if (user_excludes_pairs()) error->all(FLERR, kHiddenPairs, "neigh_modify exclude", "Remove it");
}

// The fixes of Monte Carlo exclude a group of their own, which is empty between their trials.
bool PairUqpot::user_excludes_pairs() const {
  const auto is_modelled = [&](int type) { return element_of_type_[type] >= 0; };
  int own_groups = 0, groups = 0;  // that hold atoms of the model, as bits
  for (int site = 0; site < atom->nlocal; ++site) {
    if (is_modelled(atom->type[site])) own_groups |= atom->mask[site];
  }
  for (const int bits : uqpot::of_all(far_.ranks(), std::vector{own_groups})) groups |= bits;
  const auto holds_some = [&](int index) { return (group->bitmask[index] & groups) != 0; };
  for (int k = 0; k < neighbor->nex_type; ++k) {
    if (is_modelled(neighbor->ex1_type[k]) && is_modelled(neighbor->ex2_type[k])) return true;
  }
  for (int k = 0; k < neighbor->nex_group; ++k) {
    if (holds_some(neighbor->ex1_group[k]) && holds_some(neighbor->ex2_group[k])) return true;
  }
  for (int k = 0; k < neighbor->nex_mol; ++k) {
    if (!neighbor->ex_mol_intra[k] && holds_some(neighbor->ex_mol_group[k])) return true;
  }
  return false;
}

// Only the neighbour list tells which pairs a hybrid style has given to others.
void PairUqpot::check_hybrid_pairs() const {
  if (!uses_list_ || !list->ijskip) return;
  for (int i = 1; i <= atom->ntypes; ++i) {
    for (int j = i; j <= atom->ntypes; ++j) {
      if (list->iskip[i] || list->iskip[j] || !list->ijskip[i][j]) continue;
      error->all(FLERR, kHiddenPairs, "pair_style hybrid",
                 "Leave the types " + std::to_string(i) + " and " + std::to_string(j) +
                     " to uqpot, or make one of them NULL");
    }
  }
}

void PairUqpot::prepare_long_range() {
  if (!engine_->has_long_range()) return;
  check_hybrid_pairs();
  far_.look_at(positions_, uses_list_ ? int(centres_.size()) : n_owned_,
               uses_list_ ? centres_.data() : nullptr, ghosts_);
}

}  // namespace LAMMPS_NS
