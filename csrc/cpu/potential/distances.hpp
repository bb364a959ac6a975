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
        ranks_(ranking(landmarks_), false) {}

  V novelty(const V* inputs) const {
    V square{};
    whitening_.for_each_output(inputs, [&](int, V each) UQPOT_LAMBDA { square += each * each; });
    return length(square);
  }

  // A matrix product finds the nearest landmark. Its terms cancel, and would leave few digits in
  // single precision, so the distance to that one is then measured directly.
  V remoteness(const V* inputs) const {
    const int n_axes = axes_.n_outputs();
    static_assert(Landmarks::kMostAxes % PackedMatrix<V>::kPanel == 0);
    V place[Landmarks::kMostAxes], square{};
    axes_.apply(inputs, place);
    V least = math::constant<V>(1e36), nearest{};
    ranks_.for_each_output(place, [&](int landmark, V each) UQPOT_LAMBDA {
      nearest = each < least ? Real(landmark) - V{} : nearest;
      least = math::smaller(each, least);
    });

    for (int lane = 0; lane < kLanes<V>; ++lane) {
      const double* point = landmarks_.point(int(nearest[lane]));
      double sum = 0;
      for (int axis = 0; axis < n_axes; ++axis) {
        const double difference = place[axis][lane] - point[axis];
        sum += difference * difference;
      }
      square[lane] = Real(sum);
    }
    return length(square);
  }

 private:
  using Real = math::Scalar<V>;

  static V length(V square) { return math::sqrt(math::smaller(math::constant<V>(1e36), square)); }

  // From a place x to |p|² - 2 x.p for each landmark p, which is its squared distance less |x|².
  static Affine ranking(const Landmarks& landmarks) {
    Affine map{landmarks.size(), landmarks.axes.n_outputs, {}};
    for (int landmark = 0; landmark < map.n_outputs; ++landmark) {
      const double* point = landmarks.point(landmark);
      double square = 0;
      for (int axis = 0; axis < map.n_inputs; ++axis) {
        map.rows.push_back(-2 * point[axis]);
        square += point[axis] * point[axis];
      }
      map.rows.push_back(square);
    }
    return map;
  }

  const Landmarks& landmarks_;
  PackedMatrix<V> whitening_, axes_, ranks_;
};

}  // namespace
}  // namespace uqpot::cpu
