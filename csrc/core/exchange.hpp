// A host's link between atoms and their ghosts.
#pragma once

#include "core/sites.hpp"

namespace uqpot {

// `rows` has `width` numbers for each site. Under MPI every rank must make the same calls.
struct Exchange {
  virtual ~Exchange() = default;
  virtual void copy_to_ghosts(double* rows, int width) const = 0;
  virtual void sum_onto_owners(double* rows, int width) const = 0;
  virtual bool has_ghosts() const { return true; }  // on any rank

  // A copy keeps every bit, so two floats can travel as one double.
  template <class Real>
  void copy_rows_to_ghosts(Real* rows, int width) const {
    copy_to_ghosts(reinterpret_cast<double*>(rows), int(width * sizeof(Real) / sizeof(double)));
  }
};

// For a host whose sites are all atoms, as when a GPU finds the periodic images.
struct NoGhosts final : Exchange {
  void copy_to_ghosts(double*, int) const override {}
  void sum_onto_owners(double*, int) const override {}
  bool has_ghosts() const override { return false; }
};

}  // namespace uqpot
