// What turns the kernels' raw results into calibrated force sigma and doubt.
#pragma once

#include <vector>

#include "core/model/model.hpp"
#include "math/doubt.hpp"

namespace uqpot {

struct Trust {
  // `used` are the model's elements, among the file's. Throws std::invalid_argument.
  Trust(const TensorFile& file, const Model& model, const std::vector<int>& used);

  // What the second pass reads, beside the spread records and the channel forces.
  Distances reads(bool with_doubt) const { return with_doubt ? of_doubt : of_sigma; }

  std::vector<math::ElementTrust> elements;
  bool has_doubt = false;
  Distances of_sigma, of_doubt;  // The second includes the first.
};

}  // namespace uqpot
