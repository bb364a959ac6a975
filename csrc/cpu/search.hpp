// The inner loop of the neighbour search.
#pragma once

#include "cpu/lanes.hpp"

namespace uqpot::cpu {
namespace {

int* select_near(const Columns& sorted, int centre, int begin, int end, double radius, int* out) {
  constexpr int W = kLanes<Floats>, Half = kLanes<Doubles>;
  static_assert(W <= Columns::kPadding);
  const double x0 = sorted.x[centre], y0 = sorted.y[centre], z0 = sorted.z[centre];
  const Doubles limit = math::constant<Doubles>(radius * radius);
  const auto near = [&](int first) {
    const Doubles x = load<Doubles>(sorted.x + first) - x0,
                  y = load<Doubles>(sorted.y + first) - y0,
                  z = load<Doubles>(sorted.z + first) - z0;
    return lanes_less(x * x + y * y + z * z, limit);
  };
  for (int first = begin; first < end; first += W) {
    unsigned mask = (near(first) | near(first + Half) << Half) & ~(~0u << std::min(end - first, W));
    if (unsigned(centre - first) < unsigned(W)) mask &= ~(1u << (centre - first));
    Floats sites;
    std::memcpy(&sites, sorted.sites + first, sizeof sites);
    float kept[W + 1];
    store_kept(kept, sites, mask);
    std::memcpy(out, kept, sizeof sites);
    out += __builtin_popcount(mask);
  }
  return out;
}

}  // namespace
}  // namespace uqpot::cpu
