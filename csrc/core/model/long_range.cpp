#include "core/model/long_range.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/model/factors.hpp"
#include "core/model/model.hpp"
#include "math/transfers.hpp"

namespace uqpot {
namespace {

constexpr int kAny = TensorFile::kAnyLength;

// In Angstrom. The mesh grows as the inverse cube of the width, and no fit comes near either end.
constexpr double kNarrowest = 0.5, kWidest = 10;

PairLaw read_law(const TensorFile& file, PairLaw::Kind kind, const std::string& name) {
  const double width = file.number(name);
  if (!(width >= kNarrowest && width <= kWidest)) {
    throw std::invalid_argument("its '" + name + "' must lie between 0.5 and 10 Angstrom");
  }
  return {kind, width};
}

std::vector<double> of_elements(const Tensor& by_fit, std::size_t fit,
                                const std::vector<int>& used) {
  std::vector<double> row;
  for (int element : used) row.push_back(by_fit.values[fit * by_fit.shape[1] + element]);
  return row;
}

const Tensor& read_basis(const TensorFile& file) {
  const Tensor& basis = file.tensor("charges.basis", {kAny, kAny});
  checked_index(basis.shape[0] - 4.0, kMaxFunctions, "the count of the charges' knots");
  checked_index(basis.shape[1] - 1.0, kMaxFunctions, "the count of the charges' functions");
  const auto end = basis.values.end();
  if (std::any_of(end - 3 * basis.shape[1], end, [](double knot) { return knot != 0; })) {
    throw std::invalid_argument("its 'charges.basis' must end at the cutoff");
  }
  return basis;
}

// Appends the cubics of one pair of elements, from its weights (functions, 3).
void add_cubics(const Tensor& basis, const double* weights, std::vector<double>& cubics) {
  const std::size_t n_knots = basis.shape[0], size = basis.shape[1];
  std::vector<std::array<double, 3>> knots(n_knots);
  for (std::size_t k = 0; k < n_knots; ++k) {
    for (std::size_t n = 0; n < 3 * size; ++n) {
      knots[k][n % 3] += basis.values[k * size + n / 3] * weights[n];
    }
  }
  for (std::size_t k = 0; k + 3 < n_knots; ++k) {
    for (int n = 0; n < 3; ++n) {
      const double a = knots[k][n], b = knots[k + 1][n], c = knots[k + 2][n], d = knots[k + 3][n];
      cubics.insert(cubics.end(),
                    {(a + 4 * b + c) / 6, (c - a) / 2, (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2});
    }
  }
  cubics.resize(cubics.size() + math::kTransferCoefficients);
}

bool has_any(const TensorFile& file, const std::string& term,
             std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return file.has(term + "." + name); });
}

}  // namespace

FitShare share_of(const Model& model, int fit) {
  const std::vector<double>& weights = model.network_weights;
  const int first = model.first_networks[fit], end = model.first_networks[fit + 1];
  return {std::accumulate(weights.begin() + first, weights.begin() + end, 0.0),
          {first, weights.size() > 1 ? end - first : 0}};
}

LongRange read_long_range(const TensorFile& file, const Model& model,
                          const std::vector<int>& used) {
  LongRange found;
  if (has_any(file, "charges", {"width", "total", "fixed", "basis", "weights"})) {
    found.coulomb = read_law(file, PairLaw::kCoulomb, "charges.width");
  }
  if (has_any(file, "dispersion", {"width", "roots"})) {
    found.dispersion = read_law(file, PairLaw::kDispersion, "dispersion.width");
  }
  if (!found.coulomb && !found.dispersion) return found;
  if (!model.learned) {
    throw std::invalid_argument("its charges and dispersion need the learned descriptor");
  }
  const int n_fits = int(model.learned->fits.size()), n_stored = int(stored_symbols(file).size());
  for (int index = 0; index < n_fits; ++index) {
    LongRange::Fit& fit = found.fits.emplace_back();
    fit.share = share_of(model, index);
    if (found.dispersion) {
      fit.roots = of_elements(file.tensor("dispersion.roots", {n_fits, n_stored}), index, used);
    }
    if (!found.coulomb) continue;
    const Tensor& basis = read_basis(file);
    const int size = int(basis.shape[1]);
    const Tensor& all = file.tensor("charges.weights", {n_fits, n_stored, n_stored, size, 3});
    for (std::size_t centre : used) {
      for (std::size_t neighbour : used) {
        const std::size_t pair = (index * n_stored + centre) * n_stored + neighbour;
        add_cubics(basis, &all.values[pair * size * 3], fit.cubics);
      }
    }
    fit.fixed = of_elements(file.tensor("charges.fixed", {n_fits, n_stored}), index, used);
    found.n_intervals = int(basis.shape[0]) - 3;
    found.rate = found.n_intervals / (model.descriptor.reach * model.descriptor.reach);
    found.total_charge = file.number("charges.total");
  }
  return found;
}

int LongRange::count_fits(bool with_spread) const {
  int count = int(fits.size());
  while (!with_spread && count > 1 && fits[count - 1].share.weight == 0) --count;
  return count;
}

int LongRange::first_fit(bool with_spread) const {
  int first = 0;
  while (!with_spread && first + 1 < count_fits(false) && fits[first].share.weight == 0) ++first;
  return first;
}

}  // namespace uqpot
