// Descriptors on arrays that torch holds on a GPU. They come as addresses, so nothing links torch.
#include "core/device.hpp"

#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

class DeviceDescriptorBinding {
 public:
  DeviceDescriptorBinding(const Descriptor& descriptor, bool double_precision,
                          const std::string& library, int device)
      : reach_(descriptor.reach),
        n_elements_(int(descriptor.plans.size())),
        kernel_(device_backend(library.c_str()).descriptor(descriptor, double_precision, device)) {}

  void run(const Neighbours& neighbours, int operation, std::uintptr_t positions,
           std::uintptr_t vector, std::uintptr_t result, std::uintptr_t stream) {
    neighbours.check_serves(reach_, n_elements_);
    const DeviceDescriptorTask task{
        DeviceDescriptorTask::Operation(checked_index(operation, 3, "operation")),
        reinterpret_cast<const double*>(positions), reinterpret_cast<const double*>(vector),
        reinterpret_cast<double*>(result), reinterpret_cast<void*>(stream)};
    neighbours.run([&](const Sites& sites) {
      const std::lock_guard<std::mutex> lock(mutex_);
      kernel_->run(sites, task);
    });
  }

 private:
  double reach_;
  int n_elements_;
  std::unique_ptr<DeviceDescriptor> kernel_;
  std::mutex mutex_;
};

using Address = std::uintptr_t;

template <class T>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

// `batch` holds the counts, firsts, neighbours, kinds, vectors, table, mix and workspace.
void run_batch(const DeviceBatch& self, int operation, int n_atoms, int n_pairs,
               const std::array<Address, 8>& batch, const std::array<Address, 2>& given,
               Address rows, const std::array<Address, 2>& sums, Address stream) {
  self.run({DeviceBatchTask::Operation(checked_index(operation, 4, "operation")),
            n_atoms,
            n_pairs,
            at<int>(batch[0]),
            at<int>(batch[1]),
            at<int>(batch[2]),
            at<int>(batch[3]),
            at<void>(batch[4]),
            at<void>(batch[5]),
            at<void>(batch[6]),
            at<void>(batch[7]),
            {at<void>(given[0]), at<void>(given[1])},
            at<void>(rows),
            {at<double>(sums[0]), at<double>(sums[1])},
            at<void>(stream)});
}

}  // namespace

void bind_device(py::module_& module) {
  py::class_<DeviceBatch>(module, "DeviceBatch")
      .def(py::init([](const LearnedShape& shape, bool double_precision, const std::string& library,
                       int device) {
        return device_backend(library.c_str())
            .batch({shape, Gaunt(shape), {}}, double_precision, device);
      }))
      .def("workspace_bytes", &DeviceBatch::workspace_bytes)
      .def("run", run_batch);
  py::class_<DeviceDescriptorBinding>(module, "DeviceDescriptor")
      .def(py::init([](const Array<double>& table, int n_elements, bool element_blind,
                       int cutoff_shape, double cutoff_alpha, const std::vector<double>& weights,
                       bool double_precision, const std::string& library, int device) {
        const double* rows = checked(table, {table.shape(0), FunctionRow::kColumns}, "table");
        const Descriptor descriptor(rows, int(table.shape(0)), n_elements, element_blind,
                                    cutoff_shape, cutoff_alpha, weights);
        return new DeviceDescriptorBinding(descriptor, double_precision, library, device);
      }))
      .def("run", &DeviceDescriptorBinding::run);
}

}  // namespace uqpot::python
