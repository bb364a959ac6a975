// Drives the engine without Python, so that sanitizers see all of it.
// Usage: driver agree|damage MODEL ROUNDS. It prints how many cases it checked.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "core/device.hpp"
#include "core/engine.hpp"
#include "core/geometry/neighbours.hpp"
#include "core/model/factors.hpp"
#include "cpu/kernels.hpp"

namespace {

using namespace uqpot;
using Numbers = std::vector<double>;

std::mt19937 generator(0);

std::vector<int> every_element(const std::string& bytes) {
  std::vector<int> all(stored_symbols(TensorFile(bytes)).size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

struct WholeEngine : Engine {
  WholeEngine(const std::string& bytes, bool double_precision, int threads)
      : Engine(bytes.data(), bytes.size(), double_precision, threads) {
    use_elements(every_element(bytes).data(), n_stored());
  }
};

double uniform(double low, double high) {
  return std::uniform_real_distribution<>(low, high)(generator);
}

struct Crystal {
  Numbers positions;
  std::vector<int> elements;
  Lattice lattice;
};

// A rattled cubic lattice in a sheared cell, of n^3 atoms.
Crystal build(int n, double spacing, int n_elements, std::array<bool, 3> pbc) {
  const double side = n * spacing;
  Crystal built{{}, {}, {{{{side, 0, 0}, {spacing, side, 0}, {0, -spacing, side}}}, pbc}};
  for (int atom = 0; atom < n * n * n; ++atom) {
    for (int index : {atom % n, atom / n % n, atom / n / n}) {
      built.positions.push_back(spacing * (index + uniform(-0.1, 0.1)));
    }
    built.elements.push_back(generator() % n_elements);
  }
  return built;
}

// Those of potential_outputs.
constexpr Result kCompared[] = {kEnergies, kForces,        kVirials, kCentroidVirials,
                                kSpreads,  kChannelForces, kNovelty, kRemoteness};

std::vector<Numbers> gpu_outputs(Engine& engine, const Structures& given, const double* positions,
                                 const Exchange& host, const Far& far = {}) {
  std::copy_n(positions, 3 * given.n_sites, engine.gpu()->stage(given.n_sites));
  Request request;
  request.wanted.set().reset(kChannelStrainGradients).set(kNovelty, engine.has_novelty());
  request.wanted.set(kRemoteness, engine.reads(true).remoteness).set(kDoubts, engine.has_doubt());
  const auto found = engine.evaluate(given, request, host, far);
  std::vector<Numbers> out;
  for (Result k : kCompared) out.emplace_back(found[k].values, found[k].values + found[k].size);
  request.every_channel = true;
  request.wanted.reset().set(kChannelForces).set(kChannelStrainGradients);
  const Downloaded members = engine.evaluate(given, request, host, far)[kChannelForces];
  out.emplace_back(members.values, members.values + members.size);
  return out;
}

std::vector<Numbers> potential_outputs(Engine& engine, const NeighbourList& list,
                                       const Far& far = {}) {
  const Sites& sites = list.sites();
  const SpreadLayout& spread = engine.spread();
  std::vector<Numbers> out;
  for (int width : {1, 3, 9, 9, spread.size(), 3 * spread.force_channels(), 1, 1,
                    3 * spread.channels(), 6, 1}) {
    out.emplace_back(std::size_t(width) * sites.n_sites);
  }
  Outputs outputs, members;
  outputs.energies = out[0].data(), outputs.forces = out[1].data();
  outputs.virials = out[2].data(), outputs.centroid_virials = out[3].data();
  outputs.spreads = out[4].data(), outputs.channel_forces = out[5].data();
  if (engine.has_novelty()) outputs.novelty = out[6].data();
  if (engine.reads(true).remoteness) outputs.remoteness = out[7].data();
  engine.evaluate(sites, outputs, list, far);
  members.spreads = out[4].data(), members.channel_forces = out[8].data();
  members.every_channel = true;
  engine.evaluate(sites, members, list, far);
  std::vector<Variance> variances(3 * sites.n_sites);
  std::vector<Doubt> doubts(sites.n_sites);
  engine.force_variances(sites, outputs, list, variances.data(),
                         engine.has_doubt() ? doubts.data() : nullptr);
  for (int site = 0; site < sites.n_sites; ++site) out[10][site] = doubts[site].of_distance;
  for (std::size_t k = 0; k < variances.size(); ++k) {
    // Novelty is compared by itself. In a dense cell of one atom it would only magnify rounding.
    const double widening = engine.reads(false).novelty ? std::max(out[6][k / 3], 1.0) : 1.0;
    out[9][2 * k] = std::sqrt(variances[k].epistemic) / widening;
    out[9][2 * k + 1] = std::sqrt(variances[k].aleatoric);
  }
  return out;
}

std::vector<Numbers> descriptor_outputs(const Descriptor& descriptor, bool double_precision,
                                        const NeighbourList& list) {
  const Sites& sites = list.sites();
  const std::size_t n_values = std::size_t(sites.n_centres) * descriptor.width;
  std::vector<Numbers> out{Numbers(n_values), Numbers(3 * sites.n_sites), Numbers(n_values),
                           Numbers(3 * list.n_pairs() * descriptor.width)};
  Numbers weights(std::max(n_values, out[1].size()));
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] = std::sin(double(k));
  std::vector<std::size_t> first_pairs;
  for (int atom = 0; atom < sites.n_centres; ++atom) first_pairs.push_back(list.first_pair(atom));
  std::vector<int> pair_sites(list.n_pairs());
  const std::unique_ptr<cpu::DescriptorKernel> kernel(
      cpu::chosen_backend().descriptor(descriptor, double_precision));
  kernel->run(sites, {0, sites.n_centres},
              {out[0].data(), weights.data(), out[1].data(), weights.data(), out[2].data(),
               first_pairs.data(), pair_sites.data(), out[3].data()});
  return out;
}

// The device's passes of training, behind the CPU's calls. The emulation's memory is the host's.
class DeviceKernel final : public cpu::BatchKernel<double> {
 public:
  DeviceKernel(const LearnedShape& shape, const cpu::Pairs<double>& pairs, const double* table,
               const double* mix)
      : batch_(device_backend("").batch({shape, Gaunt(shape), {}}, true, 0)),
        firsts_(pairs.n_atoms + 1),
        table_(table, table + shape.n_rows() * shape.n_channels()),
        mix_(mix, mix + shape.mix_size()) {
    std::partial_sum(pairs.counts, pairs.counts + pairs.n_atoms, firsts_.begin() + 1);
    workspace_.resize(batch_->workspace_bytes(pairs.n_atoms, firsts_.back()) / sizeof(Chunk));
    task_.n_atoms = pairs.n_atoms, task_.n_pairs = firsts_.back();
    task_.counts = pairs.counts, task_.firsts = firsts_.data(), task_.kinds = pairs.kinds;
    task_.neighbours = pairs.neighbours, task_.vectors = pairs.vectors;
    task_.table = table_.data(), task_.mix = mix_.data(), task_.workspace = workspace_.data();
  }

  static cpu::BatchKernel<double>* make(const LearnedShape& shape, const cpu::Pairs<double>& pairs,
                                        const double* table, const double* mix) {
    return new DeviceKernel(shape, pairs, table, mix);
  }

  void values(double* out) override { run(task_.kValues, nullptr, nullptr, out); }
  void pull(const double* seeds, double* forces, double* virials, double*) override {
    run(task_.kPull, seeds, nullptr, forces, virials);
  }
  void push(const double* moves, const double* strains, double* out) override {
    run(task_.kPush, moves, strains, out);
  }
  void weight_gradients(const double* seeds, const double* change_seeds, double* table,
                        double* mix) override {
    run(task_.kWeightGradients, seeds, change_seeds, table, mix);
  }

 private:
  struct alignas(32) Chunk {
    char bytes[32];
  };

  void run(DeviceBatchTask::Operation operation, const double* first, const double* second,
           double* out, double* other_out = nullptr) {
    task_.operation = operation, task_.given[0] = first, task_.given[1] = second;
    task_.rows = task_.sums[0] = out, task_.sums[1] = other_out;
    batch_->run(task_);
  }

  std::unique_ptr<DeviceBatch> batch_;
  std::vector<int> firsts_;
  Numbers table_, mix_;
  std::vector<Chunk> workspace_;
  DeviceBatchTask task_{};
};

// Every pass of the learned descriptor's training kernel. Ghosts stand in for their owners.
template <class Real>
std::vector<Numbers> batch_outputs(cpu::MakeBatch<Real> make, const Learned& learned,
                                   const NeighbourList& list) {
  using Reals = std::vector<Real>;
  const Sites& sites = list.sites();
  const std::size_t n = sites.n_centres, n_values = n * learned.shape.width();
  std::vector<int> neighbours, kinds;
  Reals vectors;
  for (std::size_t atom = 0; atom < n; ++atom) {
    for (int k = 0; k < sites.counts[atom]; ++k) {
      const int site = sites.candidates[atom][k];
      neighbours.push_back(list.owners()[site]);
      kinds.push_back(sites.elements[atom] * learned.shape.n_elements + sites.elements[site]);
      for (int a = 0; a < 3; ++a) {
        vectors.push_back(Real(sites.positions[3 * site + a] - sites.positions[3 * atom + a]));
      }
    }
  }
  const auto& [table, mix] = learned.fits[0];
  const std::unique_ptr<cpu::BatchKernel<Real>> kernel(
      make(learned.shape, {int(n), sites.counts, neighbours.data(), kinds.data(), vectors.data()},
           Reals(table.begin(), table.end()).data(), Reals(mix.begin(), mix.end()).data()));
  std::vector<Reals> out;
  for (std::size_t size :
       {n_values, 3 * n, 6 * n, vectors.size(), n_values, table.size(), mix.size()}) {
    out.emplace_back(size);
  }
  kernel->values(out[0].data());
  kernel->pull(out[0].data(), out[1].data(), out[2].data(), out[3].data());
  kernel->push(out[1].data(), out[2].data(), out[4].data());
  kernel->weight_gradients(out[4].data(), out[0].data(), out[5].data(), out[6].data());
  std::vector<Numbers> converted;
  for (const Reals& each : out) converted.emplace_back(each.begin(), each.end());
  return converted;
}

void require_close(const Numbers& found, const Numbers& expected, double tolerance) {
  double scale = 1;
  for (double value : expected) scale = std::max(scale, std::abs(value));
  for (std::size_t k = 0; k < found.size(); ++k) {
    if (!(std::abs(found[k] - expected[k]) <= tolerance * scale)) {
      throw std::runtime_error(std::to_string(found[k]) + " is not " + std::to_string(expected[k]));
    }
  }
}

// Every instruction set and precision, on two threads, and the library in UQPOT_CUDA_LIBRARY,
// against the portable kernels on one.
int agree(const std::string& bytes) {
  const Model model{TensorFile(bytes), every_element(bytes)};
  int n_cases = 0;
  const auto check = [&](int n, double spacing, std::array<bool, 3> pbc) {
    NeighbourList list(model.descriptor.reach, 0.3);
    const auto [positions, elements, lattice] = build(n, spacing, int(model.elements.size()), pbc);
    list.update(int(elements.size()), positions.data(), elements.data(), lattice.cell, pbc);
    const WholeStructure whole{lattice, {int(elements.size())}, {}};
    const Far far{&whole, 1, list.sites().positions};
    const auto outputs = [&](const char* backend, bool double_precision, int threads) {
      setenv("UQPOT_SIMD", backend, 1);
      WholeEngine engine(bytes, double_precision, threads);
      std::vector<Numbers> all = potential_outputs(engine, list, far);
      const cpu::Backend& chosen = cpu::chosen_backend();
      const std::vector<Numbers> more =
          !model.learned     ? descriptor_outputs(model.descriptor, double_precision, list)
          : double_precision ? batch_outputs(chosen.double_batch, *model.learned, list)
                             : batch_outputs(chosen.single_batch, *model.learned, list);
      all.insert(all.end(), more.begin(), more.end());
      return all;
    };
    const std::vector<Numbers> expected = outputs("portable", true, 1);
    for (const cpu::Backend* backend : cpu::available_backends()) {
      for (bool double_precision : {false, true}) {
        const std::vector<Numbers> found = outputs(backend->name, double_precision, 2);
        for (std::size_t k = 0; k < found.size(); ++k) {
          require_close(found[k], expected[k], double_precision ? 1e-9 : 1e-2);
        }
        ++n_cases;
      }
    }
    if (!model.descriptor.plans[0].compact.empty()) return;  // A GPU refuses these.
    WholeEngine on_device(bytes, true, 1);
    on_device.use_gpu("", 0, false);
    const Sites& sites = list.sites();
    const int first = 0, n_atoms = sites.n_centres;
    const Lattice open;
    for (const Sites* listed : {&sites, static_cast<const Sites*>(nullptr)}) {
      const Structures ghosted{sites.n_sites, n_atoms, sites.elements, 1, &first, &open,
                               0.3,           0,       listed};
      const std::vector<Numbers> found =
          gpu_outputs(on_device, ghosted, sites.positions, list, far);
      for (std::size_t k = 0; k < found.size(); ++k) require_close(found[k], expected[k], 1e-9);
    }
    Numbers folded = expected[1];
    list.sum_onto_owners(folded.data(), 3);
    const Structures periodic{n_atoms, n_atoms, elements.data(), 1, &first, &lattice, 0.3};
    const Far unfolded{&whole, 1, positions.data()};
    require_close(gpu_outputs(on_device, periodic, positions.data(), NoGhosts{}, unfolded)[1],
                  folded, 1e-9);
    if (model.learned) {
      auto passes = batch_outputs<double>(DeviceKernel::make, *model.learned, list);
      std::vector<Numbers> on_cpu(expected.end() - passes.size(), expected.end());
      // A lone atom's forces on its own images cancel, so the virials give the size of rounding.
      for (auto* own : {&passes, &on_cpu}) {
        (*own)[1].insert((*own)[1].end(), (*own)[2].begin(), (*own)[2].end());
      }
      // The device gives no pair's own gradient, and the last knots are never trained.
      for (int k : {0, 1, 4, 6}) require_close(passes[k], on_cpu[k], 1e-9);
    }
    ++n_cases;
  };
  check(0, 2.4, {false, false, false});
  check(1, 2.4, {false, false, false});
  check(2, 2.4, {true, false, true});
  check(6, 2.4, {true, true, true});
  check(1, 0.8, {true, true, true});  // Its triplets overflow the room for keeping them.
  return n_cases;
}

// A damaged file is refused, or it runs. Returns how many were refused.
int damage(const std::string& bytes, int n_rounds) {
  std::uint64_t header;
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  int n_refused = 0;
  for (int round = 0; round < n_rounds; ++round) {
    std::string spoiled = bytes;
    const std::size_t at = generator() % (round % 3 ? header : bytes.size());
    if (round % 10 == 0) {
      spoiled.resize(at);
    } else if (round % 3 == 0) {  // Counts, codes and cutoffs are numbers in the arrays.
      const double values[] = {0, -1, 0.5, 1, 2, 3, 7, 9, 50, 1024, 3e9, 1e-300, 1e300, -1e300};
      const std::size_t first = sizeof header + header, count = (bytes.size() - first) / 8;
      for (int k = 0; k < 3; ++k) {
        const double* value = values + generator() % std::size(values);
        spoiled.replace(first + 8 * (generator() % count), 8, reinterpret_cast<const char*>(value),
                        8);
      }
    } else {
      spoiled[at] = round % 2 ? "0123456789"[generator() % 10] : char(generator());
    }
    try {
      Engine(spoiled.data(), spoiled.size(), false, 1).verify();
    } catch (const std::invalid_argument&) {
      ++n_refused;
    } catch (const GeometryError&) {
      ++n_refused;
    }
  }
  return n_refused;
}

}  // namespace

int main(int n_words, char** words) {
  if (n_words != 4) return 2;
  std::ifstream file(words[2], std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const std::string mode = words[1];
  std::printf("%d\n", mode == "agree" ? agree(bytes) : damage(bytes, std::atoi(words[3])));
}
