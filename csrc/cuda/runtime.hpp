// Memory and launches. nvcc gets CUDA's; a host compiler gets the same calls on host memory, with
// the threads run one after another, which is how the kernels are tested without a GPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>

#include "core/sites.hpp"
#include "math/common.hpp"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace uqpot::cuda {

#ifdef __CUDACC__

constexpr const char* kBackendName = "cuda";
constexpr std::size_t kHeadroom = 8;  // A buffer grows by one part in this many more than asked.
constexpr int kBlock = 128;
using Stream = cudaStream_t;

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, where CUDA can recover from it.
  const bool memory = status == cudaErrorMemoryAllocation;
  throw DeviceError(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status) +
                    (memory ? ". Free GPU memory, or split the system over more GPUs" : ""));
}

inline int device_count() {
  int driver = 0, count = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver");
  if (driver == 0)
    throw DeviceError("CUDA needs the NVIDIA driver, and libcuda.so.1 is not installed");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    throw DeviceError("The NVIDIA driver supports CUDA " + std::to_string(driver / 1000) +
                      ", and uqpot was built with CUDA " + std::to_string(CUDART_VERSION / 1000));
  }
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  return count;
}

// Leaves the caller's current device as it found it, since torch relies on that.
class OnDevice {
 public:
  explicit OnDevice(int device) {
    check(cudaGetDevice(&before_), "asking for the current GPU");
    check(cudaSetDevice(device), "choosing a GPU");
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaSetDevice(before_); }

 private:
  int before_ = 0;
};

inline void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), ("allocating " + std::to_string(bytes >> 20) + " MiB").c_str());
  return memory;
}

inline void release(void* memory) { cudaFree(memory); }  // A destructor cannot report a failure.

inline void wait(Stream stream) { check(cudaStreamSynchronize(stream), "running a kernel"); }

inline void copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
  wait(stream);
}

inline void clear(void* memory, std::size_t bytes, Stream stream) {
  check(cudaMemsetAsync(memory, 0, bytes, stream), "clearing memory");
}

// Enough threads to fill the GPU, or as many as have room for `bytes` each.
inline std::size_t most_threads(std::size_t bytes) {
  int device = 0, processors = 0;
  std::size_t free = 0, total = 0;
  check(cudaGetDevice(&device), "asking for the current GPU");
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device),
        "sizing a launch");
  check(cudaMemGetInfo(&free, &total), "sizing a launch");
  return std::clamp<std::size_t>(free / 4 / bytes / kBlock, 1, processors * 8) * kBlock;
}

template <class Body>
__global__ void __launch_bounds__(kBlock) run_threads(const Body body, int n_threads) {
  const int thread = blockIdx.x * kBlock + threadIdx.x;
  if (thread < n_threads) body(thread, n_threads);
}

template <class Body>
void launch(const Body& body, int n_threads, Stream stream) {
  run_threads<<<(n_threads + kBlock - 1) / kBlock, kBlock, 0, stream>>>(body, n_threads);
  check(cudaGetLastError(), "starting a kernel");
}

#else

constexpr const char* kBackendName = "host-emulated cuda";
constexpr std::size_t kHeadroom = -1;  // none, so that a sanitizer sees every overrun
using Stream = void*;

inline int device_count() { return 1; }

struct OnDevice {
  explicit OnDevice(int) {}
};

// Filled with NaN, so that reading what no thread wrote shows in the results.
inline void* allocate(std::size_t bytes) {
  void* memory = std::malloc(bytes);
  if (!memory) throw DeviceError("out of memory");
  return std::memset(memory, 0xff, bytes);
}

inline void release(void* memory) { std::free(memory); }
inline void wait(Stream) {}
inline void copy(void* to, const void* from, std::size_t bytes, Stream) {
  std::memcpy(to, from, bytes);
}
inline void clear(void* memory, std::size_t bytes, Stream) { std::memset(memory, 0, bytes); }
inline std::size_t most_threads(std::size_t) { return 5; }  // so that each thread takes many atoms

template <class Body>
void launch(const Body& body, int n_threads, Stream) {
  for (int thread = n_threads - 1; thread >= 0; --thread) body(thread, n_threads);
}

#endif

UQPOT_INLINE void atomic_add(double* total, double value) {
#ifdef __CUDA_ARCH__
  atomicAdd(total, value);
#else
  *total += value;
#endif
}

// Whether this thread is the one that changed *flag from 0 to 1.
UQPOT_INLINE bool claim(int* flag) {
#ifdef __CUDA_ARCH__
  return atomicCAS(flag, 0, 1) == 0;
#else
  const bool first = *flag == 0;
  *flag = 1;
  return first;
#endif
}

// An array on the device. Growing discards the contents.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), capacity_(other.capacity_) {}
  ~Buffer() { release(data_); }

  T* reserve(std::size_t count) {
    if (data_ && count <= capacity_) return data_;
    release(std::exchange(data_, nullptr));
    capacity_ = count + count / kHeadroom;
    return data_ = static_cast<T*>(allocate(std::max<std::size_t>(capacity_ * sizeof(T), 1)));
  }

  T* zeroed(std::size_t count, Stream stream) {
    clear(reserve(count), count * sizeof(T), stream);
    return data_;
  }

  T* upload(const T* host, std::size_t count, Stream stream) {
    reserve(count);
    if (count > 0) copy(data_, host, count * sizeof(T), stream);
    return data_;
  }

  T* data() const { return data_; }

 private:
  T* data_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace uqpot::cuda

// The elementary functions that the formulas in math/ expect.
namespace uqpot::math {

UQPOT_INLINE float exp(float x) { return ::expf(x); }
UQPOT_INLINE double exp(double x) { return ::exp(x); }
UQPOT_INLINE float log(float x) { return ::logf(x); }
UQPOT_INLINE double log(double x) { return ::log(x); }
UQPOT_INLINE float sqrt(float x) { return ::sqrtf(x); }
UQPOT_INLINE double sqrt(double x) { return ::sqrt(x); }
UQPOT_INLINE float nearest(float x) { return ::rintf(x); }
UQPOT_INLINE double nearest(double x) { return ::rint(x); }

}  // namespace uqpot::math
