// The learned descriptor of a batch of pairs, in the precision of the arrays that it is given.
#include <numeric>
#include <optional>

#include "core/model/factors.hpp"
#include "cpu/kernels.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

// Not for two Python threads at once.
template <class Real>
class BatchBinding {
 public:
  BatchBinding(const LearnedShape& shape, const Array<int>& counts, const Array<int>& neighbours,
               const Array<int>& kinds, const Array<Real>& vectors, const Array<Real>& table,
               const Array<Real>& mix)
      : shape_(shape),
        n_atoms_(counts.size()),
        n_pairs_(kinds.size()),
        arrays_{counts, neighbours, kinds, vectors},
        pairs_{int(n_atoms_), checked(counts, {n_atoms_}, "counts"),
               checked(neighbours, {n_pairs_}, "neighbours"), checked(kinds, {n_pairs_}, "kinds"),
               checked(vectors, {n_pairs_, 3}, "vectors")} {
    const Real *knots = checked(table, table_shape(), "table"),
               *mixing = checked(mix, mix_shape(), "mix");
    if (!within(pairs_.counts, n_atoms_, kMaxNeighbours + 1) ||
        std::accumulate(pairs_.counts, pairs_.counts + n_atoms_, py::ssize_t(0)) != n_pairs_ ||
        !within(pairs_.kinds, n_pairs_, shape.n_elements * shape.n_elements)) {
      throw std::invalid_argument("the pairs' counts or kinds are out of range");
    }
    whole_ = within(pairs_.neighbours, n_pairs_, int(n_atoms_));
    const cpu::Backend& backend = cpu::chosen_backend();
    const py::gil_scoped_release release;
    if constexpr (std::is_same_v<Real, float>) {
      kernel_.reset(backend.single_batch(shape, pairs_, knots, mixing));
    } else {
      kernel_.reset(backend.double_batch(shape, pairs_, knots, mixing));
    }
  }

  Array<Real> values() {
    Array<Real> out(rows());
    kernel_->values(out.mutable_data());
    return out;
  }

  py::tuple pull(const Array<Real>& seeds, bool with_virials) {
    check_whole();
    Array<Real> forces = zeros<Real>({n_atoms_, 3}), virials(Shape{with_virials * n_atoms_, 6});
    run(&Kernel::pull, checked(seeds, rows(), "seeds"), forces.mutable_data(),
        with_virials ? virials.mutable_data() : nullptr, nullptr);
    return py::make_tuple(forces, virials);
  }

  Array<Real> pair_gradients(const Array<Real>& seeds) {
    Array<Real> out(Shape{n_pairs_, 3});
    run(&Kernel::pull, checked(seeds, rows(), "seeds"), nullptr, nullptr, out.mutable_data());
    return out;
  }

  Array<Real> push(const Array<Real>& moves, const std::optional<Array<Real>>& strains) {
    check_whole();
    Array<Real> out(rows());
    run(&Kernel::push, checked(moves, {n_atoms_, 3}, "moves"),
        strains ? checked(*strains, {n_atoms_, 6}, "strains") : nullptr, out.mutable_data());
    pushed_ = true;
    return out;
  }

  py::tuple weight_gradients(const Array<Real>& seeds, const Array<Real>& change_seeds) {
    if (!pushed_) throw std::invalid_argument("weight_gradients must follow push");
    Array<Real> table(table_shape()), mix(mix_shape());
    run(&Kernel::weight_gradients, checked(seeds, rows(), "seeds"),
        checked(change_seeds, rows(), "change_seeds"), table.mutable_data(), mix.mutable_data());
    return py::make_tuple(table, mix);
  }

 private:
  using Kernel = cpu::BatchKernel<Real>;

  void check_whole() const {
    if (!whole_) throw std::invalid_argument("forces need every neighbour among the atoms");
  }

  template <class Method, class... Arguments>
  void run(Method method, Arguments... arguments) {
    const py::gil_scoped_release release;
    (kernel_.get()->*method)(arguments...);
  }

  Shape rows() const { return {n_atoms_, shape_.width()}; }
  Shape table_shape() const {
    return {shape_.n_elements, shape_.n_elements, shape_.n_knots(), shape_.n_channels()};
  }
  Shape mix_shape() const { return {shape_.cubic_degree(), shape_.n_cubic, shape_.n_angular}; }

  LearnedShape shape_;
  py::ssize_t n_atoms_, n_pairs_;
  std::vector<py::object> arrays_;  // which pairs_ points into
  cpu::Pairs<Real> pairs_;
  bool whole_ = false, pushed_ = false;
  std::unique_ptr<Kernel> kernel_;
};

template <class Real>
void bind_batch(py::module_& module, const char* name) {
  using Binding = BatchBinding<Real>;
  py::class_<Binding>(module, name)
      .def(py::init<const LearnedShape&, const Array<int>&, const Array<int>&, const Array<int>&,
                    const Array<Real>&, const Array<Real>&, const Array<Real>&>())
      .def("values", &Binding::values)
      .def("pull", &Binding::pull)
      .def("pair_gradients", &Binding::pair_gradients)
      .def("push", &Binding::push)
      .def("weight_gradients", &Binding::weight_gradients);
}

}  // namespace

void bind_learned(py::module_& module) {
  py::class_<LearnedShape>(module, "LearnedShape")
      .def(py::init([](int n_elements, int n_intervals, int n_radial, int n_angular, int n_cubic,
                       int degree, double cutoff) {
        const LearnedShape shape{n_elements, n_intervals, n_radial, n_angular,
                                 n_cubic,    degree,      cutoff};
        shape.check();
        return shape;
      }))
      .def("radial_basis",
           [](const LearnedShape& shape, double inner, int size, double edge) {
             const std::vector<double> basis = radial_basis(shape, inner, size, edge);
             return Array<double>(Shape{shape.n_knots(), size}, basis.data());
           })
      .def_property_readonly("width", &LearnedShape::width);
  bind_batch<float>(module, "SingleBatch");
  bind_batch<double>(module, "DoubleBatch");
}

}  // namespace uqpot::python
