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
    const double *const positions = sites.positions, *const origin = positions + 3 * centre;
    const double x0 = origin[0], y0 = origin[1], z0 = origin[2], reach = cutoff * cutoff;
    const int* const candidates = sites.candidates[centre];
    const int total = sites.counts[centre], mask = sites.index_mask;
    for (int first = 0; first < total; first += kBatch) {
      int count = 0;
      for (int k = first, end = std::min(first + kBatch, total); k < end; ++k) {
        const int site = candidates[k] & mask;
        const double* at = positions + 3 * std::size_t(site);
        const double x = at[0] - x0, y = at[1] - y0, z = at[2] - z0, square = x * x + y * y + z * z;
        found[count] = site, squares[count] = square;
        count += !(square >= reach);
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
