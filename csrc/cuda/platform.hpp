// All that the back end uses of CUDA. The tests put an emulation in its place.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstring>
#include <string>

#include "core/sites.hpp"
#include "cuda/grid.hpp"
#include "math/common.hpp"

namespace uqpot::cuda {

constexpr const char* kBackendName = "cuda";
constexpr std::size_t kHeadroom = 8;  // A buffer grows by one part in this many more than asked.
constexpr std::size_t kScratchBytes = 1 << 30;  // Larger systems go through in tiles.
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

// It opens the GPU's context, if it is not yet open, and makes that the thread's.
inline void choose_device(int device) { check(cudaSetDevice(device), "choosing a GPU"); }

// The runtime cannot say that a thread has no context, so these two ask the driver, which
// device_count has loaded and started.
using Context = void*;

template <class Argument>
auto driver_function(const char* name) {
  return reinterpret_cast<int (*)(Argument)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

inline Context current_context() {
  static const auto get = driver_function<Context*>("cuCtxGetCurrent");
  Context context = nullptr;
  get(&context);
  return context;
}

inline void set_context(Context context) {
  static const auto set = driver_function<Context>("cuCtxSetCurrent");
  set(context);
}

inline void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), ("allocating " + std::to_string(bytes >> 20) + " MiB").c_str());
  return memory;
}

inline void* allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pinning host memory");
  return memory;
}

// A destructor cannot report a failure.
inline void release(void* memory) { cudaFree(memory); }
inline void release_pinned(void* memory) { cudaFreeHost(memory); }

inline void wait(Stream stream) { check(cudaStreamSynchronize(stream), "running a kernel"); }

// The host's side of a copy must be left alone until the next wait.
inline void upload(void* to, const void* from, std::size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream), "uploading");
}

inline void download(void* to, const void* from, std::size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "downloading");
}

inline void clear(void* memory, std::size_t bytes, Stream stream) {
  check(cudaMemsetAsync(memory, 0, bytes, stream), "clearing memory");
}

// A point in a stream's work.
class Moment {
 public:
  Moment() { check(cudaEventCreate(&event_), "making a timer"); }
  Moment(const Moment&) = delete;
  ~Moment() { cudaEventDestroy(event_); }

  void mark(Stream stream) { check(cudaEventRecord(event_, stream), "timing"); }

  double seconds_since(const Moment& earlier) const {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, earlier.event_, event_), "timing");
    return milliseconds / 1e3;
  }

 private:
  cudaEvent_t event_;
};

template <class Body>
__global__ void __launch_bounds__(kBlock, kResidentBlocks<Body>)
    kernel(const __grid_constant__ Body body, int n_threads) {
  extern __shared__ __align__(32) char shared[];
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (kCooperative<Body> || index < n_threads) {
    body(Thread{index, int(blockIdx.y), int(threadIdx.x), shared});
  }
}

template <class Body>
void launch(const Body& body, const Grid& grid, Stream stream) {
  if (grid.threads == 0 || grid.groups == 0) return;
  if (grid.shared > 48 << 10) {
    check(cudaFuncSetAttribute(kernel<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               kMostShared),
          "asking for shared memory");
  }
  kernel<<<dim3(grid.blocks(), grid.groups), grid.block, grid.shared, stream>>>(body, grid.threads);
  check(cudaGetLastError(), "starting a kernel");
}

// The formulas are compiled for the host too, where these are never called.
#ifdef __CUDA_ARCH__
#define UQPOT_ON_DEVICE(call) call
#else
#define UQPOT_ON_DEVICE(call) 0
#endif

UQPOT_INLINE void barrier() { (void)UQPOT_ON_DEVICE(__syncthreads()); }

// The value of the lane `distance` further on in the warp, or its own. Every lane must call it.
template <class T>
UQPOT_INLINE T shuffle_down(T value, int distance) {
  int words[sizeof(T) / sizeof(int)];
  memcpy(words, &value, sizeof value);
  UQPOT_UNROLL
  for (int& word : words) word = UQPOT_ON_DEVICE(__shfl_down_sync(~0u, word, distance));
  memcpy(&value, words, sizeof value);
  return value;
}

// Each gives the number that was there before.
template <class T>
UQPOT_INLINE T atomic_add(T* total, T value) {
  return UQPOT_ON_DEVICE(atomicAdd(total, value));
}

template <class T>
UQPOT_INLINE T atomic_max(T* largest, T value) {
  return UQPOT_ON_DEVICE(atomicMax(largest, value));
}

}  // namespace uqpot::cuda
