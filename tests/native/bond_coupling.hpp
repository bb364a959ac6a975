// A coupling for tests. Each atom has a number q, made from its network's outputs, and each bonded
// pair has the energy q_i q_j. So an atom's seeds need its neighbours' outputs, ghosts included.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "core/exchange.hpp"

class BondCoupling final : public uqpot::Coupling {
 public:
  // The owned atoms come first among the sites.
  struct Atoms {
    int n_owned;
    const double* positions;
  };

  BondCoupling(int n_outputs, std::function<Atoms()> atoms)
      : n_outputs_(n_outputs), atoms_(atoms) {}

  int n_outputs() const override { return n_outputs_; }

  void apply(const uqpot::Handover& handover, const uqpot::Exchange& host) override {
    const auto [n_owned, positions] = atoms_();
    const int n = handover.n_networks;
    std::vector<double> angles(handover.n_sites * n), slopes(angles.size());
    for (int row = 0; row < n_owned * n; ++row) {
      for (int k = 0; k < n_outputs_; ++k) {
        angles[row] += handover.outputs[row * handover.n_outputs + k] / (1 + k);
      }
    }
    host.copy_to_ghosts(angles.data(), n);
    for (int i = 0; i < n_owned; ++i) {
      for (int j = 0; j < handover.n_sites; ++j) {
        const double *a = positions + 3 * i, *b = positions + 3 * j;
        if (i == j || std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]) > kBond) continue;
        for (int network = 0; network < n; ++network) {
          const int own = i * n + network, other = j * n + network;
          handover.energies[own] += std::sin(angles[own]) * std::sin(angles[other]) / 2;
          slopes[own] += std::cos(angles[own]) * std::sin(angles[other]) / 2;
          slopes[other] += std::sin(angles[own]) * std::cos(angles[other]) / 2;
        }
      }
    }
    host.sum_onto_owners(slopes.data(), n);
    for (int row = 0; row < n_owned * n; ++row) {
      for (int k = 0; k < n_outputs_; ++k) {
        handover.seeds[row * handover.n_outputs + k] += slopes[row] / (1 + k);
      }
    }
  }

 private:
  static constexpr double kBond = 3.25;  // Angstrom: between the first two shells of Cu-Au
  int n_outputs_;
  std::function<Atoms()> atoms_;
};
