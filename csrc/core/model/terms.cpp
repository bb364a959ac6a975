#include "core/model/terms.hpp"

#include <optional>
#include <stdexcept>

#include "math/repulsion.hpp"

namespace uqpot {
namespace {

// The file's arrays, cut down to the elements in use.
struct TermArrays {
  const TensorFile& file;
  int n_stored;
  const std::vector<int>& elements;

  std::vector<double> by_element(const std::string& name) const {
    const std::vector<double>& stored = file.tensor(name, {n_stored}).values;
    std::vector<double> used;
    for (int element : elements) used.push_back(stored[element]);
    return used;
  }

  std::vector<double> by_pair(const std::string& name) const {
    const std::vector<double>& stored = file.tensor(name, {n_stored, n_stored}).values;
    std::vector<double> used;
    for (int centre : elements) {
      for (int neighbour : elements) used.push_back(stored[centre * n_stored + neighbour]);
    }
    return used;
  }
};

std::optional<Term> read_core(const TermArrays& arrays, const Descriptor& descriptor) {
  if (!arrays.file.has("core.closest")) return {};
  const std::vector<double> numbers = arrays.by_element("core.atomic_numbers");
  const std::vector<double> closest = arrays.by_pair("core.closest");
  for (double number : numbers) checked_index(number - 1, kMaxElements, "an atomic number");
  Term core{TermKind::kCore, math::CorePair::kParameters, {}, {}};
  const std::size_t n = numbers.size();
  for (std::size_t pair = 0; pair < n * n; ++pair) {
    if (!(closest[pair] > 0 && closest[pair] <= 0.95 * descriptor.plans[pair / n].reach)) {
      throw std::invalid_argument("its core must end inside the cutoff");
    }
    const double a = numbers[pair / n], b = numbers[pair % n];
    core.reaches.push_back(math::kCoreEnd * closest[pair]);
    core.parameters.insert(core.parameters.end(),
                           {a * b, math::screening_length(a, b), closest[pair]});
  }
  return core;
}

// Each reads the arrays under its term's name, and gives nothing if the file lacks them.
using Reader = std::optional<Term> (*)(const TermArrays&, const Descriptor&);
constexpr Reader kReaders[] = {read_core};

}  // namespace

std::vector<Term> read_terms(const TensorFile& file, int n_stored, const std::vector<int>& elements,
                             const Descriptor& descriptor) {
  std::vector<Term> terms;
  for (const Reader read : kReaders) {
    if (auto term = read({file, n_stored, elements}, descriptor)) terms.push_back(std::move(*term));
  }
  return terms;
}

}  // namespace uqpot
