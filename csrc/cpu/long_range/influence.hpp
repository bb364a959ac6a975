// Multiplies the waves of a mesh by its pair law, and sums their virial.
#pragma once

#include "cpu/long_range/fourier.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Influence {
 public:
  using Real = math::Scalar<V>;

  explicit Influence(const MeshTask& task)
      : task_(task),
        mesh_(task.mesh),
        decays_(mesh_.decays.begin(), mesh_.decays.end()),
        factors_(mesh_.factors[0].begin(), mesh_.factors[0].end()) {
    of_lines_.reserve(decays_.size());
  }

  // The lanes hold `count` lines along the first axis, from `first_line` on. Lines are numbered by
  // their harmonic of the second axis, and then by that of the last, of which half are kept.
  void apply(int first_line, int count, Parts<V*> waves) {
    start(first_line, count);
    const int n_terms = int(decays_.size()), size = mesh_.sizes[0];
    V energy{}, moments[3][3] = {};
    for (int index = 0; index < size; ++index) {
      V k[3], square{}, value{}, slope{};  // The slope is in the square.
      for (int a = 0; a < 3; ++a) {
        k[a] = offsets_[a] + Real(harmonic(index, size) * mesh_.waves[0][a]);
        square += k[a] * k[a];
      }
      for (int n = 0; n < n_terms; ++n) {
        const V term =
            of_lines_[n] * factors_[index * n_terms + n] * math::exp(square * -decays_[n]);
        value += term, slope -= term * decays_[n];
      }
      if (mesh_.over_square) {
        const V inverse = square > 0 ? Real(1) / square : V{};
        value *= inverse, slope = (slope - value) * inverse;
      }
      if (task_.virial) {
        const V power =
            (waves.re[index] * waves.re[index] + waves.im[index] * waves.im[index]) * copies_;
        energy += power * value;
        for (int a = 0; a < 3; ++a) {
          for (int b = a; b < 3; ++b) moments[a][b] += power * slope * k[a] * k[b];
        }
      }
      if (task_.kernel == MeshTask::kSlope) value = slope;
      if (const int a = task_.kernel / 3, b = task_.kernel % 3; task_.kernel >= 0) {
        value = value * Real(mesh_.projector[a][b]) + Real(2) * slope * k[a] * k[b];
      }
      waves.re[index] *= value, waves.im[index] *= value;
    }
    for (int a = 0; task_.virial && a < 3; ++a) {
      for (int b = a; b < 3; ++b) {
        virial[a][b] += sum_of_lanes(energy * Real(mesh_.projector[a][b] / 2) + moments[a][b]);
        virial[b][a] = virial[a][b];
      }
    }
  }

  Mat3 virial{};

 private:
  static int harmonic(int index, int size) { return 2 * index > size ? index - size : index; }

  void start(int first_line, int count) {
    const int n_terms = int(decays_.size()), kept = mesh_.sizes[2] / 2 + 1;
    for (int lane = 0; lane < kLanes<V>; ++lane) {
      const int line = first_line + std::min(lane, count - 1), y = line / kept, z = line % kept;
      for (int a = 0; a < 3; ++a) {
        offsets_[a][lane] =
            Real(harmonic(y, mesh_.sizes[1]) * mesh_.waves[1][a] + z * mesh_.waves[2][a]);
      }
      for (int n = 0; n < n_terms; ++n) {
        of_lines_[n][lane] =
            Real(mesh_.factors[1][y * n_terms + n] * mesh_.factors[2][z * n_terms + n]);
      }
      copies_[lane] = z > 0 ? 2 : 1;
    }
  }

  const MeshTask& task_;
  const Mesh& mesh_;
  const std::vector<Real> decays_, factors_;
  Scratch<V> of_lines_;
  V offsets_[3], copies_;
};

}  // namespace
}  // namespace uqpot::cpu
