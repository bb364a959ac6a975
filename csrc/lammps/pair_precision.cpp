// pair_style uqpot precision auto: single precision serves only to take the next step of dynamics.
#include "atom.h"
#include "fix.h"
#include "group.h"
#include "modify.h"
#include "pair_uqpot.hpp"
#include "update.h"

namespace LAMMPS_NS {
namespace {

// A kinetic energy per atom, in eV, of about 1 mK. Forces are then near 1e-3 eV/Angstrom, only a
// hundred times their rounding in mixed precision.
constexpr double kAtRest = 1e-7;
// The kinetic energy is a sum over all ranks, so dynamics does not pay for it on every step.
constexpr int kStepsBetweenChecks = 50;

}  // namespace

// Whether an integrator wants these forces, and will go on from them. Set-up, minimisers and finite
// differences are no steps of dynamics, and nor is any further evaluation within a step. What the
// last step leaves may be the first point of a finite difference. A fix that has asked for new
// neighbour lists on this step is about to compare energies, as all those of Monte Carlo do.
bool PairUqpot::is_time_step() const {
  if (update->whichflag != 1 || update->setupflag || update->ntimestep == step_) return false;
  if (update->ntimestep == update->laststep || update->dt == 0) return false;
  bool integrates = false;
  for (const Fix* fix : modify->get_fix_list()) {
    if (fix->force_reneighbor && fix->next_reneighbor == update->ntimestep) return false;
    // fix move prescribes a path, as in a scan, and takes no forces.
    integrates |= fix->time_integrate && !utils::strmatch(fix->style, "^move");
  }
  return integrates;
}

// Damped dynamics that has come to rest is a relaxation. Every rank comes to the same choice.
void PairUqpot::choose_precision() {
  if (precision_ != Precision::kAuto) return;
  bool mixed = is_time_step();
  if (mixed && (engine_->double_precision() || update->ntimestep % kStepsBetweenChecks == 0)) {
    mixed = group->ke(0) > kAtRest * energy_unit_ * double(atom->natoms);
  }
  engine_->set_double_precision(!mixed);
}

}  // namespace LAMMPS_NS
