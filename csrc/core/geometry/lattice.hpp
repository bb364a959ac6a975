// A structure's cell, as every neighbour search reads it.
#pragma once

#include <array>
#include <cmath>
#include <stdexcept>

#include "core/sites.hpp"

namespace uqpot {

using Vec3 = std::array<double, 3>;
using Mat3 = std::array<Vec3, 3>;

constexpr double kMaxImagesOfCell = 1e6, kMaxSites = 1e9;

inline double dot(const Vec3& a, const Vec3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

inline Vec3 difference(const Vec3& a, const Vec3& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

inline Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

inline Vec3 times(const Vec3& row, const Mat3& m) {
  Vec3 result;
  for (int k = 0; k < 3; ++k) result[k] = row[0] * m[0][k] + row[1] * m[1][k] + row[2] * m[2][k];
  return result;
}

// Gives each open direction a unit vector normal to the other lattice vectors.
inline Mat3 completed(Mat3 cell, const std::array<bool, 3>& periodic) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!periodic[axis]) cell[axis] = {};
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (periodic[axis]) continue;
    const Vec3 &a = cell[(axis + 1) % 3], &b = cell[(axis + 2) % 3];
    Vec3 normal = cross(a, b);
    if (dot(normal, normal) == 0) {
      const Vec3 known = dot(a, a) > 0 ? a : dot(b, b) > 0 ? b : Vec3{0, 0, 1};
      const bool along_x = 2 * known[0] * known[0] > dot(known, known);
      normal = cross(known, along_x ? Vec3{0, 1, 0} : Vec3{1, 0, 0});
    }
    const double length = std::sqrt(dot(normal, normal));
    cell[axis] = {normal[0] / length, normal[1] / length, normal[2] / length};
  }
  return cell;
}

inline Mat3 inverted(const Mat3& cell) {
  const double volume = dot(cell[0], cross(cell[1], cell[2]));
  if (!std::isnormal(volume)) {
    throw std::invalid_argument(
        "the cell's periodic vectors are zero, not finite or linearly dependent; set the cell, or "
        "pbc=False for a molecule");
  }
  Mat3 inverse;
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 normal = cross(cell[(axis + 1) % 3], cell[(axis + 2) % 3]);
    for (int k = 0; k < 3; ++k) inverse[k][axis] = normal[k] / volume;
  }
  return inverse;
}

// A search radius in fractional coordinates, and 0 along open directions. Refuses a cell that no
// search could cover.
inline Vec3 margins(const Mat3& cell, const Mat3& inverse, const std::array<bool, 3>& periodic,
                    int n_atoms, double cutoff, double radius) {
  Vec3 margin{};
  double images = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (!periodic[axis]) continue;
    const Vec3 reciprocal{inverse[0][axis], inverse[1][axis], inverse[2][axis]};
    margin[axis] = radius * std::sqrt(dot(reciprocal, reciprocal));
    images *= 1 + 2 * margin[axis];
  }
  if (!(images <= kMaxImagesOfCell && images * n_atoms <= kMaxSites)) {
    throw std::invalid_argument(
        "the cell is so small or so flat that the cutoff spans over a million of its images, or a "
        "billion atoms; lengths must be in Angstrom");
  }
  const bool bulk = periodic[0] && periodic[1] && periodic[2];
  const double volume = std::abs(dot(cell[0], cross(cell[1], cell[2])));
  if (bulk && n_atoms / volume * 4.18879 * std::pow(cutoff, 3) > kMaxNeighbours) {
    throw GeometryError(GeometryError::kCrowded, 0);
  }
  return margin;
}

// What a change of cell leaves of a list's skin.
struct Leeway {
  Mat3 deformation;  // from the searched cell to the present one
  double distance;   // that an atom may lie from its deformed place; negative if there is none

  // A strain shortens no vector by more than its norm.
  Leeway(const Mat3& searched_inverse, const Mat3& cell, double cutoff, double skin) {
    double strain = 0;
    for (int row = 0; row < 3; ++row) {
      Vec3 change = deformation[row] = times(searched_inverse[row], cell);
      change[row] -= 1;
      strain += dot(change, change);
    }
    distance = ((cutoff + skin) * (1 - std::sqrt(strain)) - cutoff) / 2;
  }
};

}  // namespace uqpot
