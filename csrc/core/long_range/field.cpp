#include "core/long_range/field.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/long_range/mesh.hpp"
#include "core/long_range/pair_sum.hpp"
#include "core/parallel.hpp"

namespace uqpot {
namespace {

constexpr double kMostPoints = 1 << 28;  // on each rank
constexpr double kPointsPerPair = 4;     // that take the same time
constexpr double kFewAtoms = 64;         // whose pairs are always summed, which is exact

const Vec3& position(const FieldTask& task, int index) {
  return reinterpret_cast<const Vec3*>(task.positions)[task.atoms[index]];
}

// Of the atoms on all ranks. A crystal needs neither number.
struct Survey {
  double n_atoms = 0;
  Extent extent{};
};

Survey survey(const FieldTask& task) {
  for (int k = 0; k < task.atoms.count; ++k) {
    if (!std::isfinite(dot(position(task, k), position(task, k)))) {
      throw GeometryError(GeometryError::kNotFinite, int(task.atoms[k]));
    }
  }
  const auto& [cell, periodic] = task.lattice;
  if (periodic[0] && periodic[1] && periodic[2]) return {};
  const Mat3 inverse = inverted(completed(cell, periodic));
  constexpr double far = std::numeric_limits<double>::max();
  Survey own{0, {{far, far, far}, {-far, -far, -far}}}, all = own;
  const auto include = [](Survey& total, const Survey& part) {
    total.n_atoms += part.n_atoms;
    for (int axis = 0; axis < 3; ++axis) {
      total.extent.low[axis] = std::min(total.extent.low[axis], part.extent.low[axis]);
      total.extent.high[axis] = std::max(total.extent.high[axis], part.extent.high[axis]);
    }
  };
  for (int k = 0; k < task.atoms.count; ++k) {
    const Vec3 at = times(position(task, k), inverse);
    include(own, {1, {at, at}});
  }
  for (const Survey& part : of_all(task.ranks, std::vector{own})) include(all, part);
  return all.n_atoms > 0 ? all : Survey{};
}

Vec3 cartesian(const Mesh& mesh, const Vec3& gradient) {
  return {dot(mesh.scaling[0], gradient), dot(mesh.scaling[1], gradient),
          dot(mesh.scaling[2], gradient)};
}

// The mesh gives the virial of a strain within the periodic directions. Across them no image moves,
// so there it is position times force. `across` is the position's part in the open directions.
void add_open_virial(const Mesh& mesh, const Vec3& across, const Vec3& force, double* virial) {
  const Vec3 along = times(force, mesh.projector);
  for (int a = 0; a < 9; ++a)
    virial[a] += across[a / 3] * force[a % 3] + along[a / 3] * across[a % 3];
}

}  // namespace

struct FieldSolver::State {
  // Sets a sample for each of the task's atoms, whose sources are source(index).
  template <class Source>
  void convolve(const FieldTask& task, const Mesh& mesh, Source source, double* virial,
                int kind = MeshTask::kLaw) {
    const int n = task.atoms.count;
    points.resize(n), samples.resize(n);
    for (int k = 0; k < n; ++k) points[k] = mesh.point(position(task, k), source(k));
    const auto run = [&](const std::vector<MeshPoint>& given, std::vector<MeshSample>& found) {
      found.resize(given.size());
      kernel->run({mesh, int(given.size()), given.data(), found.data(), virial, kind, task.threads,
                   task.ranks});
    };
    task.ranks ? on_owners(*task.ranks, mesh, run) : run(points, samples);
  }

  // Sends each point to the ranks whose planes it touches, and adds up their samples.
  template <class Run>
  void on_owners(const Ranks& ranks, const Mesh& mesh, Run run) {
    const int n_planes = mesh.sizes[0], n_ranks = ranks.count();
    std::vector<int> owner(n_planes);
    for (int rank = 0; rank < n_ranks; ++rank) {
      std::fill(owner.begin() + share_start(n_planes, rank, n_ranks), owner.end(), rank);
    }
    std::vector<std::vector<int>> touched(n_planes);  // by a point's first plane
    for (int first = 0; first < n_planes; ++first) {
      std::vector<int>& own = touched[first];
      for (int k = 0; k < mesh.order(); ++k) {
        const int rank = owner[(first + k) % n_planes];
        if (std::count(own.begin(), own.end(), rank) == 0) own.push_back(rank);
      }
    }
    std::vector<int> counts(n_ranks), ends(n_ranks), replies;
    for (const MeshPoint& point : points) {
      for (int rank : touched[int(point.at[0])]) ++counts[rank];
    }
    std::exclusive_scan(counts.begin(), counts.end(), ends.begin(), 0);
    sent.resize(ends.back() + counts.back()), senders.resize(sent.size());
    for (std::size_t k = 0; k < points.size(); ++k) {
      for (int rank : touched[int(points[k].at[0])]) {
        senders[ends[rank]] = int(k), sent[ends[rank]++] = points[k];
      }
    }
    ranks.trade(counts, std::vector<int>(n_ranks, 1), replies);
    ranks.trade(sent, counts, points);
    run(points, parts);
    ranks.trade(parts, replies, parts);
    std::fill(samples.begin(), samples.end(), MeshSample{});
    for (std::size_t k = 0; k < parts.size(); ++k) {
      MeshSample& total = samples[senders[k]];
      total.value += parts[k].value;
      for (int a = 0; a < 3; ++a) total.gradient[a] += parts[k].gradient[a];
    }
  }

  void on_mesh(const FieldTask& task, const Mesh& mesh, const Field& field) {
    const auto source = [&](int k) { return task.sources[task.atoms[k]]; };
    const auto& [cell, periodic] = task.lattice;
    const bool bulk = periodic[0] && periodic[1] && periodic[2];
    const int m = task.law.power();
    const double own = task.law.factor() * std::pow(task.law.b(), m + 1) / (m + 1);
    convolve(task, mesh, source, field.virial);
    const Mat3 directions = completed(cell, periodic), inverse = inverted(directions);
    const auto height = [&](int k, int axis) {
      return times(position(task, k), inverse)[axis] -
             mesh.origin[axis] / times(directions[axis], mesh.scaling)[axis];
    };
    const auto add_open = [&](int k, int axis, double factor, double* virial) {
      Vec3 across = directions[axis];
      for (double& each : across) each *= -factor * source(k);
      add_open_virial(mesh, across, cartesian(mesh, samples[k].gradient), virial);
    };
    for (int k = 0; k < task.atoms.count; ++k) {
      const std::size_t site = task.atoms[k];
      const Vec3 gradient = cartesian(mesh, samples[k].gradient);
      field.potentials[site] = samples[k].value - own * source(k);
      for (int a = 0; field.forces && a < 3; ++a)
        field.forces[3 * site + a] -= source(k) * gradient[a];
      for (int axis = 0; !bulk && axis < 3; ++axis) {
        if (periodic[axis]) continue;
        if (field.virial) add_open(k, axis, height(k, axis), field.virial);
        if (field.virials) add_open(k, axis, height(k, axis) / 2, field.virials + 9 * site);
      }
    }
    if (!field.virials) return;
    const auto add_offset = [&](int k, const Vec3& direction, double factor) {
      for (int a = 0; a < 3; ++a) field.offsets[3 * task.atoms[k] + a] += factor * direction[a];
    };
    // A pair's other end gives the rest of its difference in height.
    for (int axis = 0; axis < 3; ++axis) {
      if (periodic[axis]) continue;
      convolve(task, mesh, [&](int k) { return source(k) * height(k, axis); }, nullptr);
      for (int k = 0; k < task.atoms.count; ++k) {
        add_open(k, axis, -0.5, field.virials + 9 * task.atoms[k]);
        const double whole = field.potentials[task.atoms[k]] + own * source(k);
        if (!field.offsets) continue;
        add_offset(k, directions[axis], (samples[k].value - height(k, axis) * whole) / 2);
      }
    }
    if (field.offsets) {  // A factor r in space is a derivative in the wave vector.
      convolve(task, mesh, source, nullptr, MeshTask::kSlope);
      for (int k = 0; k < task.atoms.count; ++k)
        add_offset(k, times(cartesian(mesh, samples[k].gradient), mesh.projector), -1);
    }
    for (const int component : {0, 1, 2, 4, 5, 8}) {
      convolve(task, mesh, source, nullptr, component);
      for (int k = 0; k < task.atoms.count; ++k) {
        double* const virial = field.virials + 9 * task.atoms[k];
        const double value = source(k) * samples[k].value / 2;
        virial[component] += value;
        if (component % 4 != 0) virial[component % 3 * 3 + component / 3] += value;
      }
    }
  }

  const std::unique_ptr<cpu::MeshKernel> kernel{cpu::chosen_backend().mesh()};
  MeshPlanner planner;
  std::vector<MeshPoint> points, sent;
  std::vector<MeshSample> samples, parts;
  std::vector<int> senders;  // the point that each one sent is a copy of
};

FieldSolver::FieldSolver() : state_(new State) {}
FieldSolver::~FieldSolver() = default;

void FieldSolver::solve(const FieldTask& given, const Field& field) {
  if (given.atoms.count == 0 && !given.ranks) return;
  FieldTask task = given;
  task.threads = thread_count(given.threads, given.atoms.count / 8);  // An atom is little work.
  const auto [n_atoms, extent] = survey(task);
  Mesh mesh = MeshPlanner::lay_out(task, extent);
  const bool too_large = mesh.n_points() > kMostPoints * (task.ranks ? task.ranks->count() : 1);
  if (task.lattice.periodic == std::array<bool, 3>{} &&
      (n_atoms <= kFewAtoms || too_large || mesh.n_points() > kPointsPerPair * n_atoms * n_atoms)) {
    return sum_over_pairs(task, field);
  }
  if (too_large) {
    throw std::invalid_argument(
        "the mesh of the model's charges or dispersion would have over 268 million points on one "
        "rank. Use less vacuum or more ranks, and remove atoms that have flown far away");
  }
  state_->planner.add_terms(task, mesh);
  state_->on_mesh(task, mesh, field);
}

double FieldSolver::bytes() const {
  const State& state = *state_;
  return state.kernel->bytes() +
         (state.points.capacity() + state.sent.capacity()) * sizeof(MeshPoint) +
         (state.samples.capacity() + state.parts.capacity()) * sizeof(MeshSample);
}

}  // namespace uqpot
