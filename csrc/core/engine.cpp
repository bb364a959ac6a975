#include "core/engine.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/device.hpp"
#include "core/model.hpp"
#include "core/neighbours.hpp"
#include "core/parallel.hpp"

namespace uqpot {

namespace {

// Turns the networks' own energies and forces into departures from their mean, whose squares add
// up to their variance.
void centre_members(const Model& model, const Sites& sites, const Outputs& outputs) {
  const int n = int(model.network_weights.size());
  if (n == 1 || !outputs.spreads) return;
  const double scale = 1 / std::sqrt(n);
  const auto centre = [=](double* first, int step) {
    double mean = 0;
    for (int k = 0; k < n; ++k) mean += first[k * step] / n;
    for (int k = 0; k < n; ++k) first[k * step] = (first[k * step] - mean) * scale;
  };
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t site = sites.centres[index];
    centre(outputs.spreads + site * model.spread.size() + SpreadLayout::kChannels, 1);
  }
  for (std::size_t site = 0; outputs.channel_forces && site < std::size_t(sites.n_sites); ++site) {
    for (int axis = 0; axis < 3; ++axis) {
      centre(outputs.channel_forces + 3 * site * model.spread.channels() + axis, 3);
    }
  }
}

}  // namespace

struct Engine::State {
  State(std::string_view bytes, bool double_precision, int threads)
      : file(bytes), model(file), double_precision(double_precision), threads(threads) {}

  TensorFile file;
  Model model;
  bool double_precision;
  int threads;
  const cpu::Backend& backend = cpu::chosen_backend();
  std::vector<std::unique_ptr<cpu::PotentialKernel>> kernels;  // by thread
  ParallelSums parallel;
  const char* kernels_name = backend.name;
  std::unique_ptr<DevicePotential> gpu;
  double gpu_seconds = 0;
};

Engine::Engine(const char* bytes, std::size_t size, bool double_precision, int threads)
    : state_(new State({bytes, size}, double_precision, threads)) {}

Engine::~Engine() = default;

void Engine::verify() {
  const TensorFile& file = state_->file;
  const std::vector<double>& codes = file.tensor("check.elements", {TensorFile::kAnyLength}).values;
  const int n = checked_index(double(codes.size()), 4 * kMaxElements, "the check's atom count");
  std::vector<int> elements;
  for (double code : codes) elements.push_back(checked_index(code, n_elements(), "an element"));
  NeighbourList list(cutoff(), 0);
  list.update(n, file.tensor("check.positions", {n, 3}).values.data(), elements.data(), {}, {});

  std::vector<double> energies(n), forces(3 * n), spreads(n * spread().size()), novelty(n);
  Outputs outputs;
  outputs.energies = energies.data();
  outputs.forces = forces.data();
  outputs.spreads = spreads.data();
  outputs.novelty = novelty.data();
  const std::unique_ptr<cpu::PotentialKernel> kernel(
      state_->backend.potential(state_->model, true));
  kernel->run(list.sites(), {0, n}, outputs);
  centre_members(state_->model, list.sites(), outputs);

  const auto compare = [&](const char* name, std::vector<int> shape, const auto& found) {
    const std::vector<double>& stored = file.tensor(name, shape).values;
    double largest = 1;
    for (double value : stored) largest = std::max(largest, std::abs(value));
    for (std::size_t k = 0; k < stored.size(); ++k) {
      if (!(std::abs(found[k] - stored[k]) <= 1e-7 * largest)) {
        throw std::invalid_argument(
            "it is damaged: its built-in test structure does not give the stored results");
      }
    }
  };
  compare("check.energies", {n}, energies);
  compare("check.forces", {n, 3}, forces);
  compare("check.spreads", {n, spread().size()}, spreads);
  compare("check.novelty", {n}, novelty);
}

void Engine::use_gpu(const char* library, int index, bool wrap) {
  const DeviceBackend& backend = device_backend(library);
  if (wrap) index %= std::max(backend.count(), 1);
  state_->gpu.reset(backend.potential(state_->model, state_->double_precision, index));
  state_->kernels_name = backend.name;
}

double Engine::gpu_seconds() const { return state_->gpu_seconds; }

void Engine::evaluate(const Sites& sites, const Outputs& outputs) {
  State& state = *state_;
  if (state.gpu) {
    state.gpu_seconds = state.gpu->run(sites, outputs);
    return centre_members(state.model, sites, outputs);
  }
  const int n_threads = thread_count(state.threads, sites.n_centres);
  while (int(state.kernels.size()) < n_threads) {
    state.kernels.emplace_back(state.backend.potential(state.model, state.double_precision));
  }
  const std::size_t n = sites.n_sites;
  const std::vector<SharedSum> sums{{outputs.forces, 3 * n},
                                    {outputs.virials, 9 * n},
                                    {outputs.centroid_virials, 9 * n},
                                    {outputs.channel_forces, 3 * n * spread().channels()}};
  state.parallel.run(n_threads, sites.n_centres, sums,
                     [&](int thread, cpu::Range range, double* const* own) {
                       Outputs part = outputs;
                       part.forces = own[0];
                       part.virials = own[1];
                       part.centroid_virials = own[2];
                       part.channel_forces = own[3];
                       state.kernels[thread]->run(sites, range, part);
                     });
  centre_members(state.model, sites, outputs);
}

void Engine::force_variances(int element, const double* record, const double* channel_forces,
                             double novelty, Variance* axes) const {
  const SpreadLayout& layout = state_->model.spread;
  const double scale = state_->model.elements[element].force_scale;
  const double widened = novelty_widens() ? scale * std::max(novelty, 1.0) : scale;
  for (int axis = 0; axis < 3; ++axis) {
    const double* forces = channel_forces + axis;
    double epistemic = 0, aleatoric = record[SpreadLayout::kForceVariance + axis];
    for (int k = 0; k < layout.members; ++k) epistemic += forces[3 * k] * forces[3 * k];
    for (int mixture = 0; mixture < layout.mixtures; ++mixture) {
      const int first = layout.members + mixture * layout.components;
      const double* weights = record + SpreadLayout::kChannels;
      double mean = 0;
      for (int k = first; k < first + layout.components; ++k) mean += weights[k] * forces[3 * k];
      for (int k = first; k < first + layout.components; ++k) {
        aleatoric += weights[k] * (forces[3 * k] - mean) * (forces[3 * k] - mean) / layout.mixtures;
      }
    }
    axes[axis] = {epistemic * widened * widened, aleatoric * scale * scale};
  }
}

Variance Engine::energy_variance(const double* summed) const {
  const double scale = state_->model.energy_scale;
  const double* members = summed + SpreadLayout::kChannels;
  double epistemic = 0;
  for (int k = 0; k < spread().members; ++k) epistemic += members[k] * members[k];
  return {epistemic * scale * scale, summed[SpreadLayout::kEnergyVariance] * scale * scale};
}

int Engine::n_elements() const { return int(state_->model.elements.size()); }
const char* Engine::symbol(int element) const {
  return state_->model.elements[element].symbol.c_str();
}
double Engine::cutoff() const { return state_->model.descriptor.reach; }
bool Engine::has_novelty() const { return state_->model.elements[0].novelty.n_outputs > 0; }
bool Engine::novelty_widens() const { return state_->model.novelty_widens && has_novelty(); }
bool Engine::has_kinks() const {
  const std::vector<Activation>& used = state_->model.elements[0].networks[0].activations;
  return std::any_of(used.begin(), used.end(), [](Activation activation) {
    return activation == Activation::kRelu || activation == Activation::kLeakyRelu;
  });
}
const SpreadLayout& Engine::spread() const { return state_->model.spread; }
const char* Engine::instruction_set() const { return state_->kernels_name; }

}  // namespace uqpot
