// The part of a step between the charges and the backward pass. It always runs on the host.
#pragma once

#include <vector>

#include "core/exchange.hpp"
#include "core/long_range/far.hpp"
#include "core/model/long_range.hpp"

namespace uqpot {

class FarStep {
 public:
  struct Given {
    const LongRange& terms;
    const Far& far;
    const int* elements;  // by site
    const Exchange& host;
    bool fine;
    int threads;
  };

  // The potentials start as the charge that each site has gained, and the other arrays as zeros.
  void run(const Given& given, const FarSums& sums);

  // Turns one fit's gains into the centres' charges.
  static void to_charges(const Given& given, int fit, double* gains);

  // The last run's virial of one structure, in the model's energy or in each channel's departure:
  // (3, 3) or (channels, 3, 3).
  std::vector<double> virial(const LongRange& terms, int structure) const;
  std::vector<double> channel_virials(const LongRange& terms, int structure, int n_channels) const;

  // Takes position times force from those, for a host that adds it itself.
  void leave_out_moments(const Far& far, const FarSums& sums);

  bool wants_virial = true;

  double bytes() const;

 private:
  double* virial_of(int structure, int fit) { return &virials_[9 * (structure * n_fits_ + fit)]; }
  void add_term(const Given& given, PairLaw law, int fit, const FarSums::Fit& sums);

  FieldSolver solver_;
  int n_fits_ = 0;
  std::vector<double> sources_, potentials_, virials_;
};

}  // namespace uqpot
