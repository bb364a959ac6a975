// Expands what a model file stores once for all its elements, for the elements that are in use.
#pragma once

#include <string>
#include <vector>

#include "core/model/model.hpp"

namespace uqpot {

// All throw std::invalid_argument. Elements are indices among the symbols.
std::vector<std::string> stored_symbols(const TensorFile& file);

// (knots, size): the basis of the radial functions of a pair with this edge.
std::vector<double> radial_basis(const LearnedShape& shape, double inner, int size, double edge);

// (centre, neighbour, knot, channel), from the factors whose names start with `name`.
std::vector<double> table_of_factors(const TensorFile& file, const std::string& name,
                                     const LearnedShape& shape, int n_stored,
                                     const std::vector<int>& used);

// The same for one fit of the descriptor, which may have a dense table instead.
std::vector<double> radial_table(const TensorFile& file, const LearnedShape& shape, int fit,
                                 int n_stored, const std::vector<int>& used);

// Reads the arrays of one element.
struct ElementArrays {
  const TensorFile& file;
  std::string symbol;
  int index, n_stored;

  bool has(const std::string& name) const;

  // The element's own array, or else the shared one with the element's own entries put in.
  Tensor tensor(const std::string& name, const std::vector<int>& shape) const;

  // The element's own map, or else one made from the pooled whitening.
  Affine novelty(int size) const;
};

}  // namespace uqpot
