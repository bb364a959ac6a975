// A block's threads, each on a stack of its own, so that one can wait for the others.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "core/sites.hpp"
#include "cuda/grid.hpp"

namespace uqpot::cuda {

class Fibers {
 public:
  // Each warp in turn runs to the next barrier. Throws DeviceError where a GPU could hang.
  void run(int n_threads, std::function<void(int)> body) {
    body_ = std::move(body);
    for (int thread = 0; thread < n_threads; ++thread) start(threads_[thread]);
    do {
      for (int first = n_threads - kWarp; first >= 0; first -= kWarp) advance_warp(first);
      require_alike(0, n_threads, "a barrier");
    } while (threads_[0].state == kAtBarrier);
  }

  void barrier() { pause(kAtBarrier); }

  void shuffle_down(void* value, std::size_t bytes, int distance) {
    Fiber& own = running();
    own.value = value, own.bytes = bytes, own.distance = distance;
    pause(kAtShuffle);
  }

 private:
  enum State { kAtBarrier, kAtShuffle, kEnded };
  static constexpr std::size_t kStack = 256 << 10;

  struct Context {
    ucontext_t registers;
    const void* stack = nullptr;
    std::size_t size = 0;
  };
  struct Fiber : Context {
    std::unique_ptr<char[]> memory{new char[kStack]};
    State state;
    void* value;
    std::size_t bytes;
    int distance;
  };

  Fiber& running() {
    if (current_ < 0) throw DeviceError("a kernel waits for others, and is not Cooperative");
    return threads_[current_];
  }

  void start(Fiber& fiber) {
    if (!fiber.stack) getcontext(&fiber.registers);
    fiber.stack = fiber.registers.uc_stack.ss_sp = fiber.memory.get();
    fiber.size = fiber.registers.uc_stack.ss_size = kStack;
    makecontext(&fiber.registers, enter, 0);
  }

  static void enter();

  void advance_warp(int first) {
    for (;;) {
      for (current_ = first + kWarp - 1; current_ >= first; --current_) {
        jump(scheduler_, threads_[current_]);
        arrived(nullptr);
      }
      current_ = -1;
      require_alike(first, kWarp, "a shuffle or barrier");
      if (threads_[first].state != kAtShuffle) return;
      for (int lane = 0; lane < kWarp; ++lane) {  // Rising, so each source is read while unchanged.
        const Fiber& own = threads_[first + lane];
        if (lane + own.distance >= kWarp) continue;
        std::memmove(own.value, threads_[first + lane + own.distance].value, own.bytes);
      }
    }
  }

  void require_alike(int first, int count, const char* what) const {
    for (int thread = first; thread < first + count; ++thread) {
      if (threads_[thread].state == threads_[first].state) continue;
      throw DeviceError(std::string("only some threads reach ") + what);
    }
  }

  void pause(State state) {
    running().state = state;
    jump(running(), scheduler_);
    arrived(&scheduler_);
  }

  // AddressSanitizer must be told of each change of stack, and warns of swapcontext regardless.
#ifdef __SANITIZE_ADDRESS__
  __attribute__((noinline, no_sanitize_address)) static void jump(Context& from, Context& to) {
    volatile bool back = false;
    getcontext(&from.registers);
    if (back) return;
    back = true;
    __sanitizer_start_switch_fiber(nullptr, to.stack, to.size);
    setcontext(&to.registers);
  }
  static void arrived(Context* from) {
    __sanitizer_finish_switch_fiber(nullptr, from ? &from->stack : nullptr,
                                    from ? &from->size : nullptr);
  }
#else
  static void jump(Context& from, Context& to) { swapcontext(&from.registers, &to.registers); }
  static void arrived(Context*) {}
#endif

  std::function<void(int)> body_;
  std::vector<Fiber> threads_{kBlock};
  Context scheduler_;
  int current_ = -1;
};

inline Fibers& fibers() {
  static thread_local Fibers own;
  return own;
}

inline void Fibers::enter() {
  Fibers& all = fibers();
  arrived(&all.scheduler_);
  all.body_(all.current_);
  all.pause(kEnded);
}

}  // namespace uqpot::cuda
