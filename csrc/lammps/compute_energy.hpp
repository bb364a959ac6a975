// compute uqpot/energy
#pragma once

#include <string>

#include "compute_atom.hpp"

namespace LAMMPS_NS {

// Sums over ranks are left to LAMMPS's own computes, because the plugin makes no MPI call.
class ComputeUqpotEnergy : public Compute {
 public:
  ComputeUqpotEnergy(LAMMPS* lmp, int n_words, char** words);

  void init() override;
  double compute_scalar() override;

 private:
  SigmaPart part_;
  std::string group_name_, atoms_id_, sum_id_, counts_id_;
};

}  // namespace LAMMPS_NS
