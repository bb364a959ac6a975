// The pairs within a second hop's reach, as the CPU's three passes read them.
#pragma once

#include <cmath>
#include <vector>

#include "core/hop/weights.hpp"

namespace uqpot {

template <class Real>
struct HopPair {
  Real x, y, z, r;  // the unit vector from the centre, and the distance
  int site, kind;
};

template <class Real>
struct HopList {
  std::vector<int> centres, elements;
  std::vector<std::size_t> firsts{0};  // of each centre's pairs, and one past the last
  std::vector<HopPair<Real>> pairs;

  void clear() { centres.clear(), elements.clear(), firsts.resize(1), pairs.clear(); }

  void add_pair(Real x, Real y, Real z, int site, int kind) {
    const Real r = std::sqrt(x * x + y * y + z * z), inverse = 1 / r;
    pairs.push_back({x * inverse, y * inverse, z * inverse, r, site, kind});
  }

  // It owns the pairs that were added since the last centre.
  void add_centre(int site, int element) {
    centres.push_back(site), elements.push_back(element), firsts.push_back(pairs.size());
  }

  // Calls visit(centre, pair, its index).
  template <class Visit>
  void for_each_pair(Visit visit) const {
    for (std::size_t index = 0; index < centres.size(); ++index) {
      for (std::size_t k = firsts[index]; k < firsts[index + 1]; ++k) {
        visit(std::size_t(centres[index]), pairs[k], k);
      }
    }
  }
};

template <class Real>
struct HopTask {
  const HopList<Real>& list;
  HopWeights<Real> weights;
  HopRows<Real> rows;
  double* energies;  // by site, set by kReceive
  Real* gradients;   // (pairs, 3): the energy's in each pair vector, set by kPull
  int axis = -1;     // see math::HopPairs

  // For training. The derivatives are then those of the energies' weighted sum.
  const Real* energy_weights = nullptr;  // by site
  Real* table_gradient = nullptr;        // added to
  Real* tape = nullptr;                  // (HopWork::kTape, centres)
};

}  // namespace uqpot
