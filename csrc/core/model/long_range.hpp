// A model's charges and dispersion, for the elements in use. terms/long_range.py describes them.
#pragma once

#include <optional>
#include <vector>

#include "core/long_range/field.hpp"
#include "core/model/tensor_file.hpp"
#include "core/sites.hpp"

namespace uqpot {

struct Model;

// The networks of one fit share its terms.
struct FitShare {
  double weight;      // of those networks together
  Channels channels;  // theirs, unless the model has only one network
};

FitShare share_of(const Model& model, int fit);

struct LongRange {
  struct Fit {
    FitShare share;
    std::vector<double> fixed, roots;  // by element
    // (centre, neighbour, intervals + 1, math::kTransferCoefficients), of which the last are zeros
    std::vector<double> cubics;
  };

  std::optional<PairLaw> coulomb, dispersion;
  std::vector<Fit> fits;  // empty if there is neither term
  double total_charge = 0;
  int n_intervals = 0;
  double rate = 0;  // intervals in a square Angstrom

  // The leading fits that a step needs.
  int count_fits(bool with_spread) const;
  int first_fit(bool with_spread) const;
};

// `used` are the model's elements, among the file's. Throws std::invalid_argument.
LongRange read_long_range(const TensorFile& file, const Model& model, const std::vector<int>& used);

}  // namespace uqpot
