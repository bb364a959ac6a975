// One centre's triplets inside a cutoff, packed so that each fills a vector lane.
//
// Only about half of a centre's pairs of neighbours lie within the cutoff of each other, and which
// half differs between centres. So here, unlike in the rest of the kernel, lanes hold triplets.
#pragma once

#include "cpu/radials.hpp"
#include "math/triplet.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class TripletList {
 public:
  using Real = math::Scalar<V>;
  using Quad = typename Short<Real, 4>::type;
  static constexpr int W = kLanes<V>;
  static constexpr int kChunk = 32;  // vectors listed at once; the list never outgrows the cache

  // With f the cutoff function, kTapers is f(r_ij) f(r_ik), and its derivatives follow it.
  enum Column { kFirst, kSecond, kCos, kTapers, kFirstSlope, kSecondSlope, kEnds, kColumns };

  TripletList(const Block<V>& block, const Radials<V>& radials)
      : block_(block), radials_(radials) {}

  // Finds the neighbours of one of the block's centres that the group reads.
  void start(const TripletGroup& group, int lane) {
    const Real radius = Real(block_.plan->cutoffs[group.cutoff]);
    slots.reserve(block_.stride());
    directions.reserve(block_.stride());
    n_neighbours = 0;
    const auto collect = [&](int channel) {
      const int first = n_neighbours, end = block_.first_slot[channel + 1];
      int count = first;
      for (int slot = block_.first_slot[channel]; slot < end; ++slot) {
        slots[count] = slot;
        count += block_.slots[slot].r[lane] < radius;
      }
      n_neighbours = count;
      return Side{first, count - first};
    };
    long_ = short_ = collect(group.channel_a);
    one_side_ = group.channel_a == group.channel_b;
    if (!one_side_) short_ = collect(group.channel_b);
    if (short_.count > long_.count) std::swap(short_, long_);
    limit_ = group.closed ? radius * radius : 8 * radius * radius;
    if (short_.count > 0) lay_out(group, lane);
  }

  // Fills the columns again and again, and calls visit(count) each time. Two vectors of
  // null triplets follow the last.
  template <bool Slopes, class Visit>
  void sweep(Visit visit) {
    // Row s pairs each j of the long side with j + s of the short, which wraps round. Rows are then
    // full, and consecutive triplets share no neighbour, so sums onto those do not wait in turn.
    const int n_rows = one_side_ ? long_.count / 2 : short_.count;
    const Real* const ring = table_.data() + (one_side_ ? 1 : long_.count);
    int count = 0;
    for (int row = 0; row < n_rows; ++row) {
      const bool repeats = one_side_ && 2 * (row + 1) == long_.count;
      const int length = repeats ? n_rows : long_.count;
      for (int j = 0; j < length; j += W) {
        const unsigned present = (1u << std::min(length - j, W)) - 1;
        count += append<Slopes>(table_.data() + j, ring + row + j, present, count);
        if (count < kChunk * W) continue;
        visit(kChunk * W);
        count -= kChunk * W;
        for (V* column : columns) column[0] = column[kChunk];
      }
    }
    constexpr Real null[kColumns] = {1, 1};
    for (int column = 0; column < kColumns; ++column) {
      const V padding = null[column] - V{};
      for (int k = 0; k < 2; ++k) std::memcpy(reals(column) + count + k * W, &padding, sizeof(V));
    }
    visit(count);
  }

  // A triplet's two neighbours, as indices into `slots` and `directions`.
  std::pair<int, int> ends(int triplet) const {
    std::uint16_t both[2];
    std::memcpy(both, reinterpret_cast<const Real*>(columns[kEnds]) + triplet, sizeof both);
    return {both[0], both[1]};
  }

  V columns[kColumns][kChunk + 2] = {};
  int n_neighbours = 0;
  Scratch<int> slots;
  Scratch<Quad> directions;  // the unit vector, then 0

 private:
  static_assert(kMaxNeighbours < 1 << 16);
  enum Field { kX, kY, kZ, kR, kTaper, kSlope, kIndex, kFields };
  struct Side {
    int first, count;
  };

  Real* reals(int column) { return reinterpret_cast<Real*>(columns[column]); }

  // The table has a row per field: the long side, then the short side over and over.
  void lay_out(const TripletGroup& group, int lane) {
    const int ring = one_side_ ? long_.count / 2 : long_.count + short_.count;
    const std::size_t pitch = pitch_ = long_.count + ring + W;
    Real* out = table_.reserve(kFields * pitch);
    const math::Sloped<V>* tapers = radials_.tapers(group.cutoff);
    const auto put = [&](int index) {
      const Slot<V>& u = block_.slots[slots[index]];
      const math::Sloped<V>& taper = tapers[slots[index]];
      const Real fields[] = {u.x[lane], u.y[lane],         u.z[lane],
                             u.r[lane], taper.value[lane], taper.slope[lane]};
      for (int field = 0; field < kIndex; ++field) out[field * pitch] = fields[field];
      const math::Scalar<math::Bits<V>> bits = index;
      std::memcpy(out++ + kIndex * pitch, &bits, sizeof bits);
      directions[index] = Quad{fields[kX], fields[kY], fields[kZ], 0};
    };
    for (int j = 0; j < long_.count; ++j) put(long_.first + j);
    for (int k = 0, next = 0; k < ring; ++k) {
      put(short_.first + next);
      next = next + 1 < short_.count ? next + 1 : 0;
    }
  }

  template <bool Slopes>
  int append(const Real* first, const Real* second, unsigned present, int count) {
    const std::size_t pitch = pitch_;
    const auto j = [&](Field field) { return load<V>(first + field * pitch); };
    const auto k = [&](Field field) { return load<V>(second + field * pitch); };
    const V cos = j(kX) * k(kX) + j(kY) * k(kY) + j(kZ) * k(kZ), a = j(kR), b = k(kR);
    const V taper_a = j(kTaper), taper_b = k(kTaper);
    const unsigned kept = present & lanes_less(math::third_side_squared(a, b, cos), limit_ - V{});
    const auto keep = [&](Column column, V value) {
      store_kept(reals(column) + count, value, kept);
    };
    keep(kFirst, a);
    keep(kSecond, b);
    keep(kCos, cos);
    keep(kTapers, taper_a * taper_b);
    if constexpr (Slopes) {
      keep(kFirstSlope, j(kSlope) * taper_b);
      keep(kSecondSlope, taper_a * k(kSlope));
      keep(kEnds, V(math::Bits<V>(j(kIndex)) | math::Bits<V>(k(kIndex)) << 16));
    }
    return __builtin_popcount(kept);
  }

  const Block<V>& block_;
  const Radials<V>& radials_;
  Side long_{}, short_{};
  bool one_side_ = true;
  Real limit_ = 0;  // of r_jk^2
  std::size_t pitch_ = 0;
  Scratch<Real> table_;
};

}  // namespace
}  // namespace uqpot::cpu
