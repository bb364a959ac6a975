// Moves structures to the device, launches the kernels and brings the results back.
#include <chrono>

#include "cuda/kernels.hpp"

namespace uqpot::cuda {
namespace {

constexpr int kUsualDegree = 4;  // Higher degrees get a kernel of their own, with more registers.

void refuse_windows(const Descriptor& descriptor) {
  for (const ElementPlan& plan : descriptor.plans) {
    for (const Channel& channel : plan.channels) {
      for (const Radial& radial : channel.radials) {
        if (radial.form != Radial::kWindow) continue;
        throw DeviceError("Compact symmetry functions do not run on a GPU. Use device cpu");
      }
    }
  }
}

// A descriptor on the device, with the latest neighbour list and the threads' scratch.
template <class Real>
class Launcher {
 public:
  explicit Launcher(const Descriptor& descriptor) {
    refuse_windows(descriptor);
    common.plans = uploader.plans(descriptor);
    common.sites.channel_of_element = uploader.upload(descriptor.channel_of_element).items;
    Extents& most = common.most;
    most.functions = descriptor.width;
    for (const ElementPlan& plan : descriptor.plans) {
      degree = std::max(degree, plan.degree);
      most.cutoffs = std::max(most.cutoffs, int(plan.cutoffs.size()));
      most.radials = std::max(most.radials, plan.n_radials);
      most.densities = std::max(most.densities, plan.n_densities);
      for (const TripletGroup& group : plan.triplets) {
        most.angulars = std::max(most.angulars, int(group.angulars.size()));
      }
    }
  }

  // `positions` are on the device. The list is sent only when it has changed.
  void load(const Sites& sites, const double* positions, Stream stream) {
    if (sites.list_stamp == 0 || sites.list_stamp != stamp_) load_list(sites, stream);
    common.sites.positions = positions;
    common.sites.elements = elements_.upload(sites.elements, sites.n_sites, stream);
    common.sites.fault = fault_.zeroed(1, stream);
  }

  template <class Body>
  void run(Body body, Stream stream) {
    Dealer<Real> reals;
    Dealer<int> ints;
    body.deal(reals, ints);
    const std::size_t bytes = reals.dealt * sizeof(Real) + ints.dealt * sizeof(int);
    if (bytes > sized_for_) most_threads_ = most_threads(sized_for_ = bytes);
    const std::size_t n_threads =
        std::min<std::size_t>((common.sites.n_centres + 31) / 32 * 32, most_threads_);
    body.common.reals = reals_.reserve(reals.dealt * n_threads);
    body.common.ints = ints_.reserve(ints.dealt * n_threads);
    launch(body, int(n_threads), stream);
    Fault fault;
    copy(&fault, fault_.data(), sizeof fault, stream);
    if (fault.raised)
      throw GeometryError(GeometryError::Cause(fault.cause), fault.site, fault.other);
  }

  Uploader<Real> uploader;
  Common<Real> common{};
  int degree = 0;
  std::size_t n_rows = 0;  // one more than the last centre

 private:
  void load_list(const Sites& sites, Stream stream) {
    stamp_ = 0;
    std::vector<std::size_t> first{0};
    std::vector<int> candidates;
    int longest = 0;
    n_rows = 0;
    for (int index = 0; index < sites.n_centres; ++index) {
      const int centre = sites.centres[index], count = sites.counts[centre];
      candidates.insert(candidates.end(), sites.candidates[centre],
                        sites.candidates[centre] + count);
      first.push_back(candidates.size());
      longest = std::max(longest, count);
      n_rows = std::max<std::size_t>(n_rows, centre + 1);
    }
    for (int& candidate : candidates) candidate &= sites.index_mask;
    common.most.slots = std::min(longest, kMaxNeighbours);
    common.sites.n_centres = sites.n_centres;
    common.sites.centres = centres_.upload(sites.centres, sites.n_centres, stream);
    common.sites.candidates = candidates_.upload(candidates.data(), candidates.size(), stream);
    common.sites.first_candidate = first_candidate_.upload(first.data(), first.size(), stream);
    stamp_ = sites.list_stamp;
  }

  long stamp_ = 0;
  std::size_t sized_for_ = 0, most_threads_ = 0;
  Buffer<int> elements_, centres_, candidates_, ints_;
  Buffer<std::size_t> first_candidate_;
  Buffer<Real> reals_;
  Buffer<Fault> fault_;
};

template <class Real>
class Potential final : public DevicePotential {
 public:
  Potential(const Model& model, int device)
      : device_(device),
        launcher_(model.descriptor),
        networks_{launcher_.uploader.elements(model), math::HeadsLayout::of(model),
                  std::max(model.descriptor.width, model.readout.size()), 0} {
    networks_.terms_per_pair = model.added.per_pair;
    networks_.terms = launcher_.uploader.upload(model.added.terms).items;
    networks_.first_networks = launcher_.uploader.upload(model.first_networks);
    if (model.learned) launcher_.common.learned = launcher_.uploader.learned(*model.learned);
    networks_.layout.network_weights = launcher_.uploader.upload(model.network_weights).items;
    for (const ElementModel& element : model.elements) {
      for (const Network& network : element.networks) {
        int n_units = 0;
        for (const Affine& layer : network.layers) {
          n_units += layer.n_outputs;
          networks_.widest = std::max(networks_.widest, layer.n_outputs);
        }
        networks_.n_units = std::max(networks_.n_units, n_units);
      }
    }
  }

  double run(const Sites& sites, const Outputs& outputs) override {
    if (sites.n_centres == 0) return 0;
    const OnDevice on(device_);
    const Stream stream{};
    const std::size_t n = sites.n_sites;
    launcher_.load(sites, positions_.upload(sites.positions, 3 * n, stream), stream);

    const SpreadLayout& spread = networks_.layout.spread;
    const std::size_t n_rows = launcher_.n_rows;
    const std::pair<double* Outputs::*, std::size_t> arrays[kArrays] = {
        {&Outputs::energies, n_rows},
        {&Outputs::novelty, n_rows},
        {&Outputs::spreads, n_rows * spread.size()},
        {&Outputs::forces, 3 * n},
        {&Outputs::virials, 9 * n},
        {&Outputs::centroid_virials, 9 * n},
        {&Outputs::channel_forces, 3 * n * spread.held(outputs).count}};
    Outputs results;
    results.every_channel = outputs.every_channel;
    for (int k = 0; k < kArrays; ++k) {
      if (outputs.*arrays[k].first)
        results.*arrays[k].first = results_[k].zeroed(arrays[k].second, stream);
    }
    const auto start = std::chrono::steady_clock::now();
    if (launcher_.common.learned.fits.size > 0) {
      run_with<LearnedFunctions<Real>>(results, stream);
    } else if (launcher_.degree <= kUsualDegree) {
      run_with<Functions<Real, kUsualDegree>>(results, stream);
    } else {
      run_with<Functions<Real, kMaxDegree>>(results, stream);
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    for (const auto& array : arrays) {
      if (outputs.*array.first)
        copy(outputs.*array.first, results.*array.first, array.second * sizeof(double), stream);
    }
    return seconds.count();
  }

 private:
  template <class Described>
  void run_with(const Outputs& results, Stream stream) {
    launcher_.run(PotentialBody<Real, Described>{launcher_.common, networks_, results}, stream);
  }

  static constexpr int kArrays = 7;
  int device_;
  Launcher<Real> launcher_;
  Networks<Real> networks_;
  Buffer<double> positions_, results_[kArrays];
};

template <class Real>
class Describer final : public DeviceDescriptor {
 public:
  Describer(const Descriptor& descriptor, int device) : device_(device), launcher_(descriptor) {}

  void run(const Sites& sites, const DeviceDescriptorTask& task) override {
    if (sites.n_centres == 0) return;
    const OnDevice on(device_);
    const Stream stream = static_cast<Stream>(task.stream);
    launcher_.load(sites, task.positions, stream);
    if (launcher_.degree <= kUsualDegree) {
      launcher_.run(DescriptorBody<Real, kUsualDegree>{launcher_.common, task}, stream);
    } else {
      launcher_.run(DescriptorBody<Real, kMaxDegree>{launcher_.common, task}, stream);
    }
  }

 private:
  int device_;
  Launcher<Real> launcher_;
};

template <class Base, template <class> class Kind, class Source>
Base* make(const Source& source, bool double_precision, int device) {
  if (const int count = device_count(); device < 0 || device >= count) {
    throw DeviceError("There is no GPU " + std::to_string(device) + ": CUDA sees " +
                      std::to_string(count));
  }
  const OnDevice on(device);
  if (double_precision) return new Kind<double>(source, device);
  return new Kind<float>(source, device);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const DeviceBackend uqpot_device_backend{
    kBackendName, device_count, make<DevicePotential, Potential, Model>,
    make<DeviceDescriptor, Describer, Descriptor>};

}  // namespace uqpot::cuda
