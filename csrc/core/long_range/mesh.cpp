#include "core/long_range/mesh.hpp"

#include <algorithm>
#include <cmath>

#include "math/common.hpp"

namespace uqpot {
namespace {

using math::kPi;

// Spacings, in widths of the pair law. In an ionic crystal the first leaves forces wrong by about
// 1 meV/Angstrom, and the second by a part in 10,000. A small cell affords the third, which is as
// good as exact.
constexpr double kFastSpacing = 0.85, kFineSpacing = 0.65, kFinestSpacing = 0.25;
constexpr double kSpareTimePoints = 3e4;  // A fine mesh is refined until it has so many.
constexpr double kDispersionEase = 1.25;  // That law is weaker, and smoother for its width.
constexpr double kLargestSize = 1 << 20;
// An open axis ends in a smooth step, and has this many of the step's widths on each side of it.
constexpr double kFastMargin = 4, kFineMargin = 5.5;

// The next with no prime factor above 5.
int smooth_size(double least) {
  for (int size = int(std::clamp(std::ceil(least), 2.0, kLargestSize));; ++size) {
    int rest = size;
    for (int prime : {2, 3, 5}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return size;
  }
}

double length(const Vec3& vector) { return std::sqrt(dot(vector, vector)); }

// Undoes the smoothing by two B-splines, as far as the aliases of each harmonic allow.
double sharpening(int harmonic, int size, int order) {
  if (2 * harmonic == size) return 0;  // It has no sign, which a skewed cell would need.
  if (harmonic == 0) return 1;
  const double x = double(std::min(harmonic, size - harmonic)) / size;
  const auto raised = [&](double base) {
    double power = 1;
    for (int k = 0; k < 2 * order; ++k) power *= base;
    return power;
  };
  const double aliases = 1 + raised(x / (1 - x)) + raised(x / (1 + x));
  return raised(kPi * x / std::sin(kPi * x)) / (aliases * aliases);
}

struct Node {
  double at, weight;
};

// Appends Gauss and Legendre's rule of n nodes, each found by Newton's method.
void add_panel(double low, double high, int n, std::vector<Node>& nodes) {
  for (int root = 0; root < n; ++root) {
    double x = std::cos(kPi * (root + 0.75) / (n + 0.5)), slope = 0;
    for (int step = 0; step < 4; ++step) {
      double value = 1, before = 0;
      for (int k = 1; k <= n; ++k) {
        const double next = ((2 * k - 1) * x * value - (k - 1) * before) / k;
        before = value, value = next;
      }
      slope = n * (x * value - before) / (x * x - 1);
      x -= value / slope;
    }
    nodes.push_back(
        {low + (high - low) * (1 + x) / 2, (high - low) / ((1 - x * x) * slope * slope)});
  }
}

// For integrals of t^power exp(-t^2 r^2) up to b, where no r is longer than `longest`.
std::vector<Node> quadrature(double b, int power, double longest, bool fine) {
  const int n = fine ? 9 : 5;
  std::vector<Node> nodes;
  double high = b;
  const auto matters = [&] { return std::pow(high / b, power + 1) > (fine ? 1e-7 : 3e-3); };
  for (; high * longest > 1 && matters(); high /= 3) add_panel(high / 3, high, n, nodes);
  add_panel(0, high, n, nodes);
  for (Node& node : nodes) node.weight *= std::pow(node.at, power);
  return nodes;
}

// What a quadrature lacks of the integral of t^power, which diverges for a sheet or a line of
// charge. The finite parts make a far sheet's potential -|z|, and a far line's -ln r.
double missing_constant(const std::vector<Node>& nodes, double b, int power) {
  constexpr double kEuler = 0.5772156649015329;
  double constant = power == -2 ? -1 / b : std::log(b) + kEuler / 2;
  for (const Node& node : nodes) constant -= node.weight;
  return constant;
}

}  // namespace

MeshPoint Mesh::point(const Vec3& position, double source) const {
  MeshPoint found{difference(times(position, scaling), origin), source};
  for (int axis = 0; axis < 3; ++axis) {
    double& at = found.at[axis];
    if (at >= 0 && at < sizes[axis]) continue;
    at -= std::floor(at / sizes[axis]) * sizes[axis];
    if (!(at >= 0 && at < sizes[axis])) at = 0;  // by rounding
  }
  return found;
}

Mesh MeshPlanner::lay_out(const FieldTask& task, const Extent& extent) {
  const auto& periodic = task.lattice.periodic;
  const Mat3 cell = completed(task.lattice.cell, periodic), inverse = inverted(cell);
  const double width = task.law.width, margin = width * (task.fine ? kFineMargin : kFastMargin);
  Vec3 lengths;
  for (int axis = 0; axis < 3; ++axis) {
    const double padded = 2 * (extent.high[axis] - extent.low[axis] + margin);
    lengths[axis] = periodic[axis] ? length(cell[axis]) : padded;
  }
  const double unit = width * (task.law.kind == PairLaw::kDispersion ? kDispersionEase : 1);
  double spacing = kFastSpacing * unit;
  if (task.fine) {
    // In coarse steps, so that it does not follow every move of the outermost atoms.
    const double spare = std::cbrt(lengths[0] * lengths[1] * lengths[2] / kSpareTimePoints) / unit;
    spacing = unit * std::clamp(std::ceil(20 * spare) / 20, kFinestSpacing, kFineSpacing);
  }
  Mesh mesh{};
  mesh.fine = task.fine;
  for (int axis = 0; axis < 3; ++axis) {
    // Without the allowance, rounding would decide the size of a cell as round as the spacing.
    const int size = mesh.sizes[axis] = smooth_size(lengths[axis] / spacing - 1e-3);
    for (int k = 0; k < 3; ++k) {
      mesh.scaling[k][axis] = inverse[k][axis] * (periodic[axis] ? size : 1 / spacing);
      if (!periodic[axis]) continue;
      mesh.waves[axis][k] = 2 * kPi * inverse[k][axis];
      for (int j = 0; j < 3; ++j) mesh.projector[j][k] += cell[axis][j] * inverse[k][axis];
    }
    if (!periodic[axis]) mesh.origin[axis] = std::floor(extent.low[axis] / spacing);
  }
  return mesh;
}

// Of exp(-t^2 z^2), which gives way to its next image halfway round the axis.
const std::vector<double>& MeshPlanner::open_spectrum(int size, double spacing, double t,
                                                      double width) {
  std::vector<double>& spectrum = spectra_[{size, spacing, t, width}];
  if (!spectrum.empty()) return spectrum;
  std::vector<double> values(size), cosines(size);
  for (int k = 0; k < size; ++k) {
    for (const double z : {k * spacing, (size - k) * spacing}) {
      const double beyond = (z - size * spacing / 2) / (width * std::sqrt(2.0));
      values[k] += std::exp(-t * t * z * z) * std::erfc(beyond) / (2 * size);
    }
    cosines[k] = std::cos(2 * kPi * k / size);
  }
  spectrum.resize(size);
  for (int harmonic = 0; 2 * harmonic <= size; ++harmonic) {
    double sum = 0;
    for (int k = 0, phase = 0; k < size; ++k) {
      sum += values[k] * cosines[phase];
      phase += harmonic - (phase + harmonic >= size ? size : 0);
    }
    spectrum[harmonic] = spectrum[(size - harmonic) % size] = sum;
  }
  return spectrum;
}

// The law is a sum of Gaussians, and each of those is a product over the axes.
void MeshPlanner::add_terms(const FieldTask& task, Mesh& mesh) {
  constexpr std::size_t kMostSpectra = 1000;
  if (spectra_.size() > kMostSpectra) spectra_.clear();
  const auto& periodic = task.lattice.periodic;
  const Mat3 cell = completed(task.lattice.cell, periodic);
  const int periods = periodic[0] + periodic[1] + periodic[2], power = task.law.power() - periods;
  const double b = task.law.b(), measure = std::abs(dot(cell[0], cross(cell[1], cell[2])));

  Vec3 spacings;
  double longest = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 rates{mesh.scaling[0][axis], mesh.scaling[1][axis], mesh.scaling[2][axis]};
    spacings[axis] = std::round(1e12 / length(rates)) / 1e12;  // as a key to the spectra
    const double open = spacings[axis] * mesh.sizes[axis] / 2;
    longest = std::max(longest, periodic[axis] ? length(cell[axis]) : open);
  }

  mesh.over_square = power == -3;  // Coulomb's law in a crystal needs no quadrature.
  std::vector<Node> nodes{{b, 2}};
  if (!mesh.over_square) nodes = quadrature(b, power, longest, mesh.fine);
  const std::size_t n_gaussians = nodes.size();
  if (power == -1 || power == -2)
    nodes.push_back({nodes.back().at, missing_constant(nodes, b, power)});

  const double scale = task.law.factor() * std::pow(kPi, periods / 2.0) / measure;
  for (const Node& node : nodes) mesh.decays.push_back(0.25 / (node.at * node.at));
  for (int axis = 0; axis < 3; ++axis) {
    const int size = mesh.sizes[axis];
    std::vector<double> sharpenings(size);
    for (int k = 0; k < size; ++k) sharpenings[k] = sharpening(k, size, mesh.order());
    mesh.factors[axis].resize(size * nodes.size());
    for (std::size_t term = 0; term < nodes.size(); ++term) {
      const double* spectrum =
          periodic[axis] || term == n_gaussians
              ? nullptr
              : open_spectrum(size, spacings[axis], nodes[term].at, task.law.width).data();
      const double weight = axis == 0 ? scale * nodes[term].weight : 1;
      for (int k = 0; k < size; ++k) {
        const double own = spectrum ? spectrum[k] : term < n_gaussians || k == 0;
        mesh.factors[axis][k * nodes.size() + term] = weight * own * sharpenings[k];
      }
    }
  }
}

}  // namespace uqpot
