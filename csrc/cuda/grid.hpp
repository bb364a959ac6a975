// The shape of a launch, and a thread's place in it.
#pragma once

#include <cstddef>
#include <type_traits>

namespace uqpot::cuda {

constexpr int kWarp = 32, kBlock = 128;
constexpr std::size_t kMostShared = 96 << 10;  // bytes in a block, on every GPU since Ampere

struct Grid {
  int threads, groups = 1;  // Each group has that many threads, and blocks of its own.
  std::size_t shared = 0;   // bytes in each block
  int block = kBlock;

  int blocks() const { return (threads + block - 1) / block; }
};

struct Thread {
  int index, group, in_block;
  char* shared;
};

// A kernel's body is called with a Thread. One that uses barriers or shuffles declares the type
// Cooperative, and is then called for the surplus threads of the last block too.
template <class Body, class = void>
constexpr bool kCooperative = false;
template <class Body>
constexpr bool kCooperative<Body, typename Body::Cooperative> = true;

// The blocks that must fit on a multiprocessor, which bounds a kernel's registers. With 0, the
// compiler chooses.
template <class Body>
constexpr int kResidentBlocks = 0;

}  // namespace uqpot::cuda
