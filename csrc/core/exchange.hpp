// What happens between the forward and the backward pass of a staged step.
#pragma once

#include "core/sites.hpp"

namespace uqpot {

// A host's link between atoms and their ghosts. `rows` has `width` numbers for each site. Under MPI
// every rank must make the same calls.
struct Exchange {
  virtual ~Exchange() = default;
  virtual void copy_to_ghosts(double* rows, int width) const = 0;
  virtual void sum_onto_owners(double* rows, int width) const = 0;
};

// For a host whose sites are all atoms, as when a GPU finds the periodic images.
struct NoGhosts final : Exchange {
  void copy_to_ghosts(double*, int) const override {}
  void sum_onto_owners(double*, int) const override {}
};

// A part of the energy that is a function of several atoms' network outputs, so that no atom's
// gradients can be taken until all have been through the forward pass.
struct Coupling {
  virtual ~Coupling() = default;

  // It reads this many of each network's outputs, from the first.
  virtual int n_outputs() const = 0;

  // Reads the handover's outputs, and adds to its energies and seeds.
  virtual void apply(const Handover& handover, const Exchange& host) = 0;
};

}  // namespace uqpot
