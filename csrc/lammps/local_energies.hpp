// Single atoms' energies for Monte Carlo that changes types and leaves positions, as fix sgcmc
// does.
//
// LAMMPS asks for one atom at a time: the trial's atom and each one near it, before and after the
// change. So each site remembers its energy for the two latest patterns of types around it, and a
// site that must be evaluated takes its neighbours along, to fill the kernel's vectors.
#pragma once

#include <cstdint>
#include <vector>

#include "core/engine.hpp"

namespace uqpot {

class LocalEnergies {
 public:
  // The positions or the list have changed.
  void forget() { records_.clear(); }

  // `sites` lists the neighbours of ghosts too, and its elements are not read: they are
  // element_of_type[types[site]]. Throws GeometryError.
  double of(int site, const Sites& sites, const int* types, const int* element_of_type,
            Engine& engine);

 private:
  struct Known {
    std::uint64_t pattern = 0;  // 0 stands for none
    double energy = 0;
  };
  struct Record {
    Known latest, earlier;
    bool listed = false;
    std::vector<int> neighbours;  // inside the cutoff
  };

  void list_neighbours(int site, const Sites& sites, double cutoff);
  bool recall(int site, const int* types);

  std::vector<Record> records_;
  std::vector<int> due_, elements_, counts_;
  std::vector<const int*> rows_;
  std::vector<double> energies_;
};

}  // namespace uqpot
