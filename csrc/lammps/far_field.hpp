// What the charges and dispersion of pair_style uqpot need of the whole box.
#pragma once

#include <optional>
#include <vector>

#include "core/exchange.hpp"
#include "core/long_range/far.hpp"
#include "pointers.h"

namespace LAMMPS_NS {

class FarField final : public uqpot::Ranks, private Pointers {
 public:
  explicit FarField(LAMMPS* lmp) : Pointers(lmp) {}
  ~FarField() noexcept override {}

  // Takes the box as it is now, for this force evaluation and any later pass over it. Only the
  // centres are sources, and null stands for the first n_centres sites. The arrays must outlast
  // those passes. Every rank must call it.
  void look_at(const double* positions, int n_centres, const int* centres,
               const uqpot::Exchange& ghosts);

  uqpot::Far far() const { return {&whole_, 1, positions_, ranks()}; }
  const uqpot::Ranks* ranks() const;  // null if there is one

  std::optional<double> total_charge;  // if the user has stated one

 private:
  int own() const override;
  int count() const override;
  void trade(const void* records, std::size_t record_size, const int* counts,
             const Receive& receive) const override;

  void strain_as_the_ghosts(const uqpot::Exchange& ghosts);

  uqpot::WholeStructure whole_;
  const double* positions_ = nullptr;
};

}  // namespace LAMMPS_NS
