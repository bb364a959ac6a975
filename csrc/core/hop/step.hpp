// A second hop on the CPU: send, receive and pull, with the ghosts' rows copied between them.
#pragma once

#include <deque>
#include <vector>

#include "core/exchange.hpp"
#include "core/parallel.hpp"

namespace uqpot {

template <class Real>
class HopStep {
 public:
  explicit HopStep(const Model& model);

  // Adds to `outputs`, whose channels still hold the networks' own energies and forces.
  void run(const Sites& sites, const Outputs& outputs, const Exchange& host, int n_threads);

  double bytes() const;

 private:
  struct Share {  // a thread's
    HopList<Real> list;
    std::vector<Real> gradients;
  };

  void list_pairs(const Sites& sites, cpu::Range range, Share& share) const;
  void pull(HopTask<Real> task, FitShare share, const Outputs& outputs) const;

  const Model& model_;
  const cpu::RunHop<Real> kernel_;
  std::deque<std::vector<Real>> arrays_;
  std::vector<HopWeights<Real>> weights_;  // by fit
  std::vector<Share> shares_;
  std::vector<Real> rows_;
  std::vector<double> energies_;
  ParallelSums parallel_;
};

}  // namespace uqpot
