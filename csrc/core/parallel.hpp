// Shares centres between threads, in a fixed way so that a thread count gives repeatable sums.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "cpu/kernels.hpp"

namespace uqpot {

// How many threads to use for this many centres. `requested` 0 means OpenMP's default.
int thread_count(int requested, int n_centres);

// An array that every thread adds to.
struct SharedSum {
  double* total;  // may be null
  std::size_t size;
};

class ParallelSums {
 public:
  // Calls work(thread, its centres, its own copy of each sum), then adds up the copies.
  // An exception from any thread is thrown again here.
  void run(int n_threads, int n_centres, const std::vector<SharedSum>& sums,
           const std::function<void(int, cpu::Range, double* const*)>& work);

  // The same, with a copy of each array of `outputs` that neighbours add to.
  void run(int n_threads, const Sites& sites, const Outputs& outputs, int n_channels,
           const std::function<void(int, cpu::Range, const Outputs&)>& work);

 private:
  std::vector<std::vector<double>> copies_;  // by thread, then sum; thread 0 adds to the totals
};

}  // namespace uqpot
