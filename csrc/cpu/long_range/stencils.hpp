// Between points and a rank's planes of the mesh, by B-splines of order P.
#pragma once

#include "cpu/lanes.hpp"

namespace uqpot::cpu {
namespace {

template <class Real, int P>
class Stencils {
 public:
  // A line along the last axis ends with a copy of its start, so that no stencil's row wraps.
  static constexpr int kRow = 8;
  static_assert(P <= kRow);

  Stencils() {
    // Each piece of the spline is a polynomial, which follows from those of the order below.
    double pieces[P][P] = {{1}};
    for (int order = 2; order <= P; ++order) {
      for (int piece = order - 1; piece >= 0; --piece) {
        const double none[P] = {}, *before = piece > 0 ? pieces[piece - 1] : none;
        double* const own = pieces[piece];
        for (int n = order - 1; n >= 0; --n) {
          const double raised = n > 0 ? own[n - 1] - before[n - 1] : 0;
          own[n] = (piece * own[n] + (order - piece) * before[n] + raised) / (order - 1);
        }
      }
    }
    for (int n = 0; n < P; ++n) {
      for (int k = 0; k < P; ++k) coefficients_[n][k] = Real(pieces[P - 1 - k][n]);
    }
  }

  void place(const std::array<int, 3>& sizes, Range planes, Real* values) {
    sizes_ = sizes, values_ = values;
    planes_.resize(sizes[0] + P), lines_.resize(sizes[1] + P);
    for (int k = 0; k < sizes[0] + P; ++k) planes_[k] = k % sizes[0] - planes.begin;
    for (int k = 0; k < sizes[1] + P; ++k) lines_[k] = k % sizes[1] * stride();
  }

  std::size_t stride() const { return sizes_[2] + kRow; }

  // Sets some of the rank's planes, counted from its first.
  void spread(const MeshPoint* points, int n_points, Range planes) const {
    std::fill(plane(planes.begin), plane(planes.end), Real(0));
    for (const MeshPoint* point = points; point < points + n_points; ++point) {
      const int* const own = &planes_[int(point->at[0])];
      const auto is_inside = [&](int index) { return planes.begin <= index && index < planes.end; };
      if (std::none_of(own, own + P, is_inside)) continue;
      const Weights x(*this, point->at[0]), y(*this, point->at[1]), z(*this, point->at[2]);
      Row rows[P];
      std::size_t offsets[P];
      for (int b = 0; b < P; ++b) {
        rows[b] = z.values * (y.values[b] * Real(point->source));
        offsets[b] = lines_[y.first + b] + z.first;
      }
      for (int a = 0; a < P; ++a) {
        if (!is_inside(own[a])) continue;
        Real* const start = plane(own[a]);
        UQPOT_UNROLL
        for (int b = 0; b < P; ++b) {
          Row sum;
          std::memcpy(&sum, start + offsets[b], sizeof sum);
          sum += rows[b] * x.values[a];
          std::memcpy(start + offsets[b], &sum, sizeof sum);
        }
      }
    }
    for (Real* line = plane(planes.begin); line < plane(planes.end); line += stride()) {
      for (int k = kRow - 1; k >= 0; --k) line[k] += line[sizes_[2] + k];
    }
  }

  // Comes between a change of the lines and any sample.
  void repeat_starts(Real* line, int count) const {
    for (; count > 0; --count, line += stride()) {
      for (int k = 0; k < kRow; ++k) line[sizes_[2] + k] = line[k];
    }
  }

  UQPOT_MEMBER MeshSample sample(const MeshPoint& point, int n_planes) const {
    const Weights x(*this, point.at[0]), y(*this, point.at[1]), z(*this, point.at[2]);
    Row plain[P] = {}, sloped[P] = {};
    for (int a = 0; a < P; ++a) {
      const int index = planes_[x.first + a];
      if (index < 0 || index >= n_planes) continue;
      const Real* const start = plane(index) + z.first;
      UQPOT_UNROLL
      for (int b = 0; b < P; ++b) {
        Row row;
        std::memcpy(&row, start + lines_[y.first + b], sizeof row);
        plain[b] += row * x.values[a], sloped[b] += row * x.slopes[a];
      }
    }
    Row value{}, along_x{}, along_y{};
    UQPOT_UNROLL
    for (int b = 0; b < P; ++b) {
      value += plain[b] * y.values[b], along_x += sloped[b] * y.values[b];
      along_y += plain[b] * y.slopes[b];
    }
    const Row terms[] = {value * z.values, along_x * z.values, along_y * z.values,
                         value * z.slopes};
    Real sums[4] = {};
    for (int k = 0; k < P; ++k) {
      for (int n = 0; n < 4; ++n) sums[n] += terms[n][k];
    }
    return {sums[0], {sums[1], sums[2], sums[3]}};
  }

 private:
  using Row = typename Short<Real, kRow>::type;

  // Of the mesh points from `first` on.
  struct Weights {
    int first;
    Row values, slopes{};

    UQPOT_MEMBER Weights(const Stencils& stencils, double at)
        : first(int(at)), values(stencils.coefficients_[P - 1]) {
      const Real fraction = Real(at - first);
      UQPOT_UNROLL
      for (int n = P - 2; n >= 0; --n) {
        slopes = slopes * fraction + values;
        values = values * fraction + stencils.coefficients_[n];
      }
    }
  };

  Real* plane(int index) const { return values_ + index * stride() * sizes_[1]; }

  alignas(64) Row coefficients_[P] = {};
  std::array<int, 3> sizes_{};
  Real* values_ = nullptr;
  std::vector<int> planes_;  // among the rank's, which may be out of their range
  std::vector<std::size_t> lines_;
};

}  // namespace
}  // namespace uqpot::cpu
