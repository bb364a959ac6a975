// A block of centres of one element, one in each vector lane, and their neighbours.
//
// Slot s holds the s-th neighbour of every lane, so all later arithmetic is lane by lane, with no
// shuffles. A lane with fewer neighbours is padded with a point beyond the cutoff.
#pragma once

#include "cpu/sieve.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
struct Slot {
  V x, y, z;  // unit vector from the centre
  V r;
};

// A quantity's derivatives with respect to a slot's distance and unit vector, or a step in those.
template <class V>
struct Pull {
  V x, y, z, r;
};

// From a slot that holds a pair vector in x, y and z.
template <class V>
UQPOT_INLINE Slot<V> normalised(const Slot<V>& d) {
  const V r = math::sqrt(d.x * d.x + d.y * d.y + d.z * d.z), inverse = math::Scalar<V>(1) / r;
  return {d.x * inverse, d.y * inverse, d.z * inverse, r};
}

// The gradient with respect to the pair vector, in x, y and z. `inverse` is 1 / u.r.
template <class V>
UQPOT_INLINE Pull<V> cartesian(const Slot<V>& u, V inverse, const Pull<V>& pull) {
  const V along = pull.r - (pull.x * u.x + pull.y * u.y + pull.z * u.z) * inverse;
  return {pull.x * inverse + along * u.x, pull.y * inverse + along * u.y,
          pull.z * inverse + along * u.z, pull.r};
}

// The transpose: the change of a slot when its pair vector takes a step.
template <class V>
UQPOT_INLINE Pull<V> polar_step(const Slot<V>& u, const V (&step)[3]) {
  const V along = u.x * step[0] + u.y * step[1] + u.z * step[2], inverse = math::Scalar<V>(1) / u.r;
  return {(step[0] - along * u.x) * inverse, (step[1] - along * u.y) * inverse,
          (step[2] - along * u.z) * inverse, along};
}

template <class V>
class Block {
 public:
  using Real = math::Scalar<V>;
  static constexpr int W = kLanes<V>;

  // With `smooth`, no function notices a neighbour that rounding takes across the cutoff.
  explicit Block(const Descriptor& descriptor, bool smooth = false)
      : descriptor_(descriptor), smooth_(smooth), waiting_(descriptor.plans.size()) {}

  // Fills this block again and again, and calls process() each time, until the range is used up.
  template <class Process>
  void sweep(const Sites& sites, Range range, Process process) {
    const FlushSubnormals flush;
    const auto launch = [&](int centre_element) {
      gather(sites, centre_element);
      process();
      waiting_[centre_element].count = 0;
    };
    for (Queue& queue : waiting_) queue.count = 0;
    for (int index = range.begin; index < range.end; ++index) {
      const int centre = sites.centres[index];
      Queue& queue = waiting_[sites.elements[centre]];
      queue.centres[queue.count++] = centre;
      if (queue.count == W) launch(sites.elements[centre]);
    }
    for (int rest = 0; rest < int(waiting_.size()); ++rest) {
      if (waiting_[rest].count > 0) launch(rest);
    }
  }

  // The site in a slot, or the lane's own centre where the slot is padding.
  int site(int slot, int lane) const { return sites_[slot * W + lane]; }

  int element_in(int slot, int lane) const { return elements_[site(slot, lane)]; }

  void list_neighbours(Shortlist& list) const {
    for (int lane = 0; lane < n_centres; ++lane)
      list.add(centres[lane], ends_[lane], ends_[lane + 1]);
  }

  // Turns pulls into the gradient with respect to each pair vector, in x, y and z.
  void to_cartesian(Pull<V>* pulls, int n_sets) const {
    for (int slot = 0; slot < n_slots; ++slot) {
      const Slot<V> u = slots[slot];
      const V inverse = Real(1) / u.r;
      for (int set = 0; set < n_sets; ++set) {
        Pull<V>& pull = pulls[set * stride() + slot];
        pull = cartesian(u, inverse, pull);
      }
    }
  }

  // Per-slot arrays have this length: a last slot is padding in every lane.
  std::size_t stride() const { return n_slots + 1; }

  int element = 0, n_centres = 0, n_slots = 0;
  const ElementPlan* plan = nullptr;
  int centres[W];
  std::vector<int> first_slot;  // by channel, and one past the last
  Scratch<Slot<V>> slots;

 private:
  struct Queue {
    int count = 0;
    int centres[W];
  };
  struct Ranked {
    double square;
    int site;
  };

  void gather(const Sites& sites, int centre_element) {
    element = centre_element;
    elements_ = sites.elements;
    plan = &descriptor_.plans[element];
    n_centres = waiting_[element].count;
    std::size_t n_candidates = 1;
    for (int lane = 0; lane < W; ++lane) {
      centres[lane] = waiting_[element].centres[lane < n_centres ? lane : 0];
      n_candidates += sites.counts[centres[lane]];
    }
    int** const ends = ends_;
    ends[0] = found_.reserve(n_candidates + 2 * W);
#if defined(UQPOT_X86_INTRINSICS)
    if constexpr (math::kSingle<V>) {
      if (smooth_ && plan->channels.size() == 1) return gather_by_vectors(sites);
    }
#endif
    for (int lane = 0; lane < W; ++lane) {
      ends[lane + 1] = lane < n_centres ? select(sites, centres[lane], ends[lane]) : ends[lane];
      if (!plan->compact.empty()) sort(sites, centres[lane], ends[lane], ends[lane + 1]);
    }
    size_channels(sites, ends);
    fill_slots(sites, ends);
    normalise();
  }

#if defined(UQPOT_X86_INTRINSICS)
  // Where any neighbour may take any slot, each lane fills rows of its own, which are transposed.
  void gather_by_vectors(const Sites& sites) {
    int most = 0;
    for (int centre : centres) most = std::max(most, sites.counts[centre]);
    const std::size_t pitch = (most / W + 2) * W;
    Real* const rows = rows_.reserve(3 * W * pitch);
    n_slots = 0;
    for (int lane = 0; lane < W; ++lane) {
      const int centre = centres[lane];
      require_finite(sites, centre);
      const int count = lane < n_centres ? sieve_.sift(sites, centre, plan->reach, ends_[lane],
                                                       rows + 3 * lane * pitch, pitch)
                                         : 0;
      if (count > kMaxNeighbours) throw GeometryError(GeometryError::kCrowded, centre);
      ends_[lane + 1] = ends_[lane] + count, n_slots = std::max(n_slots, count);
    }
    first_slot.assign({0, n_slots});
    Slot<V>* const slot_data = slots.reserve(stride() + W);
    int* const site_data = sites_.reserve((stride() + W) * W);
    V counts, own;
    for (int lane = 0; lane < W; ++lane) counts[lane] = Real(ends_[lane + 1] - ends_[lane]);
    std::memcpy(&own, centres, sizeof own);
    for (int first = 0; first <= n_slots; first += W) {
      V parts[4][W];
      for (int lane = 0; lane < W; ++lane) {
        for (int k = 0; k < 3; ++k) parts[k][lane] = load<V>(rows + (3 * lane + k) * pitch + first);
        std::memcpy(&parts[3][lane], std::min(ends_[lane] + first, ends_[W]), sizeof(V));
      }
      for (V* part : parts) transpose(part, part);
      for (int k = 0; k < W; ++k) {
        const auto is_pair = Real(first + k) < counts;
        slot_data[first + k] = {is_pair ? parts[0][k] : math::constant<V>(2 * plan->reach),
                                is_pair ? parts[1][k] : V{}, is_pair ? parts[2][k] : V{}, V{}};
        const V found = is_pair ? parts[3][k] : own;
        std::memcpy(site_data + (first + k) * W, &found, sizeof found);
      }
    }
    normalise();
  }

  Sieve sieve_;
  Scratch<Real> rows_;
#endif

  static void require_finite(const Sites& sites, int centre) {
    const double* at = sites.positions + 3 * std::size_t(centre);
    if (!std::isfinite(at[0] + at[1] + at[2]))
      throw GeometryError(GeometryError::kNotFinite, centre);
  }

  // Appends the neighbours inside the cutoff, and any at a NaN distance, without branching.
  int* select(const Sites& sites, int centre, int* out) const {
    const double* positions = sites.positions;
    const double* origin = positions + 3 * std::size_t(centre);
    const double x0 = origin[0], y0 = origin[1], z0 = origin[2], reach2 = plan->reach * plan->reach;
    require_finite(sites, centre);
    const int* const first = out;
    const int* candidates = sites.candidates[centre];
    const int count = sites.counts[centre], mask = sites.index_mask;
    if (sites.sifted) return std::copy_n(candidates, count, out);
    for (int index = 0; index < count; ++index) {
      const int site = candidates[index] & mask;
      const double* position = positions + 3 * std::size_t(site);
      const double x = position[0] - x0, y = position[1] - y0, z = position[2] - z0;
      *out = site;
      out += !(x * x + y * y + z * z >= reach2);
    }
    if (out - first > kMaxNeighbours) throw GeometryError(GeometryError::kCrowded, centre);
    return out;
  }

  // By distance. A NaN, which normalise() reports, goes first.
  void sort(const Sites& sites, int centre, int* begin, int* end) {
    const double* origin = sites.positions + 3 * std::size_t(centre);
    Ranked* const ranked = ranked_.reserve(end - begin);
    for (int k = 0; k < end - begin; ++k) {
      const double* position = sites.positions + 3 * std::size_t(begin[k]);
      const double x = position[0] - origin[0], y = position[1] - origin[1];
      const double z = position[2] - origin[2], square = x * x + y * y + z * z;
      ranked[k] = {square > 0 ? square : 0, begin[k]};
    }
    std::sort(ranked, ranked + (end - begin),
              [](Ranked a, Ranked b) { return a.square < b.square; });
    for (int k = 0; k < end - begin; ++k) begin[k] = ranked[k].site;
  }

  int channel_of(const Sites& sites, int site) const {
    return descriptor_.channel_of_element[sites.elements[site]];
  }

  void size_channels(const Sites& sites, int* const* ends) {
    const int n_channels = int(plan->channels.size());
    first_slot.assign(n_channels + 1, 0);
    for (int lane = 0; lane < n_centres; ++lane) {
      int* counts = cursors_.zeroed(n_channels);
      if (n_channels == 1) {
        counts[0] = int(ends[lane + 1] - ends[lane]);
      } else {
        for (auto* n = ends[lane]; n < ends[lane + 1]; ++n) ++counts[channel_of(sites, *n)];
      }
      for (int c = 0; c < n_channels; ++c)
        first_slot[c + 1] = std::max(first_slot[c + 1], counts[c]);
    }
    for (int c = 0; c < n_channels; ++c) first_slot[c + 1] += first_slot[c];
    n_slots = first_slot[n_channels];
  }

  void fill_slots(const Sites& sites, int* const* ends) {
    Slot<V>* const slot_data = slots.reserve(stride());
    int* const site_data = sites_.reserve(stride() * W);
    const Slot<V> padding{math::constant<V>(2 * plan->reach), V{}, V{}, V{}};
    for (int slot = 0; slot <= n_slots; ++slot) {
      slot_data[slot] = padding;
      std::memcpy(site_data + slot * W, centres, sizeof centres);
    }
    const int n_channels = int(plan->channels.size());
    for (int lane = 0; lane < n_centres; ++lane) {
      const double* const positions = sites.positions;
      const double* origin = positions + 3 * std::size_t(centres[lane]);
      const double x0 = origin[0], y0 = origin[1], z0 = origin[2];
      const auto put = [&](int slot, int site) {
        const double* position = positions + 3 * std::size_t(site);
        Real* column = reinterpret_cast<Real*>(slot_data + slot) + lane;
        column[0] = Real(position[0] - x0);
        column[W] = Real(position[1] - y0);
        column[2 * W] = Real(position[2] - z0);
        site_data[slot * W + lane] = site;
      };
      const int* const found = ends[lane];
      const int count = int(ends[lane + 1] - found);
      if (n_channels == 1) {
        for (int n = 0; n < count; ++n) put(n, found[n]);
      } else {
        std::copy_n(first_slot.data(), n_channels, cursors_.data());
        for (int n = 0; n < count; ++n) put(cursors_[channel_of(sites, found[n])]++, found[n]);
      }
    }
  }

  void normalise() {
    constexpr Real closest = Real(kCoincidence);
    V faults{};
    for (int index = 0; index <= n_slots; ++index) {
      slots[index] = normalised(slots[index]);
      faults = slots[index].r >= closest ? faults : math::constant<V>(1);
    }
    if (lanes_less(V{}, faults) == 0) return;
    for (int slot = 0; slot < n_slots; ++slot) {
      for (int lane = 0; lane < W; ++lane) {
        const Real r = slots[slot].r[lane];
        const int other = site(slot, lane);
        if (r < closest) throw GeometryError(GeometryError::kCoincident, centres[lane], other);
        if (std::isnan(r)) throw GeometryError(GeometryError::kNotFinite, other);
      }
    }
  }

  const Descriptor& descriptor_;
  const bool smooth_;
  const int* elements_ = nullptr;
  std::vector<Queue> waiting_;
  Scratch<int> found_, sites_, cursors_;
  int* ends_[W + 1];  // of each lane's neighbours in found_, after their start
  Scratch<Ranked> ranked_;
};

}  // namespace
}  // namespace uqpot::cpu
