// A pair law as a convolution on a mesh: the smooth particle-mesh Ewald method of Essmann et al.
// (1995). An open direction is padded to twice the atoms' extent, as Hockney and Eastwood do.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "core/geometry/lattice.hpp"
#include "core/long_range/field.hpp"

namespace uqpot {

// In spacings along the mesh's axes, from 0 to less than its size.
struct MeshPoint {
  Vec3 at;
  double source;
};

struct MeshSample {
  double value;
  Vec3 gradient;  // along the mesh's axes
};

struct Mesh {
  static constexpr int kFastOrder = 6, kFineOrder = 8;  // of the B-splines

  bool fine;  // in double precision
  std::array<int, 3> sizes;
  Mat3 scaling;  // A position times this, less the origin, is in spacings.
  Vec3 origin;
  Mat3 waves;      // the wave vector of each axis's first harmonic, or 0 for an open one
  Mat3 projector;  // onto the periodic directions

  // A wave k is multiplied by the sum over some terms of exp(-decay k^2) times a factor for each
  // axis, and then perhaps divided by k^2.
  std::vector<double> decays;
  std::array<std::vector<double>, 3> factors;  // (harmonics, terms)
  bool over_square;

  int order() const { return fine ? kFineOrder : kFastOrder; }
  double n_points() const { return double(sizes[0]) * sizes[1] * sizes[2]; }
  MeshPoint point(const Vec3& position, double source) const;
};

// One convolution. A rank holds a share of the planes across the first axis, and is given every
// point that touches those. Its samples are then its planes' part of the whole.
struct MeshTask {
  // Kernels. One from 0 to 8 is that component of the virial's.
  static constexpr int kLaw = -1, kSlope = -2;  // the latter in the square of the wave number

  const Mesh& mesh;
  int n_points;
  const MeshPoint* points;
  MeshSample* samples;
  double* virial;  // (3, 3) or null: gains the part that the periodic directions give
  int kernel;
  int threads;
  const Ranks* ranks;
};

// The least and the greatest coordinate of the atoms along each direction of the completed cell.
struct Extent {
  Vec3 low, high;
};

class MeshPlanner {
 public:
  // All but the terms, which cost more. The sizes are then capped, and may be far too large to use.
  static Mesh lay_out(const FieldTask& task, const Extent& extent);

  void add_terms(const FieldTask& task, Mesh& mesh);

 private:
  // The spectra of Gaussians on an open axis, which take long to compute.
  std::map<std::tuple<int, double, double, double>, std::vector<double>> spectra_;
  const std::vector<double>& open_spectrum(int size, double spacing, double t, double width);
};

}  // namespace uqpot
