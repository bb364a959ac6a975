#include "far_field.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "atom.h"
#include "comm.h"
#include "core/geometry/lattice.hpp"
#include "domain.h"
#include "modify.h"

namespace LAMMPS_NS {

const uqpot::Ranks* FarField::ranks() const { return count() > 1 ? this : nullptr; }
int FarField::own() const { return comm->me; }
int FarField::count() const { return comm->nprocs; }

// The first half of LAMMPS's rendezvous is an all-to-all, so the plugin still makes no MPI call.
void FarField::trade(const void* records, std::size_t record_size, const int* counts,
                     const Receive& receive) const {
  constexpr int kAllToAll = 1, kGroupedByRank = 1;
  const auto callback = [](int n, char* received, int& replies, int*&, char*&, void* receiver) {
    (*static_cast<const Receive*>(receiver))(received, n);
    return replies = 0;
  };
  char nothing = 0, *no_reply = nullptr;  // MPI refuses two buffers that are both null.
  char* const sent = records ? static_cast<char*>(const_cast<void*>(records)) : &nothing;
  comm->rendezvous(kAllToAll, std::accumulate(counts, counts + count(), 0), sent, int(record_size),
                   kGroupedByRank, const_cast<int*>(counts), callback, 0, no_reply, 0,
                   const_cast<Receive*>(&receive));
}

void FarField::look_at(const double* positions, int n_centres, const int* centres,
                       const uqpot::Exchange& ghosts) {
  positions_ = positions;
  whole_.atoms = {n_centres, 0, centres}, whole_.total_charge = total_charge;
  const Domain& box = *domain;
  whole_.lattice.cell = {{{box.xprd, 0, 0}, {box.xy, box.yprd, 0}, {box.xz, box.yz, box.zprd}}};
  // In two dimensions LAMMPS calls z periodic, but makes no images along it.
  whole_.lattice.periodic = {box.xperiodic != 0, box.yperiodic != 0,
                             box.zperiodic && box.dimension == 3};
  if (!modify->get_compute_by_style("^born/matrix").empty() ||
      !modify->get_fix_by_style("^numdiff/virial").empty()) {
    strain_as_the_ghosts(ghosts);
  }
}

// Finite differences in strain move atoms and ghosts, and leave the box as it is. A ghost lies a
// whole number of cell vectors from its owner, so least squares gives the strained vectors.
void FarField::strain_as_the_ghosts(const uqpot::Exchange& ghosts) {
  using uqpot::Mat3, uqpot::Vec3;
  const int n_sites = atom->nlocal + atom->nghost;
  const Vec3* places = reinterpret_cast<const Vec3*>(positions_);
  std::vector<Vec3> owners(places, places + n_sites);
  ghosts.copy_to_ghosts(reinterpret_cast<double*>(owners.data()), 3);

  struct Sums {
    Mat3 normal, misfit;
  } mine{}, all{};
  const Mat3 inverse = uqpot::inverted(whole_.lattice.cell);
  for (int ghost = atom->nlocal; ghost < n_sites; ++ghost) {
    const Vec3 offset = uqpot::difference(places[ghost], owners[ghost]);
    Vec3 image = uqpot::times(offset, inverse);
    for (double& steps : image) steps = std::round(steps);
    const Vec3 misfit = uqpot::difference(offset, uqpot::times(image, whole_.lattice.cell));
    for (int k = 0; k < 9; ++k) {
      mine.normal[k / 3][k % 3] += image[k / 3] * image[k % 3];
      mine.misfit[k / 3][k % 3] += image[k / 3] * misfit[k % 3];
    }
  }
  for (const Sums& each : uqpot::of_all(ranks(), std::vector{mine})) {
    for (int k = 0; k < 9; ++k) {
      all.normal[k / 3][k % 3] += each.normal[k / 3][k % 3];
      all.misfit[k / 3][k % 3] += each.misfit[k / 3][k % 3];
    }
  }
  // A vector that no ghost spans, as across a vacuum, keeps its length.
  for (int axis = 0; axis < 3; ++axis) all.normal[axis][axis] += 1e-6;
  const Mat3 weights = uqpot::inverted(all.normal);
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 change = uqpot::times(weights[axis], all.misfit);
    for (int k = 0; k < 3; ++k) whole_.lattice.cell[axis][k] += change[k];
  }
}

}  // namespace LAMMPS_NS
