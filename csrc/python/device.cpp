// The descriptor on arrays that torch holds on a GPU. They come as addresses, so nothing links
// torch.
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

}  // namespace

void bind_device(py::module_& module) {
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
