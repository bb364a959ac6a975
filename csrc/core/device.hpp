// The GPU back end. It is a library of its own, opened only when asked for, so that everything else
// runs on a machine without CUDA.
#pragma once

#include "core/device_potential.hpp"
#include "core/trust/trust.hpp"

namespace uqpot {

// Every array is on the device, in double precision, and the work is queued on `stream`.
struct DeviceDescriptorTask {
  enum Operation { kValues, kVjp, kJvp } operation;
  const double* positions;  // (sites, 3)
  const double* vector;     // cotangents (centres, width), or tangents (sites, 3)
  double* result;           // zeros: (centres, width), or (sites, 3) for kVjp
  void* stream;
};

struct DeviceDescriptor {
  virtual ~DeviceDescriptor() = default;
  virtual void run(const Sites& sites, const DeviceDescriptorTask& task) = 0;
};

// One pass of training over a batch of pairs: see cpu::BatchKernel. Arrays are on the device, and
// in the batch's precision unless they are declared otherwise. The passes share a workspace.
struct DeviceBatchTask {
  enum Operation { kValues, kPull, kPush, kWeightGradients } operation;
  int n_atoms, n_pairs;
  const int *counts, *firsts, *neighbours, *kinds;
  const void *vectors, *table, *mix;
  void* workspace;
  // kPull takes seeds; kPush moves, and strains or null; kWeightGradients both kinds of seeds.
  const void* given[2];
  void* rows;  // (atoms, width), from kValues and kPush
  double*
      sums[2];  // zeros: kPull's forces, and virials or null; or the table's and mix's gradients
  void* stream;
};

struct DeviceBatch {
  virtual ~DeviceBatch() = default;
  virtual std::size_t workspace_bytes(int n_atoms, int n_pairs) const = 0;
  virtual void run(const DeviceBatchTask& task) const = 0;  // It does not wait for the device.
};

struct DeviceBackend {
  const char* name;
  int (*count)();  // of devices; throws when there is none
  DevicePotential* (*potential)(const Model&, const Trust&, int device);  // It refers to both.
  DeviceDescriptor* (*descriptor)(const Descriptor&, bool double_precision, int device);
  DeviceBatch* (*batch)(const Learned&, bool double_precision, int device);
};

// Opens `library`, or the one that the environment variable UQPOT_CUDA_LIBRARY names.
const DeviceBackend& device_backend(const char* library);

}  // namespace uqpot
