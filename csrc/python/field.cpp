// The long-range solver, for training and tests.
#include "core/long_range/field.hpp"

#include <cstring>
#include <optional>

#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

struct Solver {
  FieldSolver solver;
  std::mutex in_use;
};

PairLaw::Kind kind_named(const std::string& name) {
  if (name == "coulomb") return PairLaw::kCoulomb;
  if (name == "dispersion") return PairLaw::kDispersion;
  throw std::invalid_argument("kind must be 'coulomb' or 'dispersion', and is '" + name + "'");
}

py::tuple solve(Solver& self, const Array<double>& positions, const Array<double>& cell,
                const std::array<bool, 3>& periodic, const std::string& kind, double width,
                const Array<double>& sources, bool fine, bool with_virials, int threads) {
  const py::ssize_t n = sources.size();
  const double* coordinates = checked(positions, {n, 3}, "positions");
  const double* strengths = checked(sources, {n}, "sources");
  const PairLaw law{kind_named(kind), width};
  Lattice lattice{{}, periodic};
  std::memcpy(&lattice.cell, checked(cell, {3, 3}, "cell"), sizeof lattice.cell);
  Array<double> potentials(Shape{n}), forces = zeros({n, 3}), virial = zeros({3, 3});
  std::optional<Array<double>> virials;
  if (with_virials) virials = zeros({n, 3, 3});
  const Field field{potentials.mutable_data(), forces.mutable_data(), virial.mutable_data(),
                    virials ? virials->mutable_data() : nullptr};
  {
    const py::gil_scoped_release release;
    const std::lock_guard<std::mutex> lock(self.in_use);
    self.solver.solve({lattice, {int(n)}, coordinates, strengths, law, fine, threads}, field);
  }
  return py::make_tuple(potentials, forces, virial, virials);
}

}  // namespace

void bind_field(py::module_& module) {
  py::class_<Solver>(module, "FieldSolver")
      .def(py::init<>())
      .def("solve", solve, py::arg("positions"), py::arg("cell"), py::arg("pbc"), py::arg("kind"),
           py::arg("width"), py::arg("sources"), py::arg("fine") = false,
           py::arg("with_virials") = false, py::arg("threads") = 1);
}

}  // namespace uqpot::python
