// pair_style uqpot: the neighbours that the model sees.
//
// LAMMPS leaves bonded pairs out of its lists, for force fields whose bond terms replace them. The
// model must see them, and any other style must not. So where LAMMPS has left some out, the model
// gets a list of its own, and no setting of the run is changed.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "atom.h"
#include "core/geometry/neighbours.hpp"
#include "error.h"
#include "group.h"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

bool PairUqpot::list_lacks_bonded_pairs() const {
  for (int k = 0; k < neighbor->nex_mol; ++k) {
    if (neighbor->ex_mol_intra[k]) return true;
  }
  if (atom->molecular == Atom::ATOMIC) return false;
  if (std::count(neighbor->special_flag + 1, neighbor->special_flag + 4, 0) == 0) return false;
  if (atom->molecular == Atom::TEMPLATE) return true;
  return std::any_of(atom->nspecial, atom->nspecial + atom->nlocal,
                     [](const int* counts) { return counts[2] > 0; });
}

// Whether a pair is left out for another reason than that it lies within a molecule: by a hybrid
// style's division of the pairs, or by neigh_modify, which the fixes of Monte Carlo use too.
bool PairUqpot::is_left_out(int i, int j) const {
  const int *type = atom->type, *mask = atom->mask;
  const bool one_molecule = atom->molecule && atom->molecule[i] == atom->molecule[j];
  if (list->ijskip && list->ijskip[type[i]][type[j]]) return true;
  const auto between = [&](int one, int other) {
    return ((mask[i] & one) && (mask[j] & other)) || ((mask[j] & one) && (mask[i] & other));
  };
  if (const int only = neighbor->includegroup) {
    if (!between(group->bitmask[only], group->bitmask[only])) return true;
  }
  if (neighbor->nex_type && neighbor->ex_type[type[i]][type[j]]) return true;
  for (int k = 0; k < neighbor->nex_group; ++k) {
    if (between(neighbor->ex1_bit[k], neighbor->ex2_bit[k])) return true;
  }
  for (int k = 0; k < neighbor->nex_mol && !one_molecule; ++k) {
    const int bit = neighbor->ex_mol_bit[k];
    if (!neighbor->ex_mol_intra[k] && between(bit, bit)) return true;
  }
  return false;
}

// Follows each of LAMMPS's own searches, with the same skin.
void PairUqpot::list_neighbours() {
  own_counts_.clear(), own_rows_.clear(), own_entries_.clear();
  if (!uses_list_ || !list_lacks_bonded_pairs() || n_owned_ == 0) return;
  const int n_sites = int(elements_.size());
  uqpot::NeighbourList search(engine_->cutoff() + neighbor->skin, 0);
  reporting_faults([&] { search.update(n_sites, positions_, elements_.data(), {}, {}); });
  const uqpot::Sites& found = search.sites();
  const bool keeps_all = !list->ijskip && !neighbor->exclude && !neighbor->includegroup;
  // With room for all, the rows stay where they are.
  own_entries_.reserve(std::accumulate(found.counts, found.counts + n_owned_, std::size_t(0)));
  for (int i = 0; i < n_owned_; ++i) {
    const std::size_t first = own_entries_.size();
    std::copy_if(found.candidates[i], found.candidates[i] + found.counts[i],
                 std::back_inserter(own_entries_),
                 [&](int j) { return keeps_all || !is_left_out(i, j); });
    own_rows_.push_back(own_entries_.data() + first);
    own_counts_.push_back(int(own_entries_.size() - first));
  }
}

uqpot::Sites PairUqpot::sites(const NeighList* offered) const {
  const bool own = !own_rows_.empty();
  return {int(elements_.size()),
          positions_,
          elements_.data(),
          int(centres_.size()),
          centres_.data(),
          own ? own_counts_.data() : offered->numneigh,
          own ? own_rows_.data() : offered->firstneigh,
          NEIGHMASK,
          list_stamp_};
}

bool PairUqpot::has_fix_that_excludes() const {
  return !modify->get_fix_by_style("gcmc").empty() || !modify->get_fix_by_style("^widom").empty() ||
         !modify->get_fix_by_style("^charge/regulation").empty();
}

// With a pair potential, leaving out the pairs within a frozen group only saves time.
void PairUqpot::warn_of_exclusions() {
  if (neighbor->nex_type == 0 && (neighbor->nex_group == 0 || has_fix_that_excludes())) return;
  error->warning(FLERR,
                 "pair_style uqpot: neigh_modify exclude hides atoms from the model, which changes "
                 "the forces on all their neighbours too. Remove it if it is only to save time");
}

}  // namespace LAMMPS_NS
