// The terms that a model adds to its networks' energy. A new term needs a kind here, its formula in
// math/terms.hpp, and a reader in core/model/terms.cpp. The kernels run whatever the model lists.
#pragma once

#include <vector>

#include "core/model/descriptor.hpp"
#include "core/model/tensor_file.hpp"

namespace uqpot {

enum class TermKind { kCore };

// A function of a pair's distance that is added to the centre's energy. A pair's index is the
// centre's element times the number of elements, plus the neighbour's.
struct Term {
  TermKind kind;
  int n_parameters;
  std::vector<double> reaches;     // by pair: the term has no effect from this distance on
  std::vector<double> parameters;  // (pairs, n_parameters), as the kind's formula orders them
};

// The terms that the file holds, for the elements in use. `elements` has their indices among the
// file's `n_stored`, in the descriptor's order. Throws std::invalid_argument.
std::vector<Term> read_terms(const TensorFile& file, int n_stored, const std::vector<int>& elements,
                             const Descriptor& descriptor);

// Null if there is no term of that kind.
inline const Term* find_term(const std::vector<Term>& terms, TermKind kind) {
  for (const Term& term : terms) {
    if (term.kind == kind) return &term;
  }
  return nullptr;
}

}  // namespace uqpot
