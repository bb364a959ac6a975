#include <cmath>
#include <cstring>

#include "core/trust/spread.hpp"
#include "cpu/kernels.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

void update(Neighbours& self, const Array<double>& positions, const Array<int>& elements,
            const Array<double>& cell, const std::array<bool, 3>& periodic) {
  const py::ssize_t n = elements.size();
  const double* coordinates = checked(positions, {n, 3}, "positions");
  const int* indices = checked(elements, {n}, "elements");
  Mat3 lattice;
  std::memcpy(&lattice, checked(cell, {3, 3}, "cell"), sizeof lattice);
  if (std::any_of(indices, indices + n, [](int index) { return index < 0; })) {
    throw std::invalid_argument("element indices must not be negative");
  }
  self.n_elements = n > 0 ? *std::max_element(indices, indices + n) + 1 : 0;
  self.structures.assign(1, {});  // until the list is whole
  const py::gil_scoped_release release;
  try {
    self.list.update(int(n), coordinates, indices, lattice, periodic);
  } catch (const GeometryError& error) {
    throw_for_atoms(error, error.site, error.other);
  }
  self.structures[0] = {{lattice, periodic}, {int(n)}, {}};
}

void join(Neighbours& self, const std::vector<const Neighbours*>& parts) {
  std::vector<const NeighbourList*> lists;
  self.n_elements = 0;
  for (const Neighbours* part : parts) {
    if (!part || part == &self || part->list.cutoff() < self.list.cutoff()) {
      throw std::invalid_argument("only other lists of at least this cutoff can be joined");
    }
    lists.push_back(&part->list);
    self.n_elements = std::max(self.n_elements, part->n_elements);
  }
  self.list.join(lists);
  self.structures.clear();
  for (std::size_t k = 0; k < parts.size(); ++k) {
    if (parts[k]->structures.size() != 1) throw std::invalid_argument("a part is itself joined");
    self.structures.push_back(parts[k]->structures[0]);
    self.structures[k].atoms = {lists[k]->sites().n_centres, self.list.first_atoms()[k]};
  }
}

// (n, n): the shortest distance among the listed pairs of each two elements, or infinity.
Array<double> closest(const Neighbours& self, int n) {
  if (n < self.n_elements) throw std::invalid_argument("the list holds more elements than that");
  Array<double> result(Shape{n, n});
  double* const squares = result.mutable_data();
  std::fill_n(squares, result.size(), INFINITY);
  const Sites& sites = self.list.sites();
  for (std::size_t atom = 0; atom < std::size_t(sites.n_centres); ++atom) {
    for (int k = 0; k < sites.counts[atom]; ++k) {
      const std::size_t site = sites.candidates[atom][k];
      const double *a = sites.positions + 3 * atom, *b = sites.positions + 3 * site;
      const double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
      double& least = squares[sites.elements[atom] * n + sites.elements[site]];
      if (x * x + y * y + z * z < least) least = x * x + y * y + z * z;
    }
  }
  std::transform(squares, squares + result.size(), squares, [](double x) { return std::sqrt(x); });
  return result;
}

// (atoms, measures), for a model of n elements: see math::Measure.
Array<double> measures(const Neighbours& self, int n) {
  if (n < self.n_elements) throw std::invalid_argument("the list holds more elements than that");
  const Sites& sites = self.list.sites();
  const double cutoff = self.list.cutoff();
  Array<double> rows(Shape{sites.n_centres, math::count_measures(n)});
  for (std::size_t atom = 0; atom < std::size_t(sites.n_centres); ++atom) {
    math::set_measures(cutoff, n, Near{sites, atom, cutoff}, rows.mutable_data(atom));
  }
  return rows;
}

// Atom after atom: the counts of listed neighbours, their owners, and the vectors to them.
py::tuple pairs(const Neighbours& self) {
  const Sites& all = self.list.sites();
  const py::ssize_t n_pairs = all.n_centres > 0 ? self.list.n_pairs() : 0;
  Array<int> counts(Shape{all.n_centres}, all.counts), owners(Shape{n_pairs});
  Array<double> vectors(Shape{n_pairs, 3});
  int* owner = owners.mutable_data();
  double* d = vectors.mutable_data();
  self.run([&](const Sites& sites) {
    for (std::size_t atom = 0; atom < std::size_t(sites.n_centres); ++atom) {
      for (int k = 0; k < sites.counts[atom]; ++k, d += 3) {
        const std::size_t site = sites.candidates[atom][k];
        *owner++ = self.list.owners()[site];
        for (int a = 0; a < 3; ++a)
          d[a] = sites.positions[3 * site + a] - sites.positions[3 * atom + a];
        if (d[0] * d[0] + d[1] * d[1] + d[2] * d[2] < kCoincidence * kCoincidence) {
          throw GeometryError(GeometryError::kCoincident, int(atom), int(site));
        }
      }
    }
  });
  return py::make_tuple(counts, owners, vectors);
}

void bind_neighbours(py::module_& module) {
  const auto n_sites = [](const Neighbours& self) {
    return py::ssize_t(self.list.sites().n_sites);
  };
  py::class_<Neighbours>(module, "Neighbours")
      .def(py::init<double, double>(), py::arg("cutoff"), py::arg("skin"))
      .def("update", update, py::arg("positions"), py::arg("elements"), py::arg("cell"),
           py::arg("pbc"))
      .def("join", join)
      .def("state_charge",
           [](Neighbours& self, std::optional<double> total) {
             for (WholeStructure& each : self.structures) each.total_charge = total;
           })
      .def("closest", closest)
      .def("measures", measures)
      .def("pairs", pairs)
      .def_property_readonly("searches",
                             [](const Neighbours& self) { return self.list.searches(); })
      .def_property_readonly("n_atoms",
                             [](const Neighbours& self) { return self.list.sites().n_centres; })
      .def_property_readonly("n_pairs", [](const Neighbours& self) { return self.list.n_pairs(); })
      .def_property_readonly("owners",
                             [=](const Neighbours& self) {
                               return Array<int>(Shape{n_sites(self)}, self.list.owners().data());
                             })
      .def_property_readonly("shifts", [=](const Neighbours& self) {
        const auto* shifts = reinterpret_cast<const double*>(self.list.shifts().data());
        return Array<double>(Shape{n_sites(self), 3}, shifts);
      });
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Backend* backend : cpu::available_backends()) names.push_back(backend->name);
  return names;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  // No structure is to blame for it, so callers that pass over bad ones must tell it apart.
  const py::exception<DeviceError> device_error(
      module, "DeviceError", py::module_::import("uqpot.errors").attr("InputError"));
  // The core throws std::invalid_argument only for faults in what the user gave it.
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::invalid_argument& error) {
      const std::string text = error.what();  // It may quote bytes from a damaged file.
      py::set_error(py::module_::import("uqpot.errors").attr("InputError"),
                    py::bytes(text).attr("decode")("utf-8", "replace"));
    } catch (const DeviceError& error) {
      py::set_error(py::module_::import("uqpot._native").attr("DeviceError"),
                    (error.what() + std::string(".")).c_str());
    }
  });
  module.def("instruction_sets", instruction_sets);
  bind_neighbours(module);
  bind_descriptor(module);
  bind_device(module);
  bind_engine(module);
  bind_field(module);
  bind_gpu_engine(module);
  bind_guard(module);
  bind_hop(module);
  bind_learned(module);
  bind_transfers(module);
}

}  // namespace uqpot::python
