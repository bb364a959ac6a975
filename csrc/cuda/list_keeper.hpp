// The host's side of a neighbour list that lives on the device.
#pragma once

#include "core/device_potential.hpp"
#include "core/geometry/lattice.hpp"
#include "cuda/search.hpp"

namespace uqpot::cuda {

class ListKeeper {
 public:
  explicit ListKeeper(double cutoff) : cutoff_(cutoff) {}

  // Queues what brings the list up to date. `positions` are on the device.
  const List& update(const Structures& given, const double* positions, Stream stream) {
    const bool same = std::exchange(valid_, false) && given.n_sites == last_.n_sites &&
                      given.n_centres == last_.n_centres && given.skin == last_.skin &&
                      given.list_stamp == last_.list_stamp && !given.listed == !last_.listed &&
                      given.n_frames == 1 && last_.n_frames == 1;
    last_ = given;
    send_elements(given, stream);
    list_.points = points_.reserve(given.n_sites);
    const Position* const sites = reinterpret_cast<const Position*>(positions);
    if (given.listed) {
      send_status(!same || given.list_stamp == 0, stream);
      if (status_.host.data()->stale) send_list(given, stream);
      launch(PlaceSites{sites, elements_.device.data(), list_, {}}, {given.n_sites}, stream);
    } else {
      search(given, sites, same, stream);
    }
    return list_;
  }

  // Waits for all that is queued. False means that the list was cut short, and now has more room.
  bool finish(Stream stream) {
    const Status& status = *status_.fetch(1, stream);
    wait(stream);
    if (status.raised) {
      throw GeometryError(GeometryError::Cause(status.cause), status.site, status.other);
    }
    if (status.longest > capacity_) {
      capacity_ = status.longest + status.longest / 4;
      return false;
    }
    if (status.stale) searched_inverse_ = inverse_, ++searches_;
    return valid_ = true;
  }

  const List& list() const { return list_; }
  long searches() const { return searches_; }

 private:
  void send_elements(const Structures& given, Stream stream) {
    const int* const end = given.elements + given.n_sites;
    if (n_elements_sent_ == given.n_sites && std::equal(given.elements, end, elements_.host.data()))
      return;
    n_elements_sent_ = -1;
    std::copy(given.elements, end, elements_.host.reserve(given.n_sites));
    elements_.send(given.n_sites, stream);
    n_elements_sent_ = given.n_sites;
  }

  void send_status(bool stale, Stream stream) {
    *status_.host.reserve(1) = {0, 0, 0, 0, stale, 0, 0};
    list_.status = status_.send(1, stream);
  }

  void send_list(const Structures& given, Stream stream) {
    const Sites& sites = *given.listed;
    int* const counts = counts_.host.reserve(given.n_centres);
    std::fill_n(counts, given.n_centres, -1);
    capacity_ = 0;
    for (int index = 0; index < sites.n_centres; ++index) {
      const int centre = sites.centres[index];
      capacity_ = std::max(capacity_, counts[centre] = sites.counts[centre]);
    }
    const std::size_t size = whole_warps(given.n_centres) * capacity_;
    const Rows<Candidate> rows{candidates_.host.reserve(size), capacity_};
    for (int centre = 0; centre < given.n_centres; ++centre) {
      for (int k = 0; k < counts[centre]; ++k) {
        rows[centre][k] = {sites.candidates[centre][k] & sites.index_mask, 0};
      }
    }
    list_.counts = counts_.send(given.n_centres, stream);
    list_.candidates = {candidates_.send(size, stream), capacity_};
  }

  void search(const Structures& given, const Position* positions, bool same, Stream stream) {
    const std::array<bool, 3> was_periodic = std::exchange(periodic_, given.lattices[0].periodic);
    send_boxes(given, stream);
    const Leeway leeway(searched_inverse_, cell_, cutoff_, given.skin);
    const bool watched = given.list_stamp == 0;
    const bool stale = !same || (watched && (periodic_ != was_periodic || !(leeway.distance > 0)));
    send_status(stale, stream);

    const int n = given.n_sites;
    int n_buckets = 1;
    while (n_buckets < n) n_buckets *= 2;
    const Bins bins{searched_.reserve(n), buckets_.reserve(n_buckets), entries_.reserve(n),
                    unsigned(n_buckets - 1)};
    list_.counts = counts_.device.reserve(given.n_centres);
    list_.candidates = {candidates_.device.reserve(whole_warps(given.n_centres) * capacity_),
                        capacity_};
    const double radius = cutoff_ + given.skin;
    if (watched && !stale) {
      const Matrix3 deformation = matrix(leeway.deformation);
      launch(WatchMotion{positions, bins.sites, deformation, leeway.distance, list_.status}, {n},
             stream);
    }
    if (watched || stale) {
      buckets_.zeroed(n_buckets, stream);
      launch(CountBins{positions, list_, bins, given.n_frames, radius}, {n}, stream);
      launch(AllotBuckets{bins, list_.status}, {n_buckets}, stream);
    }
    launch(PlaceSites{positions, elements_.device.data(), list_, bins}, {n}, stream);
    if (watched || stale) {
      const int most = int(std::min(kMaxNeighbours * std::pow(radius / cutoff_, 3), 1e7));
      launch(FindCandidates{list_, bins, radius, most}, {given.n_centres}, stream);
    }
  }

  void send_boxes(const Structures& given, Stream stream) {
    Box* const boxes = boxes_.host.reserve(given.n_frames);
    for (int frame = 0; frame < given.n_frames; ++frame) {
      const auto& [cell, periodic] = given.lattices[frame];
      const int first = given.first_sites[frame];
      const int end = frame + 1 < given.n_frames ? given.first_sites[frame + 1] : given.n_sites;
      inverse_ = inverted(cell_ = completed(cell, periodic));
      const Vec3 margin =
          margins(cell_, inverse_, periodic, end - first, cutoff_, cutoff_ + given.skin);
      int bins[3] = {}, reach[] = {1, 1, 1};
      for (int axis = 0; axis < 3; ++axis) {
        if (!periodic[axis]) continue;
        if (margin[axis] > Box::kMostImages) {
          throw std::invalid_argument(
              "the cell is so flat that the cutoff spans over a thousand of its images along one "
              "vector, which is more than a GPU takes; lengths must be in Angstrom");
        }
        bins[axis] = int(std::clamp(1 / margin[axis], 1.0, double(1 << (Box::kBinBits - 1))));
        reach[axis] = int(std::ceil(margin[axis] * bins[axis]));
      }
      boxes[frame] = {matrix(cell_),
                      matrix(inverse_),
                      first,
                      {bins[0], bins[1], bins[2]},
                      {reach[0], reach[1], reach[2]}};
    }
    list_.boxes = boxes_.send(given.n_frames, stream);
  }

  static Matrix3 matrix(const Mat3& rows) {
    Matrix3 found;
    for (int k = 0; k < 3; ++k) found.rows[k] = {rows[k][0], rows[k][1], rows[k][2]};
    return found;
  }

  double cutoff_;
  bool valid_ = false;
  Structures last_;  // Its arrays may be gone.
  int capacity_ = 32, n_elements_sent_ = -1;
  long searches_ = 0;
  std::array<bool, 3> periodic_{};
  Mat3 cell_{}, inverse_{}, searched_inverse_{};  // of the last frame
  List list_{};
  Mirrored<Status> status_;
  Mirrored<Box> boxes_;
  Mirrored<int> elements_, counts_;
  Mirrored<Candidate> candidates_;
  Buffer<Point> points_;
  Buffer<Searched> searched_;
  Buffer<Bins::Bucket> buckets_;
  Buffer<Bins::Entry> entries_;
};

}  // namespace uqpot::cuda
