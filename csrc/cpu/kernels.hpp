// The operations that each instruction set implements. An object serves one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "core/hop/list.hpp"
#include "core/long_range/mesh.hpp"
#include "core/model/model.hpp"
#include "core/sites.hpp"
#include "cpu/shortlist.hpp"

namespace uqpot::cpu {

// A run of Sites::centres.
struct Range {
  int begin, end;
};

// Null arrays are skipped. Rows have Descriptor::width columns. All but pair_jacobians start as
// zeros.
struct DescriptorTask {
  double* values = nullptr;  // (centres, width)

  const double* cotangents = nullptr;  // (centres, width)
  double* site_gradients = nullptr;    // (sites, 3): the gradient of cotangents . values

  const double* site_tangents = nullptr;  // (sites, 3)
  double* value_tangents = nullptr;       // (centres, width): the change along site_tangents

  // A centre's pairs fill the rows from first_pairs[centre], one per neighbour inside its cutoff.
  const std::size_t* first_pairs = nullptr;
  int* pair_sites = nullptr;         // (pairs,)
  double* pair_jacobians = nullptr;  // (pairs, 3, width), with respect to the neighbour's position
};

struct DescriptorKernel {
  virtual ~DescriptorKernel() = default;
  virtual void run(const Sites& sites, Range range, const DescriptorTask& task) = 0;
};

struct PotentialKernel {
  virtual ~PotentialKernel() = default;

  // Takes each block forward and then back, while its tables are in the cache.
  virtual void run(const Sites& sites, Range range, const FarSums& far, const Outputs& outputs) = 0;

  // Adds to `gains` (fits, sites) the charge that passes between the centres and their neighbours.
  virtual void transfer(const Sites& sites, Range range, Range fits, double* gains,
                        Shortlist& near) = 0;

  // Adds the forces of the energy potentials . gains.
  virtual void pull_transfers(const Sites& sites, int fit, const double* potentials,
                              double* forces) = 0;
};

// It has its own threads.
struct MeshKernel {
  virtual ~MeshKernel() = default;
  virtual void run(const MeshTask& task) = 0;
  virtual double bytes() const = 0;
};

// Each atom's neighbours, atom after atom.
template <class Real>
struct Pairs {
  int n_atoms;
  const int* counts;
  const int* neighbours;
  const int* kinds;     // the centre's element times the number of elements, plus the neighbour's
  const Real* vectors;  // (pairs, 3)
};

// The learned descriptor of some pairs. Values, seeds and changes are (atoms, width).
template <class Real>
struct BatchKernel {
  virtual ~BatchKernel() = default;
  virtual void values(Real* out) = 0;

  // Of the energy seeds . values: adds to the forces (atoms, 3), and sets the gradients in strain
  // (atoms, 6) and in the pair vectors (pairs, 3). Null arrays are skipped.
  virtual void pull(const Real* seeds, Real* forces, Real* virials, Real* pair_gradients) = 0;

  // The transpose of pull. `strains` may be null.
  virtual void push(const Real* moves, const Real* strains, Real* changes) = 0;

  // The gradients of seeds . values + change_seeds . changes, with the last push's changes.
  virtual void weight_gradients(const Real* seeds, const Real* change_seeds, Real* table,
                                Real* mix) = 0;
};

template <class Real>
using MakeBatch = BatchKernel<Real>* (*)(const LearnedShape&, const Pairs<Real>&, const Real* table,
                                         const Real* mix);

template <class Real>
using RunHop = void (*)(HopPass, const HopTask<Real>&);

// Sites with each coordinate in an array of its own. All are readable kPadding beyond their end.
struct Columns {
  static constexpr int kPadding = 16;
  const double *x, *y, *z;
  const int* sites;
};

struct Backend {
  const char* name;
  DescriptorKernel* (*descriptor)(const Descriptor&, bool double_precision);
  PotentialKernel* (*potential)(const Model&, bool double_precision);
  MeshKernel* (*mesh)();
  MakeBatch<float> single_batch;
  MakeBatch<double> double_batch;
  std::pair<RunHop<float>, RunHop<double>> hop;
  // Appends the sites of the rows from `begin` to `end` that lie within `radius` of the row
  // `centre`, but not that one. Returns the new end, and may write kPadding beyond it.
  int* (*select_near)(const Columns&, int centre, int begin, int end, double radius, int* out);
};

extern const Backend kPortable, kAvx2, kAvx512;

// The back ends that this processor can run, fastest first.
std::vector<const Backend*> available_backends();

// The fastest, or the one that the environment variable UQPOT_SIMD names.
const Backend& chosen_backend();

}  // namespace uqpot::cpu
