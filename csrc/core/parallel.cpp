#include "core/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <exception>

namespace uqpot {
namespace {

constexpr int kFewestCentresPerThread = 64;

// GNU OpenMP hangs in a forked child if the parent has used it, so a child stays on one thread.
bool forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

std::size_t share(std::size_t size, int part, int n_parts) { return size * part / n_parts; }

}  // namespace

int thread_count(int requested, int n_centres) {
  if (forked) return 1;
  const int most = requested > 0 ? requested : omp_get_max_threads();
  return std::clamp(n_centres / kFewestCentresPerThread, 1, most);
}

void ParallelSums::run(int n_threads, int n_centres, const std::vector<SharedSum>& sums,
                       const std::function<void(int, cpu::Range, double* const*)>& work) {
  const std::size_t n_sums = sums.size();
  copies_.resize(std::max(copies_.size(), n_threads * n_sums));
  const auto run_share = [&](int thread) {
    std::vector<double*> own(n_sums);
    for (std::size_t k = 0; k < n_sums; ++k) {
      own[k] = sums[k].total;
      if (thread == 0 || !own[k]) continue;
      copies_[thread * n_sums + k].assign(sums[k].size, 0.0);
      own[k] = copies_[thread * n_sums + k].data();
    }
    const cpu::Range range{int(share(n_centres, thread, n_threads)),
                           int(share(n_centres, thread + 1, n_threads))};
    work(thread, range, own.data());
  };
  if (n_threads == 1) return run_share(0);

  std::exception_ptr failure;
#pragma omp parallel num_threads(n_threads)
  {
#pragma omp for schedule(static)
    for (int thread = 0; thread < n_threads; ++thread) {
      try {
        run_share(thread);
      } catch (...) {
#pragma omp critical(uqpot_failure)
        failure = std::current_exception();
      }
    }
#pragma omp for schedule(static) nowait
    for (int part = 0; part < n_threads; ++part) {
      for (std::size_t k = 0; k < n_sums && !failure; ++k) {
        const std::size_t begin = share(sums[k].size, part, n_threads);
        const std::size_t end = share(sums[k].size, part + 1, n_threads);
        for (int thread = 1; thread < n_threads && sums[k].total; ++thread) {
          const double* copy = copies_[thread * n_sums + k].data();
          for (std::size_t index = begin; index < end; ++index) sums[k].total[index] += copy[index];
        }
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void ParallelSums::run(int n_threads, const Sites& sites, const Outputs& outputs, int n_channels,
                       const std::function<void(int, cpu::Range, const Outputs&)>& work) {
  const std::size_t n = sites.n_sites;
  const std::vector<SharedSum> sums{{outputs.forces, 3 * n},
                                    {outputs.virials, 9 * n},
                                    {outputs.centroid_virials, 9 * n},
                                    {outputs.channel_forces, 3 * n * n_channels}};
  run(n_threads, sites.n_centres, sums, [&](int thread, cpu::Range range, double* const* copies) {
    Outputs own = outputs;
    own.forces = copies[0], own.virials = copies[1];
    own.centroid_virials = copies[2], own.channel_forces = copies[3];
    work(thread, range, own);
  });
}

}  // namespace uqpot
