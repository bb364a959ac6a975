#include "core/model/factors.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

namespace uqpot {
namespace {

constexpr int kAny = TensorFile::kAnyLength;
// Inside an edge: the power of 1/r at which a function steepens, and where that levels off.
constexpr double kSteepness = 3, kDeepest = 1.5;
constexpr int kMostBasisFunctions = 256;

// out (rows, columns) += factor * left (rows, inner) right (inner, columns)
void add_product(const double* left, const double* right, std::size_t rows, std::size_t inner,
                 std::size_t columns, double factor, double* out) {
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t k = 0; k < inner; ++k) {
      const double weight = factor * left[row * inner + k];
      for (std::size_t c = 0; c < columns; ++c) {
        out[row * columns + c] += weight * right[k * columns + c];
      }
    }
  }
}

}  // namespace

// A pair's weights are `shared` plus `specific`, contracted with the outer product of the two
// embeddings, each with a 1 in front, times `priors`.
std::vector<double> table_of_factors(const TensorFile& file, const std::string& name,
                                     const LearnedShape& shape, int n_stored,
                                     const std::vector<int>& used) {
  const int n_channels = shape.n_channels();
  const Tensor& shared = file.tensor(name + "shared", {kAny, n_channels});
  const Tensor& embedding = file.tensor(name + "embedding", {n_stored, kAny});
  const int rank = checked_index(double(embedding.shape[1]), kMaxElements, "an embedding's rank");
  const int size = int(shared.shape[0]), n_products = rank * (rank + 2);
  const Tensor& priors = file.tensor(name + "priors", {n_products});
  const Tensor& specific = file.tensor(name + "specific", {n_products, size, n_channels});
  const Tensor& edges = file.tensor(name + "edges", {n_stored, n_stored});
  const double inner = file.number(name + "inner");
  const auto code = [&](int element, int k) {
    return k == 0 ? 1.0 : embedding.values[element * rank + k - 1];
  };

  std::vector<double> table(shape.n_rows() * n_channels), products(n_products);
  double* out = table.data();
  for (int centre : used) {
    for (int other : used) {
      for (int k = 1; k <= n_products; ++k) {
        products[k - 1] =
            code(centre, k / (rank + 1)) * code(other, k % (rank + 1)) * priors.values[k - 1];
      }
      std::vector<double> weights = shared.values;
      add_product(products.data(), specific.values.data(), 1, n_products, weights.size(), 1,
                  weights.data());
      const auto basis = radial_basis(shape, inner, size, edges.values[centre * n_stored + other]);
      add_product(basis.data(), weights.data(), shape.n_knots(), size, n_channels, 1, out);
      out += shape.n_knots() * n_channels;
    }
  }
  return table;
}

std::vector<std::string> stored_symbols(const TensorFile& file) {
  if (file.metadata("format") != "uqpot-potential") {
    throw std::invalid_argument("it is not a uqpot potential");
  }
  const std::string version = file.metadata("format_version");
  if (version != "1" && version != "2" && version != "3") {
    throw std::invalid_argument("it has format version " + version +
                                ", and this uqpot reads up to version 3; upgrade uqpot");
  }
  std::vector<std::string> symbols;
  std::istringstream text(file.metadata("elements"));
  for (std::string symbol; text >> symbol && symbols.size() <= kMaxElements;) {
    if (std::count(symbols.begin(), symbols.end(), symbol)) {
      throw std::invalid_argument("it lists an element twice");
    }
    symbols.push_back(symbol);
  }
  if (symbols.empty() || symbols.size() > kMaxElements) {
    throw std::invalid_argument("it must list from 1 to 118 elements");
  }
  return symbols;
}

// Gaussians in log r under an envelope. Inside the edge, each goes on with its slope there and
// steepens as a repulsion does. Left as Gaussians, they would turn back where the data ends. The
// last three knots are zero, which takes every function and two derivatives to zero at the cutoff.
std::vector<double> radial_basis(const LearnedShape& shape, double inner, int size, double edge) {
  if (!(0 < inner && inner < shape.cutoff && 0 < edge && edge < shape.cutoff && 1 < size &&
        size <= kMostBasisFunctions)) {
    throw std::invalid_argument("its radial basis is out of range");
  }
  const double step = std::log(shape.cutoff / inner) / (size - 1);
  const auto gaussians = [&](double r) {
    const double taper = 1 - r * r / (shape.cutoff * shape.cutoff), at = std::log(r / inner) / step;
    std::vector<double> values(size);
    for (int k = 0; k < size; ++k) values[k] = std::exp(-0.5 * (at - k) * (at - k)) * taper * taper;
    return values;
  };
  constexpr double kDelta = 1e-4;  // of log r, for the slopes
  const auto at_edge = gaussians(edge), above = gaussians(edge * (1 + kDelta)),
             below = gaussians(edge * (1 - kDelta));

  std::vector<double> basis(std::size_t(shape.n_knots()) * size);
  for (int knot = 0; knot < shape.n_intervals; ++knot) {
    const double r = std::max(knot - 1.0, 0.5) * shape.cutoff / shape.n_intervals;
    std::vector<double> row = r < edge ? at_edge : gaussians(r);
    if (r < edge) {
      const double depth =
          kDeepest * std::tanh((std::pow(edge / r, kSteepness) - 1) / (kSteepness * kDeepest));
      for (int k = 0; k < size; ++k) row[k] -= depth * (above[k] - below[k]) / (2 * kDelta);
    }
    // Smaller values would become denormal in single precision, which is slow.
    for (int k = 0; k < size; ++k) basis[knot * size + k] = std::abs(row[k]) > 1e-12 ? row[k] : 0;
  }
  return basis;
}

std::vector<double> radial_table(const TensorFile& file, const LearnedShape& shape, int fit,
                                 int n_stored, const std::vector<int>& used) {
  if (!file.has("descriptor.tables")) {
    const std::string name = "descriptor.radials" + std::to_string(fit) + ".";
    return table_of_factors(file, name, shape, n_stored, used);
  }
  const std::vector<double>& dense =
      file.tensor("descriptor.tables", {kAny, n_stored, n_stored, kAny, kAny}).values;
  const std::size_t size = std::size_t(shape.n_knots()) * shape.n_channels();
  std::vector<double> table;
  for (int centre : used) {
    for (int other : used) {
      const double* own =
          &dense[((std::size_t(fit) * n_stored + centre) * n_stored + other) * size];
      table.insert(table.end(), own, own + size);
    }
  }
  return table;
}

bool ElementArrays::has(const std::string& name) const {
  return file.has(symbol + "." + name) || file.has(name);
}

Tensor ElementArrays::tensor(const std::string& name, const std::vector<int>& shape) const {
  if (!file.has(name)) return file.tensor(symbol + "." + name, shape);
  Tensor found = file.tensor(name, shape);
  if (!file.has(name + ".places")) return found;
  const std::vector<double>& places = file.tensor(name + ".places", {kAny}).values;
  const std::vector<double>& own =
      file.tensor(name + ".own", {n_stored, int(places.size())}).values;
  for (std::size_t k = 0; k < places.size(); ++k) {
    const int place = checked_index(places[k], int(found.values.size()), "a place in an array");
    found.values[place] = own[index * places.size() + k];
  }
  return found;
}

// With whitening W and the element's directions V, the map is its scale times W - V' V W.
Affine ElementArrays::novelty(int size) const {
  if (!file.has("novelty.whitening")) {
    return {size, size, file.tensor(symbol + ".novelty", {size, size + 1}).values};
  }
  const std::vector<double>& whitening = file.tensor("novelty.whitening", {size, size}).values;
  const Tensor& all = file.tensor("novelty.directions", {n_stored, kAny, size});
  const double scale = file.tensor("novelty.scales", {n_stored}).values[index];
  const std::size_t rank = all.shape[1], n = size;
  const double* directions = &all.values[index * rank * n];
  std::vector<double> projected(rank * n);
  add_product(directions, whitening.data(), rank, n, n, 1, projected.data());
  Affine map{size, size, std::vector<double>(n * (n + 1))};
  for (std::size_t row = 0; row < n; ++row) {
    double* out = &map.rows[row * (n + 1)];
    add_product(&scale, &whitening[row * n], 1, 1, n, 1, out);
    for (std::size_t k = 0; k < rank; ++k) {
      add_product(&directions[k * n + row], &projected[k * n], 1, 1, n, -scale, out);
    }
  }
  return map;
}

}  // namespace uqpot
