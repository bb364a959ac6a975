// The neighbours that lie inside the cutoff on this step, for a tile of consecutive centres.
#pragma once

#include "cuda/search.hpp"

namespace uqpot::cuda {

// A unit vector and a distance: their values, derivatives with respect to them, or changes in them.
template <class Real>
struct alignas(4 * sizeof(Real)) Polar {
  Vector<Real> unit;
  Real r;

  UQPOT_MEMBER static Polar of(Vector<Real> vector) {
    const Real r = math::sqrt(vector.dot(vector));
    return {vector * (1 / r), r};
  }

  // Its change, when the pair vector changes by `step`.
  UQPOT_MEMBER Polar change(Vector<Real> step) const {
    const Real along = step.dot(unit);
    return {(step - unit * along) * (1 / r), along};
  }

  // The gradient with respect to the pair vector, from the derivatives in `pull`.
  UQPOT_MEMBER Vector<Real> gradient(const Polar& pull) const {
    const Real inverse = 1 / r;
    return pull.unit * inverse + unit * (pull.r - pull.unit.dot(unit) * inverse);
  }
};

// A pair's kind is the centre's element times the number of elements, plus the neighbour's.
struct alignas(8) Link {
  int site, kind;
};

template <class Real>
struct Tile {
  int first, count;  // Row 0 is the centre `first`.
  int* sizes;        // by row; -1 where a site is no centre
  Rows<Polar<Real>> polars;
  Rows<Link> links;
  const int* firsts = nullptr;  // If given, each row's slots lie side by side from there instead.

  constexpr std::size_t at(int row, int slot) const {
    return firsts ? firsts[row] + slot : &links[row][slot] - links.items;
  }
  constexpr Polar<Real>& polar(int row, int slot) const { return polars.items[at(row, slot)]; }
  constexpr Link& link(int row, int slot) const { return links.items[at(row, slot)]; }

  void deal(Dealer& dealer, int capacity) {
    sizes = dealer.take<int>(dealer.n_rows);
    polars = dealer.rows<Polar<Real>>(capacity), links = dealer.rows<Link>(capacity);
  }
};

template <class Real>
struct Gather {
  List list;
  Tile<Real> tile;
  Span<double> reaches;  // by the centre's element

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index, centre = tile.first + row;
    if (list.counts[centre] < 0) return void(tile.sizes[row] = -1);
    const int element = list.points[centre].element;
    const double reach = reaches[element];
    int size = 0;
    list.for_each(centre, [&](int site, int other, Position vector) {
      const double square = vector.dot(vector);
      if (!(square < reach * reach)) return;
      if (square < kCoincidence * kCoincidence) {
        return list.status->raise(GeometryError::kCoincident, centre, site);
      }
      if (size == kMaxNeighbours) return list.status->raise(GeometryError::kCrowded, centre);
      tile.polars[row][size] = Polar<Real>::of(vector.as<Real>());
      tile.links[row][size++] = {site, element * reaches.size + other};
    });
    tile.sizes[row] = size;
  }
};

// Gives `tile` and the arrays that deal(dealer) sets as many rows as the scratch memory allows, and
// calls work() on each tile of the centres in turn.
template <class Real, class Deal, class Work>
void for_each_tile(Tile<Real>& tile, int n_centres, Buffer<char>& scratch, Deal deal, Work work) {
  Dealer one_warp{kWarp};
  deal(one_warp);
  const std::size_t n_warps = std::min(std::max<std::size_t>(kScratchBytes / one_warp.dealt, 2),
                                       whole_warps(n_centres) / kWarp);
  Dealer dealer{n_warps * kWarp, scratch.reserve(n_warps * one_warp.dealt)};
  deal(dealer);
  for (tile.first = 0; tile.first < n_centres; tile.first += dealer.n_rows) {
    tile.count = std::min<int>(dealer.n_rows, n_centres - tile.first);
    work();
  }
}

// Between a tile's rows and a plain (centres, width) array.
template <class To, class From>
struct ReadRows {
  Rows<To> rows;
  const From* plain;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index / rows.width, k = thread.index % rows.width;
    rows[row][k] = To(plain[thread.index]);
  }
};

template <class To, class From>
struct WriteRows {
  Rows<From> rows;
  To* plain;

  UQPOT_MEMBER void operator()(Thread thread) const {
    plain[thread.index] = To(rows[thread.index / rows.width][thread.index % rows.width]);
  }
};

}  // namespace uqpot::cuda
