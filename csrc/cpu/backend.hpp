// Instantiates the kernels in both precisions, for the translation unit's instruction set.
#pragma once

#include "cpu/descriptor_kernel.hpp"
#include "cpu/potential_kernel.hpp"

namespace uqpot::cpu {
namespace {

DescriptorKernel* make_descriptor(const Descriptor& descriptor, bool double_precision) {
  if (double_precision) return new VectorDescriptorKernel<Doubles>(descriptor);
  return new VectorDescriptorKernel<Floats>(descriptor);
}

PotentialKernel* make_potential(const Model& model, bool double_precision) {
  if (double_precision) return new VectorPotentialKernel<Doubles>(model);
  return new VectorPotentialKernel<Floats>(model);
}

}  // namespace
}  // namespace uqpot::cpu
