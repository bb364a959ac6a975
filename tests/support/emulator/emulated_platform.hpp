// Stands in for csrc/cuda/platform.hpp, so that a host compiler runs the real kernels.
//
// It is as unkind as CUDA is allowed to be. New memory holds NaN, downloads arrive only at a wait,
// and warps run as far out of step as the barriers let them. With UQPOT_HOST_SHARE the device does
// nothing at all, which leaves the host's share of a step to be timed.
#pragma once

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "core/sites.hpp"
#include "fibers.hpp"
#include "math/common.hpp"

struct EmulatorCounts {
  long waits, uploaded, downloaded, launches;
};
extern "C" {
__attribute__((visibility("default"))) EmulatorCounts uqpot_emulator_counts;
__attribute__((visibility("default"))) bool uqpot_emulator_opened[2];  // each GPU's context
__attribute__((visibility("default"))) thread_local bool* uqpot_emulator_context;
}

namespace uqpot::cuda {

#ifdef UQPOT_HOST_SHARE
constexpr bool kWorks = false;
#else
constexpr bool kWorks = true;
#endif

constexpr const char* kBackendName = "host-emulated cuda";
constexpr std::size_t kHeadroom = kWorks ? -1 : 8;           // so that a sanitizer sees overruns
constexpr std::size_t kScratchBytes = kWorks ? 0 : 1 << 30;  // so that there are several tiles
using Stream = void*;

inline int device_count() { return std::size(uqpot_emulator_opened); }

// As from CUDA 12 on, choosing a GPU opens its context, and a call without one opens GPU 0's.
using Context = bool*;
inline Context current_context() { return uqpot_emulator_context; }
inline void set_context(Context context) { uqpot_emulator_context = context; }
inline void choose_device(int device) {
  set_context(uqpot_emulator_opened + device);
  *current_context() = true;
}
inline void need_context() {
  if (!current_context()) choose_device(0);
}

inline void* aligned(std::size_t bytes) {
  need_context();
  void* memory;
  if (posix_memalign(&memory, 32, bytes) != 0) throw DeviceError("out of memory");
  return memory;
}

inline void* allocate_pinned(std::size_t bytes) {
  return std::memset(aligned(bytes), kWorks ? 0xff : 0, bytes);
}
inline void* allocate(std::size_t bytes) {
  return kWorks ? allocate_pinned(bytes) : aligned(bytes);
}

inline thread_local std::vector<std::pair<void*, std::vector<char>>> downloads;

inline void deliver() {
  for (const auto& [to, bytes] : downloads) std::copy(bytes.begin(), bytes.end(), (char*)to);
  downloads.clear();
}

inline void release(void* memory) { need_context(), std::free(memory); }
inline void release_pinned(void* memory) { deliver(), release(memory); }
inline void wait(Stream) { need_context(), deliver(), ++uqpot_emulator_counts.waits; }

inline void upload(void* to, const void* from, std::size_t bytes, Stream) {
  uqpot_emulator_counts.uploaded += bytes;
  if (kWorks) std::memcpy(to, from, bytes);
}

inline void download(void* to, const void* from, std::size_t bytes, Stream) {
  uqpot_emulator_counts.downloaded += bytes;
  const char* first = static_cast<const char*>(from);
  if (kWorks) downloads.emplace_back(to, std::vector<char>(first, first + bytes));
}

inline void clear(void* memory, std::size_t bytes, Stream) {
  if (kWorks) std::memset(memory, 0, bytes);
}

class Moment {
 public:
  ~Moment() { need_context(); }
  void mark(Stream) { time_ = std::chrono::steady_clock::now(); }
  double seconds_since(const Moment& earlier) const {
    need_context();
    return std::chrono::duration<double>(time_ - earlier.time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

template <class Body>
void launch(const Body& body, const Grid& grid, Stream) {
  static_assert(sizeof body <= 4096 && std::is_trivially_copyable_v<Body>);
  need_context();
  ++uqpot_emulator_counts.launches;
  if (grid.shared > kMostShared || grid.groups > 65535 || grid.block > kBlock) {
    throw DeviceError("no GPU would start this kernel");
  }
  if constexpr (kWorks) {
    for (int block = grid.blocks() * grid.groups - 1; block >= 0; --block) {
      char* const shared = static_cast<char*>(allocate(grid.shared));
      const int first = block % grid.blocks() * grid.block, group = block / grid.blocks();
      const auto run = [&](int thread) { body(Thread{first + thread, group, thread, shared}); };
      if constexpr (kCooperative<Body>) {
        fibers().run(grid.block, run);
      } else {
        for (int thread = std::min(grid.block, grid.threads - first); thread-- > 0;) run(thread);
      }
      release(shared);
    }
  }
}

inline void barrier() { fibers().barrier(); }

template <class T>
T shuffle_down(T value, int distance) {
  fibers().shuffle_down(&value, sizeof value, distance);
  return value;
}

template <class T>
T atomic_add(T* total, T value) {
  return std::exchange(*total, *total + value);
}

template <class T>
T atomic_max(T* largest, T value) {
  return std::exchange(*largest, std::max(*largest, value));
}

}  // namespace uqpot::cuda
