// The kernels that find neighbours. Sites are sorted into bins, which are kept in a hash table, so
// vacuum costs nothing and the host never needs to know where the atoms are.
#pragma once

#include <cstdint>

#include "cuda/runtime.hpp"

namespace uqpot::cuda {

using Position = Vector<double>;

struct Matrix3 {
  Position rows[3];

  constexpr Position of(Position v) const { return rows[0] * v.x + rows[1] * v.y + rows[2] * v.z; }
};

// A frame's cell, and how it is cut into bins.
struct Box {
  static constexpr int kBinBits = 21, kMostImages = 511;
  Matrix3 cell, inverse;
  int first_site;
  Vector<int> bins;   // 0 along an open direction, whose bins are as wide as the search radius
  Vector<int> reach;  // in bins
};

// What the host reads back with each step's results.
struct Status {
  int raised, cause, site, other;  // the first GeometryError
  int stale;                       // whether the list is built anew
  int longest, allotted;

  UQPOT_MEMBER void raise(GeometryError::Cause why, int first, int second = -1) {
    if (atomic_max(&raised, 1) == 0) cause = why, site = first, other = second;
  }
};

// A site, wrapped into its cell as it was at the last search.
struct alignas(32) Point {
  Position at;
  int element, frame;
};

// A site, and the lattice vector that takes it near the centre: three numbers of ten bits.
struct alignas(8) Candidate {
  int site;
  unsigned image;

  static constexpr unsigned packed(Vector<int> n) {
    return (n.x & 1023u) | (n.y & 1023u) << 10 | (n.z & 1023u) << 20;
  }
  constexpr Position steps() const {
    return Vector<int>{int(image << 22) >> 22, int(image << 12) >> 22, int(image << 2) >> 22}
        .as<double>();
  }
};

struct List {
  Point* points;
  const Box* boxes;
  Rows<Candidate> candidates;
  int* counts;  // -1 for a site that the host's own list leaves out
  Status* status;

  // Calls visit(site, its element, the vector to it) on each candidate.
  template <class Visit>
  UQPOT_MEMBER void for_each(int centre, Visit visit) const {
    const Point own = points[centre];
    for (int k = 0, count = counts[centre]; k < count; ++k) {
      const Candidate candidate = candidates[centre][k];
      const Point other = points[candidate.site];
      Position vector = other.at - own.at;
      if (candidate.image) vector = vector + boxes[own.frame].cell.of(candidate.steps());
      visit(candidate.site, other.element, vector);
    }
  }
};

// A site as the last search left it.
struct Searched {
  Position at, wraps;
  Vector<int> bin;
  int frame, rank;
};

struct Bins {
  struct Bucket {
    int first, count;
  };
  struct alignas(16) Entry {
    std::uint64_t key;
    int site;
  };
  Searched* sites;
  Bucket* buckets;
  Entry* entries;  // bucket after bucket
  unsigned mask;

  static constexpr std::uint64_t key(Vector<int> bin) {
    return (std::uint64_t(bin.z) << Box::kBinBits | bin.y) << Box::kBinBits | bin.x;
  }
  constexpr Bucket& bucket(Vector<int> bin, int frame) const {
    const std::uint64_t mixed = (key({frame, bin.y, bin.z}) + frame) * 0x9e3779b97f4a7c15;
    return buckets[((mixed >> 32) + bin.x) & mask];
  }
};

struct WatchMotion {
  const Position* positions;
  const Searched* searched;
  Matrix3 deformation;
  double allowed;
  Status* status;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const Position step = positions[thread.index] - deformation.of(searched[thread.index].at);
    if (!(step.dot(step) <= allowed * allowed)) atomic_max(&status->stale, 1);
  }
};

// This and the other steps of a search do nothing unless the list is stale.
struct CountBins {
  const Position* positions;
  List list;
  Bins bins;
  int n_frames;
  double radius;

  UQPOT_MEMBER void operator()(Thread thread) const {
    if (!list.status->stale) return;
    Searched own{positions[thread.index], {}, {}, 0, 0};
    for (int end = n_frames; end - own.frame > 1;) {
      const int middle = (own.frame + end) / 2;
      (list.boxes[middle].first_site <= thread.index ? own.frame : end) = middle;
    }
    const Box& box = list.boxes[own.frame];
    const Position fraction = box.inverse.of(own.at);
    own.bin = {bin_of(fraction.x, box.bins.x, own.wraps.x),
               bin_of(fraction.y, box.bins.y, own.wraps.y),
               bin_of(fraction.z, box.bins.z, own.wraps.z)};
    own.rank = atomic_add(&bins.bucket(own.bin, own.frame).count, 1);
    bins.sites[thread.index] = own;
  }

  UQPOT_MEMBER int bin_of(double fraction, int n_bins, double& wraps) const {
    constexpr double middle = 1 << (Box::kBinBits - 1);
    if (n_bins == 0) return int(::fmin(::fmax(fraction / radius + middle, 1.0), 2 * middle - 3));
    wraps = ::floor(fraction);
    return int(::fmin(::fmax((fraction - wraps) * n_bins, 0.0), n_bins - 1.0));
  }
};

struct AllotBuckets {
  Bins bins;
  Status* status;

  UQPOT_MEMBER void operator()(Thread thread) const {
    if (!status->stale) return;
    Bins::Bucket& bucket = bins.buckets[thread.index];
    if (bucket.count > 0) bucket.first = atomic_add(&status->allotted, bucket.count);
  }
};

// Runs on every step. With a host's list there are no bins, and the sites stay where they are.
struct PlaceSites {
  const Position* positions;
  const int* elements;
  List list;
  Bins bins;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int site = thread.index;
    Point point{positions[site], elements[site], 0};
    if (!(point.at.dot(point.at) < INFINITY)) list.status->raise(GeometryError::kNotFinite, site);
    if (bins.sites) {
      const Searched& own = bins.sites[site];
      point.frame = own.frame;
      point.at = point.at - list.boxes[own.frame].cell.of(own.wraps);
      if (list.status->stale) {
        bins.entries[bins.bucket(own.bin, own.frame).first + own.rank] = {Bins::key(own.bin), site};
      }
    }
    list.points[site] = point;
  }
};

struct FindCandidates {
  List list;
  Bins bins;
  double radius;
  int most;  // More are a fault, and not a reason to grow the list.

  UQPOT_MEMBER void operator()(Thread thread) const {
    if (!list.status->stale) return;
    const int centre = thread.index;
    const Point own = list.points[centre];
    const Box& box = list.boxes[own.frame];
    const Vector<int> home = bins.sites[centre].bin, reach = box.reach;
    const bool sound = !list.status->raised;
    int count = 0;
    for (int z = -reach.z; sound && z <= reach.z; ++z) {
      for (int y = -reach.y; y <= reach.y; ++y) {
        for (int x = -reach.x; x <= reach.x && count <= most; ++x) {
          Vector<int> bin = home + Vector<int>{x, y, z};
          const Vector<int> image{wrap(bin.x, box.bins.x), wrap(bin.y, box.bins.y),
                                  wrap(bin.z, box.bins.z)};
          const Position origin = own.at - box.cell.of(image.as<double>());
          count = add_bin(centre, own.frame, bin, Candidate::packed(image), origin, count);
        }
      }
    }
    if (count > most) list.status->raise(GeometryError::kCrowded, centre);
    atomic_max(&list.status->longest, count);
    list.counts[centre] = math::smaller(count, list.candidates.width);
  }

  UQPOT_MEMBER int add_bin(int centre, int frame, Vector<int> bin, unsigned image, Position origin,
                           int count) const {
    const Bins::Bucket bucket = bins.bucket(bin, frame);
    for (int k = 0; k < bucket.count && count <= most; ++k) {
      const Bins::Entry entry = bins.entries[bucket.first + k];
      if (entry.key != Bins::key(bin) || (entry.site == centre && !image)) continue;
      const Point other = list.points[entry.site];
      const Position vector = other.at - origin;
      if (other.frame != frame || vector.dot(vector) >= radius * radius) continue;
      if (count < list.candidates.width) list.candidates[centre][count] = {entry.site, image};
      ++count;
    }
    return count;
  }

  // Brings a bin into the cell, and gives the image that it lay in.
  UQPOT_MEMBER static int wrap(int& bin, int n_bins) {
    if (n_bins == 0) return 0;
    const int image = (bin < 0 ? bin - n_bins + 1 : bin) / n_bins;
    bin -= image * n_bins;
    return image;
  }
};

}  // namespace uqpot::cuda
