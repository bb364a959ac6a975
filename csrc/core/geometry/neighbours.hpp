// Ghost sites and a Verlet list for any cell: the layout that LAMMPS hands to the engine.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/exchange.hpp"
#include "core/geometry/lattice.hpp"

namespace uqpot {

class NeighbourList final : public Exchange {
 public:
  NeighbourList(double cutoff, double skin) : cutoff_(cutoff), skin_(skin) {}
  NeighbourList(const NeighbourList&) = delete;

  // Moves the sites, and searches again only when a neighbour could otherwise be missed.
  // `cell` holds the lattice vectors in rows; those of open directions are ignored.
  // Throws GeometryError, or std::invalid_argument for an unusable cell.
  void update(int n_atoms, const double* positions, const int* elements, const Mat3& cell,
              const std::array<bool, 3>& periodic);

  // Becomes several structures side by side, which do not see one another.
  void join(const std::vector<const NeighbourList*>& parts);

  // Of each structure, and one past the last. Its ghosts are those that its atoms own.
  const std::vector<int>& first_atoms() const { return first_atoms_; }

  // The first n_centres sites are the atoms, wrapped into the cell.
  const Sites& sites() const { return sites_; }
  const std::vector<int>& owners() const { return owners_; }
  const std::vector<Vec3>& shifts() const { return shifts_; }  // in lattice vectors
  std::size_t n_pairs() const { return entries_.size(); }
  std::size_t first_pair(int atom) const { return first_entry_[atom]; }
  double cutoff() const { return cutoff_; }
  long searches() const { return searches_; }

  void copy_to_ghosts(double* rows, int width) const override;
  void sum_onto_owners(double* rows, int width) const override;

 private:
  bool within_skin(int n_atoms, const Vec3* positions, const Mat3& cell) const;
  void add_images(int n_atoms, const Vec3* positions, const Mat3& cell);
  void place_sites(const Vec3* positions, const int* elements, const Mat3& cell);
  void search(int n_atoms);
  void publish(int n_atoms);

  double cutoff_, skin_, radius_ = 0;  // The last search was within radius_.
  bool reused_ = false;
  long searches_ = 0;
  std::array<bool, 3> periodic_{};
  Mat3 searched_inverse_{};
  std::vector<Vec3> searched_positions_;  // empty while there is no usable list
  std::vector<Vec3> shifts_, positions_;
  std::vector<int> owners_, elements_, centres_, counts_, entries_, first_atoms_{0, 0};
  std::vector<std::size_t> first_entry_;
  std::vector<const int*> rows_;
  Sites sites_;
};

}  // namespace uqpot
