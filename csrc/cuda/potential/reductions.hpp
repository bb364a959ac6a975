// What follows once every tile has added its share: departures, variances and sums over frames.
#pragma once

#include <cstring>

#include "core/model/model.hpp"
#include "cuda/search.hpp"
#include "math/doubt.hpp"
#include "math/far_sums.hpp"

namespace uqpot::cuda {

struct AddFarSums : math::AddFarSums {
  UQPOT_MEMBER void operator()(Thread thread) const { of_centre(thread.index); }
};

// In these three a thread takes a site, and a group one component.
struct EnergyDepartures : math::Departures {
  UQPOT_MEMBER void operator()(Thread thread) const { of_energies(thread.index); }
};

struct ForceDepartures : math::Departures {
  UQPOT_MEMBER void operator()(Thread thread) const { of_forces(thread.index, thread.group); }
};

struct StrainDepartures : math::Departures {
  double* gradients;

  UQPOT_MEMBER void operator()(Thread thread) const {
    of_column(gradients, 6, thread.index, thread.group);
  }
};

// One of the second pass's two steps.
template <bool Last>
struct RunSecondPass {
  List list;
  math::SecondPass pass;
  Rows<double> measures{};  // scratch of the first

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int centre = thread.index, own = list.points[centre].element;
    if (list.counts[centre] < 0) return;
    const auto for_each_neighbour = [&](auto visit) {
      list.for_each(centre, [&](int site, int element, Position vector) {
        const double square = vector.dot(vector);
        if (!(square >= pass.layout.cutoff * pass.layout.cutoff)) visit(site, element, square);
      });
    };
    if constexpr (Last) {
      pass.finish(centre, own, for_each_neighbour);
    } else {
      pass.set_local(centre, own, for_each_neighbour, measures[centre]);
    }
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
