// What the long-range terms ask of a host, which alone knows the whole structure.
#pragma once

#include <optional>

#include "core/long_range/field.hpp"

namespace uqpot {

struct WholeStructure {
  Lattice lattice;
  Members atoms;
  std::optional<double> total_charge;  // or that of the training frames
};

// What a step needs beside its other arguments, if the model has long-range terms. The atoms of the
// structures are the step's centres.
struct Far {
  const WholeStructure* structures = nullptr;
  int n_structures = 0;
  const double* positions = nullptr;  // by site, on the host
  const Ranks* ranks = nullptr;       // if several share the one structure

  // Null arrays are not computed, and the others start as zeros.
  double* charges = nullptr;  // (centres,), of the networks that predict

  // On a CPU, what the sum of position times force over the sites lacks of the virial, since these
  // forces act between images that are not sites. Under MPI it is this rank's share.
  double* virial = nullptr;           // (structures, 3, 3); needs forces
  double* channel_virials = nullptr;  // (structures, channels, 3, 3); needs every_channel
};

}  // namespace uqpot
