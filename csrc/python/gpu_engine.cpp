#include "python/gpu_engine.hpp"

#include <cstring>

namespace uqpot::python {
namespace {

const std::map<std::string, Result> kNames{
    {"energies", kEnergies},
    {"novelty", kNovelty},
    {"spreads", kSpreads},
    {"force_variances", kVariances},
    {"doubts", kDoubts},
    {"forces", kForces},
    {"virials", kVirials},
    {"channel_forces", kChannelForces},
    {"energy", kEnergy},
    {"strain_gradient", kStrainGradient},
    {"channel_strain_gradients", kChannelStrainGradients},
    {"summed_spreads", kSummedSpread},
    {"closeness", kCloseness},
};

Array<double> copied(const Downloaded& result) {
  Array<double> array(Shape{py::ssize_t(result.size)});
  std::copy_n(result.values, result.size, array.mutable_data());
  return array;
}

}  // namespace

py::dict GpuEngine::run(const std::variant<std::uintptr_t, Array<double>>& positions,
                        const Array<int>& elements, const std::vector<int>& first_atoms,
                        const Array<double>& cells, const Array<bool>& periodic,
                        const std::vector<std::optional<double>>& total_charges, double skin,
                        const std::map<std::string, std::uintptr_t>& wanted, bool every_channel,
                        std::uintptr_t stream) {
  const int n = int(elements.size()), n_frames = int(first_atoms.size());
  if (n_frames == 0 || !within(checked(elements, {n}, "elements"), n, engine.n_elements())) {
    throw std::invalid_argument("there is no frame, or an element index is out of range");
  }
  const double* vectors = checked(cells, {n_frames, 3, 3}, "cells");
  const bool* flags = checked(periodic, {n_frames, 3}, "pbc");
  std::vector<Lattice> lattices(n_frames);
  std::vector<WholeStructure> wholes;
  for (int frame = 0; frame < n_frames; ++frame) {
    std::memcpy(lattices[frame].cell.data(), vectors + 9 * frame, sizeof lattices[frame].cell);
    std::copy_n(flags + 3 * frame, 3, lattices[frame].periodic.begin());
    const int first = first_atoms[frame], end = frame + 1 < n_frames ? first_atoms[frame + 1] : n;
    wholes.push_back({lattices[frame], {end - first, first}, total_charges.at(frame)});
  }
  Structures given{n, n, elements.data(), n_frames, first_atoms.data(), lattices.data(), skin};
  given.stream = reinterpret_cast<void*>(stream);
  double* const staged = engine.gpu()->stage(n);
  if (const auto* array = std::get_if<Array<double>>(&positions)) {
    std::copy_n(checked(*array, {n, 3}, "positions"), array->size(), staged);
  } else {
    given.positions = reinterpret_cast<const double*>(std::get<std::uintptr_t>(positions));
  }
  Request request{{}, engine.double_precision(), every_channel};
  for (const auto& [name, address] : wanted) {
    request.wanted.set(kNames.at(name));
    request.into[kNames.at(name)] = reinterpret_cast<double*>(address);
  }
  if (request.wanted[kDoubts]) require_doubt(engine);
  py::dict results;
  Far far{wholes.data(), n_frames, staged};
  if (engine.has_charges()) {
    Array<double> charges = zeros({n});
    results["charges"] = charges, far.charges = charges.mutable_data();
  }
  Downloads found;
  try {
    const py::gil_scoped_release release;
    found = engine.evaluate(given, request, NoGhosts{}, far);
  } catch (const GeometryError& error) {
    throw_for_atoms(error, error.site, error.other);
  }
  for (const auto& [name, address] : wanted) {
    if (!address) results[name.c_str()] = copied(found[kNames.at(name)]);
  }
  return results;
}

Array<double> GpuEngine::core_marks() { return copied(engine.gpu()->core_marks()); }

void bind_gpu_engine(py::module_& module) {
  py::class_<GpuEngine>(module, "GpuEngine")
      .def("run", &GpuEngine::run)
      .def("core_marks", &GpuEngine::core_marks)
      .def_property_readonly("seconds",
                             [](const GpuEngine& self) { return self.engine.gpu()->seconds(); })
      .def_property_readonly("searches",
                             [](const GpuEngine& self) { return self.engine.gpu()->searches(); });
}

}  // namespace uqpot::python
