// Adds a block's pair gradients to the host's per-site arrays, in double precision.
#pragma once

#include "cpu/block.hpp"

namespace uqpot::cpu {
namespace {

// The first three of each site's `Width` forces gain minus the gradient in its position.
template <int Width = 3, class V>
void add_forces(const Block<V>& block, const Pull<V>* pulls, double* forces) {
  for (int lane = 0; lane < block.n_centres; ++lane) {
    double sum_x = 0, sum_y = 0, sum_z = 0;
    for (int slot = 0; slot < block.n_slots; ++slot) {
      const double x = pulls[slot].x[lane], y = pulls[slot].y[lane], z = pulls[slot].z[lane];
      double* force = forces + Width * std::size_t(block.site(slot, lane));
      force[0] -= x, force[1] -= y, force[2] -= z;
      sum_x += x, sum_y += y, sum_z += z;
    }
    double* force = forces + Width * std::size_t(block.centres[lane]);
    force[0] += sum_x, force[1] += sum_y, force[2] += sum_z;
  }
}

// The same for forces (sites, n_sets, 3), whose rows are wide enough to be added as vectors.
template <class V>
void add_set_forces(const Block<V>& block, const Pull<V>* gradients, int n_sets, V* totals,
                    double* forces) {
  if (n_sets == 1) return add_forces(block, gradients, forces);
  const int width = 3 * n_sets;
  const auto subtract = [&](int slot, auto column) {
    for_each_row<V>(block.n_centres, 0, width, column, [&](int lane, int first, auto part) {
      double* row = forces + std::size_t(block.site(slot, lane)) * width + first;
      decltype(part) sum;
      std::memcpy(&sum, row, sizeof sum);
      sum -= part;
      std::memcpy(row, &sum, sizeof sum);
    });
  };
  std::fill_n(totals, width, V{});
  for (int slot = 0; slot < block.n_slots; ++slot) {
    subtract(slot, [&](int k) {
      const V value = (&gradients[k / 3 * block.stride() + slot].x)[k % 3];
      totals[k] -= value;
      return value;
    });
  }
  subtract(block.n_slots, [&](int k) { return totals[k]; });
}

// Each pair's virial, minus its vector times its gradient, goes by `share` to the neighbour and
// otherwise to the centre.
template <class V>
void add_virials(const Block<V>& block, const Sites& sites, const Pull<V>* pulls, double share,
                 double* virials) {
  for (int lane = 0; lane < block.n_centres; ++lane) {
    const std::size_t centre = block.centres[lane];
    for (int slot = 0; slot < block.n_slots; ++slot) {
      const std::size_t site = block.site(slot, lane);
      const double gradient[] = {pulls[slot].x[lane], pulls[slot].y[lane], pulls[slot].z[lane]};
      for (int a = 0; a < 3; ++a) {
        const double vector = sites.positions[3 * site + a] - sites.positions[3 * centre + a];
        for (int b = 0; b < 3; ++b) {
          virials[9 * site + 3 * a + b] -= share * vector * gradient[b];
          virials[9 * centre + 3 * a + b] -= (1 - share) * vector * gradient[b];
        }
      }
    }
  }
}

}  // namespace
}  // namespace uqpot::cpu
