// Sums of a smooth pair law over all atoms and their periodic images.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "core/long_range/ranks.hpp"

namespace uqpot {

struct Lattice {
  std::array<std::array<double, 3>, 3> cell{};  // The vectors of open directions are ignored.
  std::array<bool, 3> periodic{};
};

// Atoms with sources s have the energy 1/2 sum_ij s_i s_j g(r_ij), in which an atom meets its own
// images and not itself. With b = 1 / (width sqrt 2) and x = (b r)^2, g is
//   kCoulomb:     k erf(b r) / r, with a uniform background for a crystal's net charge;
//   kDispersion:  -(1 - exp(-x) (1 + x + x^2 / 2)) / r^6.
// These are the parts that an Ewald sum takes in reciprocal space. The networks absorb the rest.
struct PairLaw {
  enum Kind { kCoulomb, kDispersion } kind;
  double width;  // in Angstrom

  // Each g is factor() times the integral of t^power() exp(-t^2 r^2) from 0 to b.
  constexpr double b() const { return 0.70710678118654752 / width; }
  constexpr int power() const { return kind == kCoulomb ? 0 : 5; }
  constexpr double factor() const {
    constexpr double kCoulombConstant = 14.399645, kTwoOverRootPi = 1.1283791670955126;
    return kind == kCoulomb ? kCoulombConstant * kTwoOverRootPi : -1;
  }
};

// The atoms of one structure that this rank holds: the listed sites, or else a run from `first`.
struct Members {
  int count = 0, first = 0;
  const int* listed = nullptr;

  std::size_t operator[](int index) const { return listed ? listed[index] : first + index; }
};

// With the sources held fixed. Arrays go by site, and the null ones are not computed.
struct Field {
  double* potentials;         // set to the energy's derivatives in the sources
  double* forces = nullptr;   // (sites, 3), added to
  double* virial = nullptr;   // (3, 3), added to: this rank's share of minus the gradient in strain
  double* virials = nullptr;  // (sites, 3, 3), added to, with each pair shared equally
  // (sites, 3), added to; needs virials. More source at an atom raises the energy of others too.
  // This is that rise times the vector to them: half the sum of s_j g(r_ij) (r_j - r_i).
  double* offsets = nullptr;
};

struct FieldTask {
  Lattice lattice;
  Members atoms;
  const double *positions, *sources;  // by site. Positions may lie outside the cell.
  PairLaw law;
  bool fine;  // for work in double precision, and not for dynamics or training
  int threads;
  const Ranks* ranks = nullptr;  // if several share the structure
};

// For a structure of any size and periodicity. It keeps its working memory for the next call.
class FieldSolver {
 public:
  FieldSolver();
  ~FieldSolver();

  // Throws GeometryError and std::invalid_argument.
  void solve(const FieldTask& task, const Field& field);

  double bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace uqpot
