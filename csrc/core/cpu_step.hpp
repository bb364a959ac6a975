// One step of a model on the CPU: its passes in order, each shared between threads.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/hop/step.hpp"
#include "core/long_range/far_step.hpp"
#include "core/parallel.hpp"

namespace uqpot {

class CpuStep {
 public:
  // It refers to all three.
  CpuStep(const Model& model, const bool& double_precision, const int& threads)
      : model_(model), double_precision_(double_precision), threads_(threads) {}

  // The long-range terms, the networks and then the second hop.
  void run(const Sites& sites, Outputs outputs, const Exchange& host, const Far& far);

  // These two are described in Engine.
  void local_energies(const Sites& sites, double* energies);
  void born_charges(const Sites& sites, const Exchange& host, const Far& far, double* charges);

  double term_bytes() const;

 private:
  const std::vector<std::unique_ptr<cpu::PotentialKernel>>& kernels(int n_threads);
  FarSums far_sums(const Sites& sites, const Outputs& outputs);
  Sites find_gains(const Sites& sites, const FarSums& sums);
  void add_far_virials(const Far& far, const FarSums& sums);
  template <class Real>
  void hop(const Sites& sites, const Outputs& outputs, const Exchange& host);

  const Model& model_;
  const bool& double_precision_;
  const int& threads_;
  std::vector<std::unique_ptr<cpu::PotentialKernel>> kernels_[2];  // by precision, then thread
  ParallelSums parallel_;
  FarStep far_step_;
  std::pair<std::optional<HopStep<float>>, std::optional<HopStep<double>>> hops_;
  std::vector<cpu::Shortlist> shortlists_;  // by thread
  std::vector<int> counts_;
  std::vector<const int*> rows_;
  std::vector<double> far_sums_;
  std::vector<double> forces_;  // for a twin whose host wants sigma alone
};

}  // namespace uqpot
