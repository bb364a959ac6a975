// What the library offers: a potential, fixed functions for torch, and the passes of training.
#include "cuda/learned/training.hpp"
#include "cuda/potential/potential.hpp"

namespace uqpot::cuda {
namespace {

template <class Real>
class Describer : public DeviceDescriptor {
 public:
  Describer(const Descriptor& descriptor, int device)
      : device_(device),
        width_(descriptor.width),
        reaches_(reaches_of(descriptor, uploader_)),
        stages_(descriptor, uploader_),
        keeper_(descriptor.reach) {}

  void run(const Sites& sites, const DeviceDescriptorTask& task) override {
    const OnDevice on(device_);
    const Stream stream = static_cast<Stream>(task.stream);
    Structures given{sites.n_sites, sites.n_centres, sites.elements};
    given.list_stamp = sites.list_stamp, given.listed = &sites;
    const List& list = keeper_.update(given, task.positions, stream);
    Tile<Real> tile{};
    Rows<Real> values{};
    const auto deal = [&](Dealer& dealer) {
      tile.deal(dealer, list.candidates.width), stages_.deal(dealer, list.candidates.width);
      values = dealer.rows<Real>(width_);
    };
    for_each_tile(tile, sites.n_centres, scratch_, deal, [&] {
      const std::size_t first = std::size_t(tile.first) * width_;
      const Grid numbers{tile.count * width_};
      launch(Gather<Real>{list, tile, reaches_}, {tile.count}, stream);
      stages_.set_values(tile, list, 0, values, stream);
      if (task.operation == task.kVjp) {
        launch(ReadRows<Real, double>{values, task.vector + first}, numbers, stream);
        return stages_.scatter(tile, values, {task.result, nullptr, 1, nullptr, nullptr, 1},
                               stream);
      }
      if (task.operation == task.kJvp) stages_.set_changes(tile, task.vector, values, stream);
      launch(WriteRows<double, Real>{values, task.result + first}, numbers, stream);
    });
    keeper_.finish(stream);
  }

 private:
  int device_, width_;
  Uploader uploader_;
  Span<double> reaches_;
  FixedStages<Real> stages_;
  ListKeeper keeper_;
  Buffer<char> scratch_;
};

// A Kind that frees its memory on its own GPU: with no context, CUDA would open one on GPU 0.
// The first base is destroyed last, so the GPU stays chosen for all of Kind's members.
template <class Kind>
class Placed final : private std::optional<OnDevice>, public Kind {
 public:
  template <class... Sources>
  explicit Placed(int device, const Sources&... sources)
      : Kind(sources..., device), home_(device) {}

  ~Placed() override {
    try {
      emplace(home_);
    } catch (const DeviceError&) {  // CUDA has failed or shut down, and has freed everything.
    }
  }

 private:
  int home_;
};

template <class Kind, class Base, class... Sources>
Base* make(const Sources&... sources, int device) {
  if (const int count = device_count(); device < 0 || device >= count) {
    throw DeviceError("There is no GPU " + std::to_string(device) + ": CUDA sees " +
                      std::to_string(count));
  }
  const OnDevice on(device);
  return new Placed<Kind>(device, sources...);
}

template <template <class> class Kind, class Base, class Source>
Base* make_in(const Source& source, bool double_precision, int device) {
  return (double_precision ? make<Kind<double>, Base, Source>
                           : make<Kind<float>, Base, Source>)(source, device);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const DeviceBackend uqpot_device_backend{
    kBackendName, device_count, make<Potential, DevicePotential, Model, Trust>,
    make_in<Describer, DeviceDescriptor, Descriptor>, make_in<Batch, DeviceBatch, Learned>};

}  // namespace uqpot::cuda
