// Instantiates the kernels in both precisions, for the translation unit's instruction set.
#pragma once

#include "cpu/fixed/descriptor_kernel.hpp"
#include "cpu/hop/hop_kernel.hpp"
#include "cpu/learned/batch_kernel.hpp"
#include "cpu/learned/learned_functions.hpp"
#include "cpu/long_range/mesh_kernel.hpp"
#include "cpu/potential/potential_kernel.hpp"
#include "cpu/search.hpp"

namespace uqpot::cpu {
namespace {

DescriptorKernel* make_descriptor(const Descriptor& descriptor, bool double_precision) {
  if (double_precision) return new VectorDescriptorKernel<Doubles>(descriptor);
  return new VectorDescriptorKernel<Floats>(descriptor);
}

template <template <class> class Kind>
PotentialKernel* potential_of(const Model& model, bool double_precision) {
  if (double_precision) return new VectorPotentialKernel<Doubles, Kind<Doubles>>(model);
  return new VectorPotentialKernel<Floats, Kind<Floats>>(model);
}

PotentialKernel* make_potential(const Model& model, bool double_precision) {
  return model.learned ? potential_of<LearnedFunctions>(model, double_precision)
                       : potential_of<Functions>(model, double_precision);
}

MeshKernel* make_mesh() { return new VectorMeshKernel; }

template <class V, class Real = math::Scalar<V>>
BatchKernel<Real>* make_batch(const LearnedShape& shape, const Pairs<Real>& pairs,
                              const Real* table, const Real* mix) {
  return new VectorBatchKernel<V>(shape, pairs, table, mix);
}

constexpr Backend backend_named(const char* name) {
  return {name,
          make_descriptor,
          make_potential,
          make_mesh,
          make_batch<Floats>,
          make_batch<Doubles>,
          {HopKernel<Floats>::run, HopKernel<Doubles>::run},
          select_near};
}

}  // namespace
}  // namespace uqpot::cpu
