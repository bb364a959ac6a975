// How far a block's environments are from the training data, in the first fit's descriptor.
#pragma once

#include "cpu/potential/network.hpp"

namespace uqpot::cpu {
namespace {

// Of one element.
template <class V>
class DistanceKernel {
 public:
  explicit DistanceKernel(const ElementModel& element)
      : landmarks_(element.landmarks),
        whitening_(element.novelty, false),
        axes_(landmarks_.axes, false),
        squares_(scaled_squares(landmarks_), false) {}

  V novelty(const V* inputs) const {
    V square{};
    whitening_.for_each_output(inputs, [&](int, V each) UQPOT_LAMBDA { square += each * each; });
    return length(square);
  }

  // A matrix product finds the nearest landmark. Its terms cancel, and would leave few digits in
  // single precision, so the distance to that one is then measured directly.
  V remoteness(const V* inputs) const {
    const int n_axes = axes_.n_outputs();
    V place[Landmarks::kMostAxes + PackedMatrix<V>::kPanel], square{};
    axes_.apply(inputs, place);
    for (int axis = 0; axis < n_axes; ++axis) square += place[axis] * place[axis];
    place[n_axes] = square;

    V least = math::constant<V>(1e36), nearest{};
    squares_.for_each_output(place, [&](int landmark, V each) UQPOT_LAMBDA {
      nearest = each < least ? Real(landmark) - V{} : nearest;
      least = math::smaller(each, least);
    });

    for (int lane = 0; lane < kLanes<V>; ++lane) {
      const int landmark = int(nearest[lane]);
      const double *point = landmarks_.point(landmark), radius = landmarks_.radii[landmark];
      double sum = 0;
      for (int axis = 0; axis < n_axes; ++axis) {
        const double difference = place[axis][lane] - point[axis];
        sum += difference * difference;
      }
      square[lane] = Real(sum / (radius * radius));
    }
    return length(square);
  }

 private:
  using Real = math::Scalar<V>;

  static V length(V square) { return math::sqrt(math::smaller(math::constant<V>(1e36), square)); }

  // From a place x and |x|² to (|x|² - 2 x.p + |p|²) / radius², for each landmark p.
  static Affine scaled_squares(const Landmarks& landmarks) {
    const int n_axes = landmarks.axes.n_outputs;
    Affine map{landmarks.size(), n_axes + 1, {}};
    for (int landmark = 0; landmark < landmarks.size(); ++landmark) {
      const double* point = landmarks.point(landmark);
      const double weight = 1 / (landmarks.radii[landmark] * landmarks.radii[landmark]);
      double square = 0;
      for (int axis = 0; axis < n_axes; ++axis) {
        map.rows.push_back(-2 * point[axis] * weight);
        square += point[axis] * point[axis];
      }
      map.rows.insert(map.rows.end(), {weight, square * weight});
    }
    return map;
  }

  const Landmarks& landmarks_;
  PackedMatrix<V> whitening_, axes_, squares_;
};

}  // namespace
}  // namespace uqpot::cpu
