// Each centre's triplets inside a cutoff, packed so that each fills a vector lane.
//
// Only about half of a centre's pairs of neighbours lie within the cutoff of each other, and which
// half differs between centres. So here, unlike in the rest of the kernel, lanes hold triplets.
#pragma once

#include "cpu/fixed/radials.hpp"
#include "math/fixed/triplet.hpp"

namespace uqpot::cpu {
namespace {

// Some or all of the triplets of one centre and one group. Null triplets pad it to an even number
// of vectors.
template <class V>
struct TripletRun {
  using Quad = typename Short<math::Scalar<V>, 4>::type;
  // Vectors in a column. An odd number spreads the columns over the cache.
  static constexpr int kRoom = 65536 / kLanes<V> + 5;
  enum Column {
    kFirst,
    kSecond,
    kThird,
    kCos,
    kWeight,
    kAlongFirst,
    kAlongSecond,
    kAlongThird,
    kEnds,
    kColumns
  };

  V& at(int column, int vector) const { return columns[column * kRoom + vector]; }

  math::Triangle<V> triangle(int k) const {
    return {at(kFirst, k),  at(kSecond, k),     at(kThird, k),       at(kCos, k),
            at(kWeight, k), at(kAlongFirst, k), at(kAlongSecond, k), at(kAlongThird, k)};
  }

  // A triplet's two neighbours, as indices into `slots` and `directions`.
  std::pair<int, int> ends(int triplet) const {
    std::uint16_t both[2];
    std::memcpy(both, reinterpret_cast<math::Scalar<V>*>(&at(kEnds, 0)) + triplet, sizeof both);
    return {both[0], both[1]};
  }

  const TripletGroup* group;
  int lane, n_neighbours, count;
  int* slots;
  Quad* directions;  // the unit vector, then 1
  V* columns;
};

template <class V>
class TripletList {
 public:
  using Real = math::Scalar<V>;
  using Run = TripletRun<V>;
  static constexpr int W = kLanes<V>;

  TripletList(const Block<V>& block, const Radials<V>& radials)
      : block_(block), radials_(radials) {}

  // Lists the block's triplets, and calls visit(run) on each run.
  template <class Visit>
  void list(Visit visit) {
    runs_.clear();
    all_kept_ = true;
    std::size_t room = 0;
    for (const TripletGroup& group : block_.plan->triplets) {
      room += W * (width(group.channel_a) + width(group.channel_b) + 1);
    }
    if (room == 0) return;
    Run run{};
    run.slots = slots_.reserve(room);
    run.directions = directions_.reserve(room);
    run.columns = columns_.reserve(Run::kColumns * Run::kRoom);
    for (const TripletGroup& group : block_.plan->triplets) {
      run.group = &group;
      for (run.lane = 0; run.lane < block_.n_centres; ++run.lane) {
        find_neighbours(run);
        if (short_.count > 0) list_centre(run, visit);
        run.slots += run.n_neighbours;
        run.directions += run.n_neighbours;
      }
    }
  }

  // The same runs again. They are listed anew only if there were too many to keep.
  template <class Visit>
  void repeat(Visit visit) {
    if (!all_kept_) return list(visit);
    for (const Run& run : runs_) visit(run);
  }

 private:
  static_assert(kMaxNeighbours < 1 << 16);
  enum Field { kX, kY, kZ, kR, kTaper, kSlope, kIndex, kFields };
  struct Side {
    int first, count;
  };

  int width(int channel) const {
    return block_.first_slot[channel + 1] - block_.first_slot[channel];
  }

  void find_neighbours(Run& run) {
    const TripletGroup& group = *run.group;
    const Real radius = Real(block_.plan->cutoffs[group.cutoff]);
    const Slot<V>* const slots = block_.slots.data();
    int* const found = run.slots;
    int count = 0;
    const auto collect = [&, lane = run.lane](int channel) {
      const int first = count, end = block_.first_slot[channel + 1];
      for (int slot = block_.first_slot[channel]; slot < end; ++slot) {
        found[count] = slot;
        count += slots[slot].r[lane] < radius;
      }
      return Side{first, count - first};
    };
    long_ = short_ = collect(group.channel_a);
    if (group.channel_a != group.channel_b) short_ = collect(group.channel_b);
    if (short_.count > long_.count) std::swap(short_, long_);
    run.n_neighbours = count;
  }

  // Row s pairs each j of the long side with j + s of the short, which wraps round. Rows are then
  // full, and consecutive triplets share no neighbour, so sums onto those do not wait in turn.
  template <class Visit>
  void list_centre(Run& run, Visit visit) {
    const bool one_side = run.group->channel_a == run.group->channel_b;
    const int n = long_.count, n_rows = one_side ? n / 2 : short_.count;
    const std::size_t pitch = lay_out(run, one_side ? n_rows : n + n_rows);
    const Real *const table = table_.data(), *const ring = table + (one_side ? 1 : n);
    const math::Cutoff<Real> cutoff = radials_.cutoff(run.group->cutoff);
    const V limit = math::constant<V>((run.group->closed ? 1 : 8) * cutoff.radius * cutoff.radius);
    for (int row = 0; row < n_rows;) {
      const int spare = (Run::kRoom - 4 - int(run.columns - columns_.data())) * W - n;
      if (spare < 0) {
        run.columns = columns_.data();
        all_kept_ = false;
        runs_.clear();
        continue;
      }
      Real* const out = reinterpret_cast<Real*>(run.columns);
      int count = 0;
      for (; row < n_rows && count <= spare; ++row) {
        const int length = one_side && 2 * (row + 1) == n ? n_rows : n;  // The rest would repeat.
        for (int j = 0; j < length; j += W) {
          const unsigned present = (1u << std::min(length - j, W)) - 1;
          count += append(table + j, ring + row + j, pitch, present, limit, out + count);
        }
      }
      run.count = count;
      const int n_vectors = complete(run, cutoff);
      visit(runs_.emplace_back(run));
      run.columns += n_vectors;
    }
  }

  // The table has a row per field: the long side, then `ring` entries that go round the short.
  std::size_t lay_out(const Run& run, int ring) {
    const std::size_t pitch = (long_.count + ring + 2 * W - 1) / W * W;  // Rows start aligned.
    Real* out = table_.reserve(kFields * pitch);
    const math::Sloped<V>* const tapers = radials_.tapers(run.group->cutoff);
    const Slot<V>* const slots = block_.slots.data();
    const auto put = [&, lane = run.lane, found = run.slots, directions = run.directions](
                         Side side, int count) {
      for (int index = side.first; index < side.first + count; ++index, ++out) {
        const Slot<V>& u = slots[found[index]];
        const math::Sloped<V>& taper = tapers[found[index]];
        const Real fields[] = {u.x[lane], u.y[lane],         u.z[lane],
                               u.r[lane], taper.value[lane], taper.slope[lane]};
        for (int field = 0; field < kIndex; ++field) out[field * pitch] = fields[field];
        const math::Scalar<math::Bits<V>> bits = index;
        std::memcpy(out + kIndex * pitch, &bits, sizeof bits);
        directions[index] = typename Run::Quad{fields[kX], fields[kY], fields[kZ], 1};
      }
    };
    put(long_, long_.count);
    for (int left = ring; left > 0; left -= short_.count) put(short_, std::min(left, short_.count));
    return pitch;
  }

  // Leaves f(r_ij) f(r_ik) and its derivatives where the whole weight and its own will be.
  static int append(const Real* first, const Real* second, std::size_t pitch, unsigned present,
                    V limit, Real* out) {
    const auto j = [&](Field field) { return load<V>(first + field * pitch); };
    const auto k = [&](Field field) { return load<V>(second + field * pitch); };
    const V cos = j(kX) * k(kX) + j(kY) * k(kY) + j(kZ) * k(kZ), a = j(kR), b = k(kR);
    const V taper_a = j(kTaper), taper_b = k(kTaper);
    const unsigned kept = present & lanes_less(math::third_side_squared(a, b, cos), limit);
    const auto keep = [&](int column, V value) {
      store_kept(out + column * Run::kRoom * W, value, kept);
    };
    keep(Run::kFirst, a);
    keep(Run::kSecond, b);
    keep(Run::kCos, cos);
    keep(Run::kWeight, taper_a * taper_b);
    keep(Run::kAlongFirst, j(kSlope) * taper_b);
    keep(Run::kAlongSecond, taper_a * k(kSlope));
    keep(Run::kEnds, V(math::Bits<V>(j(kIndex)) | math::Bits<V>(k(kIndex)) << 16));
    return __builtin_popcount(kept);
  }

  // Pads the run and adds the third sides. Returns its length in vectors.
  static int complete(const Run run, const math::Cutoff<Real>& cutoff) {
    const int n_vectors = (run.count + 2 * W - 1) / (2 * W) * 2;
    for (int column = 0; column < Run::kEnds; ++column) {
      const V null = math::constant<V>(column <= Run::kSecond ? 1 : 0);
      Real* end = reinterpret_cast<Real*>(&run.at(column, 0)) + run.count;
      for (int k = 0; k < 2; ++k) std::memcpy(end + k * W, &null, sizeof null);
    }
    const auto weigh = [&](auto third_taper) __attribute__((always_inline)) {
      for (int k = 0; k < n_vectors; ++k) {
        math::Triangle<V> triangle = run.triangle(k);
        triangle.include(third_taper(triangle.third));
        run.at(Run::kWeight, k) = triangle.weight;
        run.at(Run::kAlongFirst, k) = triangle.along_first;
        run.at(Run::kAlongSecond, k) = triangle.along_second;
        run.at(Run::kAlongThird, k) = triangle.along_third;
      }
    };
    const bool closed = run.group->closed;
    for (int k = 0; k < n_vectors; ++k) {
      run.at(Run::kThird, k) = closed
                                   ? math::third_side(run.at(Run::kFirst, k),
                                                      run.at(Run::kSecond, k), run.at(Run::kCos, k))
                                   : V{};
    }
    if (closed) {
      with_shape(cutoff, [&](const math::Cutoff<Real>& known) __attribute__((always_inline)) {
        weigh([&](V r) __attribute__((always_inline)) { return math::cutoff_function(known, r); });
      });
    } else {
      weigh([](V) { return math::Sloped<V>{math::constant<V>(1), V{}}; });
    }
    return n_vectors;
  }

  const Block<V>& block_;
  const Radials<V>& radials_;
  Side long_{}, short_{};
  std::vector<Run> runs_;
  bool all_kept_ = true;
  Scratch<int> slots_;
  Scratch<typename Run::Quad> directions_;
  Scratch<V> columns_;
  Scratch<Real> table_;
};

}  // namespace
}  // namespace uqpot::cpu
