#include "core/parallel.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

// Holds no scratch between calls, so any number of Python threads may share one.
class DescriptorBinding {
 public:
  DescriptorBinding(const Array<double>& table, int n_elements, bool element_blind,
                    int cutoff_shape, double cutoff_alpha, const std::vector<double>& weights,
                    bool double_precision, int threads)
      : descriptor_(checked(table, {table.shape(0), FunctionRow::kColumns}, "table"),
                    int(table.shape(0)), n_elements, element_blind, cutoff_shape, cutoff_alpha,
                    weights),
        double_precision_(double_precision),
        threads_(threads) {}

  Array<double> values(const Neighbours& neighbours) const {
    Array<double> values = zeros(rows(neighbours));
    cpu::DescriptorTask task;
    task.values = values.mutable_data();
    run(neighbours, task);
    return values;
  }

  Array<double> vjp(const Neighbours& neighbours, const Array<double>& cotangents) const {
    Array<double> gradients = zeros({neighbours.list.sites().n_sites, 3});
    cpu::DescriptorTask task;
    task.cotangents = checked(cotangents, rows(neighbours), "cotangents");
    task.site_gradients = gradients.mutable_data();
    run(neighbours, task);
    return gradients;
  }

  Array<double> jvp(const Neighbours& neighbours, const Array<double>& tangents) const {
    Array<double> changes = zeros(rows(neighbours));
    cpu::DescriptorTask task;
    task.site_tangents = checked(tangents, {neighbours.list.sites().n_sites, 3}, "tangents");
    task.value_tangents = changes.mutable_data();
    run(neighbours, task);
    return changes;
  }

  // Values, and for each pair its centre, its neighbour's site and its Jacobian. A candidate that
  // lies beyond the centre's cutoff leaves a row of zeros that pairs the centre with itself.
  py::tuple jacobian(const Neighbours& neighbours) const {
    const Sites& sites = neighbours.list.sites();
    const py::ssize_t n_pairs = sites.n_centres > 0 ? neighbours.list.n_pairs() : 0;
    Array<double> values = zeros(rows(neighbours));
    Array<double> jacobians(Shape{n_pairs, 3, descriptor_.width});
    Array<int> centres(Shape{n_pairs}), others(Shape{n_pairs});
    std::vector<std::size_t> first_pairs(sites.n_centres);
    for (int atom = 0; atom < sites.n_centres; ++atom) {
      first_pairs[atom] = neighbours.list.first_pair(atom);
      std::fill_n(centres.mutable_data() + first_pairs[atom], sites.counts[atom], atom);
    }
    std::copy_n(centres.data(), n_pairs, others.mutable_data());
    cpu::DescriptorTask task;
    task.values = values.mutable_data();
    task.first_pairs = first_pairs.data();
    task.pair_sites = others.mutable_data();
    task.pair_jacobians = jacobians.mutable_data();
    run(neighbours, task);
    for (py::ssize_t pair = 0, size = 3 * descriptor_.width; pair < n_pairs; ++pair) {
      if (task.pair_sites[pair] == centres.data()[pair])
        std::fill_n(task.pair_jacobians + pair * size, size, 0.0);
    }
    return py::make_tuple(values, centres, others, jacobians);
  }

 private:
  Shape rows(const Neighbours& neighbours) const {
    return {neighbours.list.sites().n_centres, descriptor_.width};
  }

  void run(const Neighbours& neighbours, const cpu::DescriptorTask& task) const {
    neighbours.check_serves(descriptor_.reach, int(descriptor_.plans.size()));
    neighbours.run([&](const Sites& sites) {
      ParallelSums().run(thread_count(threads_, sites.n_centres), sites.n_centres,
                         {{task.site_gradients, 3 * std::size_t(sites.n_sites)}},
                         [&](int, cpu::Range range, double* const* own) {
                           cpu::DescriptorTask part = task;
                           part.site_gradients = own[0];
                           const std::unique_ptr<cpu::DescriptorKernel> kernel(
                               backend_.descriptor(descriptor_, double_precision_));
                           kernel->run(sites, range, part);
                         });
    });
  }

  Descriptor descriptor_;
  bool double_precision_;
  int threads_;
  const cpu::Backend& backend_ = cpu::chosen_backend();
};

}  // namespace

void bind_descriptor(py::module_& module) {
  py::class_<DescriptorBinding>(module, "Descriptor")
      .def(py::init<const Array<double>&, int, bool, int, double, const std::vector<double>&, bool,
                    int>())
      .def("values", &DescriptorBinding::values)
      .def("vjp", &DescriptorBinding::vjp)
      .def("jvp", &DescriptorBinding::jvp)
      .def("jacobian", &DescriptorBinding::jacobian);
}

}  // namespace uqpot::python
