// The guard's policy, for ASE's runs and for replaying recorded ones.
#include "core/guard/policy.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

using namespace guard;
using LimitPair = std::pair<std::optional<double>, std::optional<double>>;

Verdict check(Policy& self, std::int64_t step, std::int64_t n_atoms, const Array<std::int64_t>& ids,
              const Array<int>& elements, const Array<double>& signals, bool in_dynamics) {
  const py::ssize_t n = ids.size();
  const bool is_doubt_alone = signals.ndim() == 1;
  const double* row = checked(signals, is_doubt_alone ? Shape{n} : Shape{n, 5}, "signals");
  if (!within(checked(elements, {n}, "elements"), n, Survey::kElements) || n > n_atoms) {
    throw std::invalid_argument("an element or the atom count is out of range");
  }
  Survey survey;
  for (py::ssize_t k = 0; k < n; ++k, row += is_doubt_alone ? 1 : 5) {
    const std::int64_t id = ids.data()[k];
    const int element = elements.data()[k];
    self.add(is_doubt_alone ? AtomSignals{id, element, *row, *row, *row, 0, 0}
                            : AtomSignals{id, element, row[0], row[1], row[2], row[3], row[4]},
             survey);
  }
  survey.n_atoms = n_atoms;
  return self.judge(step, survey, in_dynamics);
}

}  // namespace

void bind_guard(py::module_& module) {
  py::class_<Tuning>(module, "GuardTuning")
      .def(py::init<>())
      .def_readwrite("rarity", &Tuning::rarity)
      .def_readwrite("allowance", &Tuning::allowance)
      .def_readwrite("far", &Tuning::far)
      .def_readwrite("patience", &Tuning::patience)
      .def_readwrite("save_level", &Tuning::save_level)
      .def_readwrite("rise", &Tuning::rise)
      .def_readwrite("most_frames", &Tuning::most_frames)
      .def_readwrite("first_atoms", &Tuning::first_atoms)
      .def_readwrite("checks_per_frame", &Tuning::checks_per_frame);
  py::class_<Stop>(module, "GuardStop")
      .def_readonly("signal", &Stop::signal)
      .def_readonly("id", &Stop::id)
      .def_readonly("value", &Stop::value)
      .def_readonly("limit", &Stop::limit)
      .def_readonly("cause", &Stop::cause);
  py::class_<Verdict>(module, "GuardVerdict")
      .def_readonly("save", &Verdict::save)
      .def_readonly("stop", &Verdict::stop);
  py::class_<Policy>(module, "GuardPolicy")
      .def(py::init([](LimitPair save, LimitPair stop) {
             return Policy({save.first, save.second}, {stop.first, stop.second});
           }),
           py::arg("save") = LimitPair(), py::arg("stop") = LimitPair())
      .def_readwrite("tuning", &Policy::tuning)
      .def("check", check, py::arg("step"), py::arg("n_atoms"), py::arg("ids"), py::arg("elements"),
           py::arg("signals"), py::arg("in_dynamics") = true);
}

}  // namespace uqpot::python
