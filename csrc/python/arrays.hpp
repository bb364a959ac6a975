// NumPy arrays in and out, and the neighbour list as Python holds it.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/geometry/neighbours.hpp"
#include "core/long_range/far.hpp"

namespace uqpot::python {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Shape = std::vector<py::ssize_t>;

template <class T>
const T* checked(const Array<T>& array, const Shape& shape, const char* name) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw std::invalid_argument(std::string(name) + " has the wrong shape");
  }
  return array.data();
}

template <class T = double>
Array<T> zeros(const Shape& shape) {
  Array<T> array(shape);
  std::fill_n(array.mutable_data(), array.size(), T{});
  return array;
}

// Whether all lie from 0 to before `end`.
inline bool within(const int* values, py::ssize_t size, int end) {
  unsigned largest = 0;
  for (py::ssize_t k = 0; k < size; ++k) largest = std::max(largest, unsigned(values[k]));
  return size == 0 || largest < unsigned(end);
}

// The same error, in terms of atoms rather than sites.
[[noreturn]] inline void throw_for_atoms(const GeometryError& error, int atom, int other) {
  const std::string who = error.other < 0 ? "atom " + std::to_string(atom)
                                          : "atoms " + std::to_string(std::min(atom, other)) +
                                                " and " + std::to_string(std::max(atom, other));
  throw std::invalid_argument(who + ": " + error.what());
}

struct Neighbours {
  Neighbours(double cutoff, double skin) : list(cutoff, skin) {}

  void check_serves(double cutoff, int n_model_elements) const {
    if (list.cutoff() < cutoff || n_elements > n_model_elements) {
      throw std::invalid_argument("the neighbour list was made for another cutoff or element set");
    }
  }

  // Runs work(sites) without the GIL.
  template <class Work>
  void run(Work work) const {
    const py::gil_scoped_release release;
    try {
      work(list.sites());
    } catch (const GeometryError& error) {
      throw_for_atoms(error, list.owners()[error.site], list.owners()[std::max(error.other, 0)]);
    }
  }

  Far far() const { return {structures.data(), int(structures.size()), list.sites().positions}; }

  std::vector<WholeStructure> structures = std::vector<WholeStructure>(1);
  NeighbourList list;  // Not for two Python threads at once.
  int n_elements = 0;  // one more than the largest element index
};

void bind_descriptor(py::module_& module);
void bind_device(py::module_& module);
void bind_engine(py::module_& module);
void bind_field(py::module_& module);
void bind_gpu_engine(py::module_& module);
void bind_guard(py::module_& module);
void bind_hop(py::module_& module);
void bind_learned(py::module_& module);
void bind_transfers(py::module_& module);

}  // namespace uqpot::python
