// What turns the kernels' raw results into calibrated force sigma and doubt.
#pragma once

#include <vector>

#include "core/model/model.hpp"
#include "math/doubt.hpp"

namespace uqpot {

using RangeBox = std::vector<math::Bounds>;  // by measure

// Those of one of the file's elements, with a share for each of them. Earlier files have none.
std::vector<RangeBox> stored_boxes(const TensorFile& file, int element);

struct Trust {
  // `used` are the model's elements, among the file's. Throws std::invalid_argument.
  Trust(const TensorFile& file, const Model& model, const std::vector<int>& used);

  Distances reads(bool with_doubt) const { return with_doubt ? layout.of_doubt : layout.of_sigma; }

  math::TrustLayout layout;
  std::vector<math::ElementTrust> elements;
  std::vector<math::Bounds> boxes;  // (boxes, measures)
  bool has_doubt = false;
};

}  // namespace uqpot
