// What follows once every tile has added its share: departures, variances and sums over frames.
#pragma once

#include <cstring>

#include "core/model.hpp"
#include "cuda/search.hpp"
#include "math/spread.hpp"

namespace uqpot::cuda {

// A thread takes a row, and a group one of the numbers that each network has in it.
struct FormDepartures {
  double* rows;
  int width, n_networks, step;

  UQPOT_MEMBER void operator()(Thread thread) const {
    math::to_departures(rows + std::size_t(thread.index) * width + thread.group, n_networks, step);
  }
};

struct Subtract {
  Position* from;
  const Position* taken;

  UQPOT_MEMBER void operator()(Thread thread) const {
    from[thread.index] = from[thread.index] - taken[thread.index];
  }
};

struct SetVariances {
  List list;
  SpreadLayout layout;
  double cutoff;
  const double *force_scales, *spreads, *channel_forces;
  const double* novelty;  // null unless it widens
  Variance* variances;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const std::size_t centre = thread.index;
    if (list.counts[centre] < 0) return;
    const double* forces = channel_forces + 3 * centre * layout.force_channels();
    double twin = 0;
    if (layout.twin) {
      math::TwinVariance variance(forces, cutoff);
      list.for_each(thread.index, [&](std::size_t site, int, Position vector) {
        variance.include(channel_forces + 3 * site, vector.dot(vector));
      });
      twin = variance.value();
    }
    math::calibrated_variances(layout, spreads + centre * layout.size(), forces, twin,
                               force_scales[list.points[centre].element],
                               novelty ? novelty[centre] : 1, variances + 3 * centre);
  }
};

// A group takes a column of `rows`, which go by centre. A warp within one frame adds just once.
struct SumByFrame {
  using Cooperative = void;
  const Point* points;
  int n_centres, width;
  const double* rows;
  double* totals;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int centre = thread.index, first = centre / kWarp * kWarp;
    const bool inside = centre < n_centres;
    const double own = inside ? rows[std::size_t(centre) * width + thread.group] : 0;
    double total = own;
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      total += shuffle_down(total, distance);
    if (!inside) return;
    const int last = math::smaller(first + kWarp, n_centres) - 1;
    const bool shared = points[first].frame == points[last].frame;
    if (shared && centre != first) return;
    atomic_add(totals + std::size_t(points[centre].frame) * width + thread.group,
               shared ? total : own);
  }
};

struct MarkCores {
  List list;
  const double* core_reaches;  // by kind of pair
  int n_elements;
  double cutoff;
  double* marks;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int centre = thread.index, first_kind = list.points[centre].element * n_elements;
    bool inside = false;
    list.for_each(centre, [&](int, int element, Position vector) {
      const double reach = core_reaches[first_kind + element];
      inside |= vector.dot(vector) < reach * reach;
    });
    if (!inside) return;
    atomic_add(marks + centre, 1.0);
    list.for_each(centre, [&](int site, int, Position vector) {
      if (vector.dot(vector) < cutoff * cutoff) atomic_add(marks + site, 1.0);
    });
  }
};

// Positive doubles are in the order of their bits, which an atomic maximum takes.
struct FindCloseness {
  List list;
  int n_elements;
  unsigned long long* largest;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const Point own = list.points[thread.index];
    const std::size_t row = (std::size_t(own.frame) * n_elements + own.element) * n_elements;
    list.for_each(thread.index, [&](int, int element, Position vector) {
      const double closeness = 1 / vector.dot(vector);
      unsigned long long bits;
      memcpy(&bits, &closeness, sizeof bits);
      if (bits > largest[row + element]) atomic_max(largest + row + element, bits);
    });
  }
};

}  // namespace uqpot::cuda
