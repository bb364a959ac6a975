// pair_style uqpot: the factors that fix adapt and hybrid/scaled put on its energy.
#include <cstring>
#include <limits>
#include <utility>

#include "atom.h"
#include "error.h"
#include "force.h"
#include "input.h"
#include "library.h"
#include "modify.h"
#include "pair_uqpot.hpp"
#include "variable.h"

namespace LAMMPS_NS {

void* PairUqpot::extract(const char* name, int& dimensions) {
  dimensions = 2;
  return std::strcmp(name, "scale") == 0 ? scale_ : nullptr;
}

double PairUqpot::uniform_scale() const {
  const double* first = nullptr;
  for (int i = 1; i <= atom->ntypes; ++i) {
    for (int j = i; j <= atom->ntypes; ++j) {
      if (!setflag[i][j]) continue;
      if (!first) first = &scale_[i][j];
      if (scale_[i][j] == *first) continue;
      error->all(
          FLERR,
          "pair_style uqpot has no energy for a pair of types, so its scale must be the same "
          "for all: use 'scale * *'");
    }
  }
  return first ? *first : 1;
}

// hybrid/scaled keeps its factors to itself, but its single() multiplies by them. So it is asked
// about a pair that lies beyond the cutoff of every style but this one, whose single() gives 1.
double PairUqpot::hybrid_factor() {
  int type = atom->ntypes;
  while (type > 0 && element_of_type_[type] < 0) --type;
  if (type == 0 || force->pair == this || !utils::strmatch(force->pair_style, "^hybrid/scaled") ||
      modify->get_compute_by_style("^uqpot").empty()) {
    return 1;
  }
  constexpr double kFarthest = std::numeric_limits<double>::max();
  const double own = std::exchange(cutsq[type][type], kFarthest);
  double unused;
  single_enable = 1;
  const double factor = force->pair->single(0, 0, type, type, kFarthest / 2, 1, 1, unused);
  single_enable = 0;
  cutsq[type][type] = own;
  // A factor for each atom reads as 0. Sigma then stays unscaled, rather than vanish.
  for (int index = 0; factor == 0 && index < lammps_id_count(lmp, "variable"); ++index) {
    if (input->variable->atomstyle(index)) return 1;
  }
  return factor;
}

double PairUqpot::single(int, int, int, int, double, double, double, double& force_factor) {
  force_factor = 0;
  return single_enable;
}

}  // namespace LAMMPS_NS
