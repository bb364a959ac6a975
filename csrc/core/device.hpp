// The GPU back end. It is a library of its own, opened only when asked for, so that everything else
// runs on a machine without CUDA.
#pragma once

#include "core/model.hpp"
#include "core/sites.hpp"

namespace uqpot {

// All methods throw DeviceError, and those that evaluate throw GeometryError too.
struct DevicePotential {
  virtual ~DevicePotential() = default;
  // All arrays are the host's. Returns the seconds spent in the kernel.
  virtual double run(const Sites& sites, const Outputs& outputs) = 0;
};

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

struct DeviceBackend {
  const char* name;
  int (*count)();  // of devices; throws when there is none
  DevicePotential* (*potential)(const Model&, bool double_precision, int device);
  DeviceDescriptor* (*descriptor)(const Descriptor&, bool double_precision, int device);
};

// Opens `library`, or the one that the environment variable UQPOT_CUDA_LIBRARY names.
const DeviceBackend& device_backend(const char* library);

}  // namespace uqpot
