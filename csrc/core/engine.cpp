#include "core/engine.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "core/cpu_step.hpp"
#include "core/device.hpp"
#include "core/geometry/neighbours.hpp"
#include "core/model/factors.hpp"
#include "core/model/model.hpp"
#include "core/parallel.hpp"
#include "core/trust/causes.hpp"
#include "core/trust/spread.hpp"

namespace uqpot {
namespace {

// Fixed functions name the other elements, so they need them all.
std::vector<int> elements_needed(const TensorFile& file, std::vector<int> wanted) {
  const int n_stored = int(stored_symbols(file).size());
  for (int element : wanted) checked_index(element, n_stored, "an element");
  if (!file.has("descriptor.mixes")) {
    wanted.resize(n_stored);
    std::iota(wanted.begin(), wanted.end(), 0);
  }
  std::sort(wanted.begin(), wanted.end());
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  return wanted.empty() ? std::vector{0} : wanted;
}

// A row for each departure, with a column for each of the file's elements.
std::vector<double> read_open_zeros(const TensorFile& file, std::size_t n_stored) {
  if (!file.has("open_zeros")) return {};
  return file.tensor("open_zeros", {TensorFile::kAnyLength, int(n_stored)}).values;
}

// Of the 32-bit words after the header of a file that has been read.
std::uint64_t sum_of_words(std::string_view bytes) {
  std::uint64_t header_size, sum = 0;
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  std::uint32_t word;
  for (auto at = sizeof header_size + header_size; at + sizeof word <= bytes.size();
       at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    sum += word;
  }
  return sum;
}

}  // namespace

struct Engine::State {
  State(std::string_view bytes, bool double_precision, int threads, std::optional<int> member)
      : file(bytes),
        checksum(sum_of_words(bytes)),
        member(member),
        model(file, used, member),
        trust(file, model, used),
        double_precision(double_precision),
        threads(threads) {}

  void require_whole(const Far& far) const {
    if (far.structures || model.long_range.fits.empty()) return;
    throw std::logic_error("the long-range terms need the whole structure");
  }

  // The device has summed the gradients in strain of all but the solver's forces.
  void add_far_strains(const Far& far, const Downloads& found) const {
    constexpr int kVoigt[] = {0, 4, 8, 5, 2, 1};
    const auto add = [&](const std::vector<double>& virials, int frame, double* gradients) {
      const std::size_t size = virials.size() / 9 * 6;
      for (std::size_t k = 0; k < size; ++k)
        gradients[frame * size + k] -= virials[k / 6 * 9 + kVoigt[k % 6]];
    };
    for (int frame = 0; frame < far.n_structures; ++frame) {
      if (double* own = found[kStrainGradient].values)
        add(far_step.virial(model.long_range, frame), frame, own);
      if (double* own = found[kChannelStrainGradients].values) {
        add(far_step.channel_virials(model.long_range, frame, model.spread.channels()), frame, own);
      }
    }
  }

  TensorFile file;
  std::uint64_t checksum;
  std::vector<std::string> symbols = stored_symbols(file);
  std::vector<int> used = elements_needed(file, {});
  std::vector<double> open_zeros = read_open_zeros(file, symbols.size());
  std::optional<int> member;
  Model model;
  Trust trust;
  bool double_precision;
  int threads;
  const cpu::Backend& backend = cpu::chosen_backend();
  std::optional<CpuStep> cpu{std::in_place, model, double_precision, threads};
  FarStep far_step;  // of the GPU's steps
  const DeviceBackend* device = nullptr;
  int gpu_index = 0;
  std::unique_ptr<DevicePotential> gpu;
  std::vector<math::Local> locals;
  std::string cause;
};

Engine::Engine(const char* bytes, std::size_t size, bool double_precision, int threads,
               std::optional<int> member)
    : state_(new State({bytes, size}, double_precision, threads, member)) {}

Engine::~Engine() = default;

void Engine::verify() {
  const TensorFile& file = state_->file;
  const std::vector<double>& codes = file.tensor("check.elements", {TensorFile::kAnyLength}).values;
  const int n = checked_index(double(codes.size()), 4 * kMaxElements, "the check's atom count");
  std::vector<int> elements;
  for (double code : codes) elements.push_back(checked_index(code, n_stored(), "an element"));
  const std::vector<int> used = elements_needed(file, elements);
  for (int& each : elements) each = int(std::find(used.begin(), used.end(), each) - used.begin());
  const Model model(file, used);
  NeighbourList list(cutoff(), 0);
  list.update(n, file.tensor("check.positions", {n, 3}).values.data(), elements.data(), {}, {});

  std::vector<double> energies(n), forces(3 * n), spreads(n * spread().size()), novelty(n);
  Outputs outputs;
  outputs.energies = energies.data();
  outputs.forces = forces.data();
  outputs.spreads = spreads.data();
  outputs.novelty = novelty.data();
  const WholeStructure cluster{{}, {n}, {}};
  const bool exact = true;
  const int one_thread = 1;
  CpuStep(model, exact, one_thread)
      .run(list.sites(), outputs, list, {&cluster, 1, list.sites().positions});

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
  const std::string checksum = file.metadata("checksum");
  if (!checksum.empty() && checksum != std::to_string(state_->checksum)) {
    throw std::invalid_argument("it is damaged: its arrays do not give the stored checksum");
  }
}

void Engine::use_elements(const int* indices, int count) {
  State& state = *state_;
  const std::vector<int> used = elements_needed(state.file, {indices, indices + count});
  if (used == state.used) return;
  Model model(state.file, used, state.member);
  state.trust = Trust(state.file, model, used);
  state.gpu.reset();
  state.model = std::move(model);
  state.cpu.emplace(state.model, state.double_precision, state.threads);
  state.used = used;
  if (!state.device) return;
  state.gpu.reset(state.device->potential(state.model, state.trust, state.gpu_index));
}

int Engine::n_stored() const { return int(state_->symbols.size()); }
const char* Engine::stored_symbol(int index) const { return state_->symbols[index].c_str(); }

void Engine::set_double_precision(bool chosen) { state_->double_precision = chosen; }
bool Engine::double_precision() const { return state_->double_precision; }

void Engine::use_gpu(const char* library, int index, bool wrap) {
  const DeviceBackend& backend = device_backend(library);
  if (wrap) index %= std::max(backend.count(), 1);
  state_->gpu.reset(backend.potential(state_->model, state_->trust, index));
  state_->device = &backend;
  state_->gpu_index = index;
}

DevicePotential* Engine::gpu() const { return state_->gpu.get(); }

bool Engine::has_charges() const { return state_->model.long_range.coulomb.has_value(); }
bool Engine::has_long_range() const { return !state_->model.long_range.fits.empty(); }

bool Engine::is_local() const { return !has_long_range() && state_->model.second_hop.fits.empty(); }

double Engine::term_bytes() const { return state_->cpu->term_bytes() + state_->far_step.bytes(); }

void Engine::evaluate(const Sites& sites, const Outputs& outputs, const Exchange& host,
                      const Far& far) {
  state_->require_whole(far);
  state_->cpu->run(sites, outputs, host, far);
}

Downloads Engine::evaluate(const Structures& structures, const Request& request,
                           const Exchange& host, const Far& far) {
  if (is_local()) return gpu()->run(structures, request);
  State& state = *state_;
  state.require_whole(far);
  const LongRange& terms = state.model.long_range;
  const auto& wanted = request.wanted;
  const FarSums sums = gpu()->forward(
      structures, request,
      {structures.n_sites, structures.n_centres, terms.count_fits(request.needs_spreads()),
       wanted[kVirials] || wanted[kCentroidVirials], terms.first_fit(request.needs_spreads())});
  if (!has_long_range()) return gpu()->backward(request, host);
  state.far_step.wants_virial = wanted[kStrainGradient] || wanted[kChannelStrainGradients];
  state.far_step.run(
      {terms, far, structures.elements, host, request.double_precision, state.threads}, sums);
  const Downloads found = gpu()->backward(request, host);
  state.add_far_strains(far, found);
  return found;
}

void Engine::born_charges(const Sites& sites, const Exchange& host, const Far& far, double* born) {
  if (!has_charges()) throw std::invalid_argument("this model has no charges");
  state_->cpu->born_charges(sites, host, far, born);
}

void Engine::local_energies(const Sites& sites, double* energies) {
  if (!is_local()) {
    throw std::invalid_argument("this model couples distant atoms, so its energy is not local");
  }
  state_->cpu->local_energies(sites, energies);
}

void Engine::mark_cores(const Sites& sites, double* marks) const {
  const Term* core = find_term(state_->model.terms, TermKind::kCore);
  if (!core) return;
  for (int index = 0; index < sites.n_centres; ++index) {
    const std::size_t centre = sites.centres[index];
    const auto for_each_neighbour = [&](auto visit) {
      for (int k = 0; k < sites.counts[centre]; ++k) {
        const std::size_t site = sites.candidates[centre][k] & sites.index_mask;
        const double *a = sites.positions + 3 * centre, *b = sites.positions + 3 * site;
        const double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
        visit(site, x * x + y * y + z * z);
      }
    };
    bool inside = false;
    for_each_neighbour([&](std::size_t site, double square) {
      const int pair = sites.elements[centre] * n_elements() + sites.elements[site];
      inside |= square < core->reaches[pair] * core->reaches[pair];
    });
    if (!inside) continue;
    ++marks[centre];
    for_each_neighbour(
        [&](std::size_t site, double square) { marks[site] += square < cutoff() * cutoff(); });
  }
}

void Engine::force_variances(const Sites& sites, const Outputs& outputs, const Exchange& host,
                             Variance* axes, Doubt* doubts) {
  const Trust& trust = state_->trust;
  state_->locals.resize(sites.n_sites + 1);
  run_second_pass({trust.layout, trust.elements.data(), trust.boxes.data(), outputs,
                   state_->locals.data(), axes, doubts},
                  sites, host, thread_count(state_->threads, sites.n_centres));
}

Distances Engine::reads(bool with_doubt) const { return state_->trust.reads(with_doubt); }

const char* Engine::cause(const Sites& sites, int centre, const Doubt& doubt) {
  state_->cause = cause_of(state_->file, state_->used, cutoff(), sites, centre, doubt);
  return state_->cause.c_str();
}

Variance Engine::energy_variance(const double* summed) const {
  const double scale = state_->model.energy_scale;
  const double* members = summed + SpreadLayout::kChannels;
  double epistemic = 0;
  for (int k = 0; k < spread().members; ++k) epistemic += members[k] * members[k];
  return {epistemic * scale * scale, summed[SpreadLayout::kEnergyVariance] * scale * scale};
}

double Engine::open_variance(const double* counts) const {
  const State& state = *state_;
  double variance = 0;
  for (std::size_t row = 0; row < state.open_zeros.size(); row += state.symbols.size()) {
    double shift = 0;
    for (int k = 0; k < n_elements(); ++k)
      shift += counts[k] * state.open_zeros[row + state.used[k]];
    variance += shift * shift;
  }
  return variance;
}

bool Engine::has_open_zeros() const { return !state_->open_zeros.empty(); }
int Engine::n_elements() const { return int(state_->model.elements.size()); }
const char* Engine::symbol(int element) const {
  return state_->model.elements[element].symbol.c_str();
}
double Engine::cutoff() const { return state_->model.descriptor.reach; }
bool Engine::has_core() const { return find_term(state_->model.terms, TermKind::kCore); }
bool Engine::has_novelty() const { return state_->model.elements[0].novelty.n_outputs > 0; }
bool Engine::has_doubt() const { return state_->trust.has_doubt; }
bool Engine::has_kinks() const {
  const std::vector<Activation>& used = state_->model.elements[0].networks[0].activations;
  return std::any_of(used.begin(), used.end(), [](Activation activation) {
    return activation == Activation::kRelu || activation == Activation::kLeakyRelu;
  });
}
const SpreadLayout& Engine::spread() const { return state_->model.spread; }
const char* Engine::instruction_set() const {
  return state_->device ? state_->device->name : state_->backend.name;
}

}  // namespace uqpot
