#include "compute_energy.hpp"

#include <cmath>

#include "error.h"
#include "modify.h"
#include "update.h"

namespace LAMMPS_NS {

ComputeUqpotEnergy::ComputeUqpotEnergy(LAMMPS* lmp, int n_words, char** words)
    : Compute(lmp, n_words, words),
      part_(n_words == 4 ? words[3] : "", "energy_sigma"),
      group_name_(words[1]),
      atoms_id_(std::string(id) + "_uqpot_atoms" + std::to_string(instance_me)),
      sum_id_(std::string(id) + "_uqpot_sum" + std::to_string(instance_me)),
      counts_id_(std::string(id) + "_uqpot_counts" + std::to_string(instance_me)) {
  if (!part_.epistemic && !part_.aleatoric) {
    error->all(FLERR,
               "compute uqpot/energy takes one of: energy_sigma energy_sigma_epistemic "
               "energy_sigma_aleatoric");
  }
  part_.require_of(PairUqpot::find(lmp).engine(), error);
  scalar_flag = 1;
  extscalar = 1;
}

// A constructor may not add computes. LAMMPS goes on to initialise those that are added here.
void ComputeUqpotEnergy::init() {
  part_.require_of(PairUqpot::find(lmp).engine(), error);
  if (modify->get_compute_by_id(atoms_id_)) return;
  modify->add_compute(atoms_id_ + " " + group_name_ + " uqpot/atom " +
                      ComputeUqpotAtom::kSpreadKeyword);
  modify->add_compute(sum_id_ + " all reduce sum c_" + atoms_id_ + "[*]", 0);
  modify->add_compute(counts_id_ + " " + group_name_ + " count/type atom");
}

double ComputeUqpotEnergy::compute_scalar() {
  if (!is_initialized()) error->all(FLERR, "compute uqpot/energy needs a run first: add 'run 0'");
  invoked_scalar = update->ntimestep;
  Compute *atoms = modify->get_compute_by_id(atoms_id_), *sum = modify->get_compute_by_id(sum_id_);
  if (!atoms || !sum) error->all(FLERR, "compute {} needs {} and {}", id, atoms_id_, sum_id_);
  atoms->invoked_flag = 0;
  sum->compute_vector();
  const PairUqpot& pair = PairUqpot::find(lmp);
  uqpot::Variance parts = pair.engine().energy_variance(sum->vector);
  parts.epistemic += pair.engine().open_variance(pair.element_counts(counts_id_).data());
  return scalar = SigmaPart::reportable(std::sqrt(part_.variance(parts)) * pair.sigma_factor());
}

}  // namespace LAMMPS_NS
