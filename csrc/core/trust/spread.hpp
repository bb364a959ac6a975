// From what the CPU's kernels give for each channel to an atom's force variances and doubt.
#pragma once

#include <algorithm>

#include "core/exchange.hpp"
#include "core/trust/trust.hpp"

namespace uqpot {

// A centre's neighbours inside the cutoff, as the formulas in math/ take them.
struct Near {
  const Sites& sites;
  std::size_t centre;
  double cutoff;

  // Most candidates lie in the skin, and a branch on that would often be mispredicted. So they are
  // first sifted without one. A NaN distance is kept.
  template <class Visit>
  void operator()(Visit visit) const {
    constexpr int kBatch = 256;
    int found[kBatch];
    double squares[kBatch];
    const double* const origin = sites.positions + 3 * centre;
    const int* const candidates = sites.candidates[centre];
    for (int first = 0, total = sites.counts[centre]; first < total; first += kBatch) {
      int count = 0;
      for (int k = first; k < std::min(first + kBatch, total); ++k) {
        found[count] = candidates[k] & sites.index_mask;
        const double* at = sites.positions + 3 * std::size_t(found[count]);
        const double x = at[0] - origin[0], y = at[1] - origin[1], z = at[2] - origin[2];
        squares[count] = x * x + y * y + z * z;
        count += !(squares[count] >= cutoff * cutoff);
      }
      for (int k = 0; k < count; ++k) visit(found[k], sites.elements[found[k]], squares[k]);
    }
  }
};

// See math::Departures.
void form_departures(const Model& model, const Sites& sites, const Outputs& outputs);

void run_second_pass(const math::SecondPass& pass, const Sites& sites, const Exchange& host,
                     int n_threads);

}  // namespace uqpot
