#include "core/engine.hpp"

#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

class EngineBinding {
 public:
  EngineBinding(std::string_view bytes, bool double_precision, int threads)
      : engine(bytes.data(), bytes.size(), double_precision, threads) {}

  py::dict evaluate(const Neighbours& neighbours, bool forces, bool virials, bool sigma,
                    bool novelty, bool channels) {
    neighbours.check_serves(engine.cutoff(), engine.n_elements());
    const py::ssize_t n = neighbours.list.sites().n_centres;
    py::dict results;
    const auto add = [&](bool wanted, const char* name, const Shape& shape) -> double* {
      if (!wanted) return nullptr;
      Array<double> array = zeros(shape);
      results[name] = array;
      return array.mutable_data();
    };
    Results out;
    out.atoms.energies = add(true, "energies", {n});
    out.atoms.novelty = add(novelty || (sigma && engine.novelty_widens()), "novelty", {n});
    out.atoms.spreads = add(sigma, "spreads", {n, engine.spread().size()});
    out.atoms.forces = add(forces || virials, "forces", {n, 3});
    out.atoms.virials = add(virials, "virials", {n, 3, 3});
    out.atoms.channel_forces =
        add(sigma && channels, "channel_forces", {n, engine.spread().channels(), 3});
    out.virial = add(forces || virials, "virial", {3, 3});
    out.force_variances = add(sigma, "force_variances", {n, 3, 2});
    out.energy_variances = add(sigma, "energy_variances", {2});
    neighbours.run([&](const Sites&) {
      const std::lock_guard<std::mutex> lock(mutex_);
      compute(neighbours.list, out);
    });
    return results;
  }

  Engine engine;

 private:
  struct Results {
    Outputs atoms;  // ghosts summed onto their owners
    double *virial, *force_variances, *energy_variances;
  };

  void compute(const NeighbourList& list, const Results& out) {
    const Sites& sites = list.sites();
    const int channel_width = 3 * engine.spread().channels();
    const auto on_sites = [&](bool wanted, std::vector<double>& scratch, int width) {
      if (wanted) scratch.assign(std::size_t(sites.n_sites) * width + 1, 0.0);
      return wanted ? scratch.data() : nullptr;
    };
    Outputs outputs = out.atoms;
    outputs.forces = on_sites(out.atoms.forces, forces_, 3);
    outputs.virials = on_sites(out.atoms.virials, virials_, 9);
    outputs.channel_forces = on_sites(out.atoms.spreads, channel_forces_, channel_width);
    engine.evaluate(sites, outputs);

    if (outputs.forces) add_total_virial(sites, out.virial);
    const auto collect = [&](double* rows, int width, double* atoms) {
      if (!rows) return;
      list.fold(rows, width);
      if (atoms) std::copy_n(rows, std::size_t(sites.n_centres) * width, atoms);
    };
    collect(outputs.forces, 3, out.atoms.forces);
    collect(outputs.virials, 9, out.atoms.virials);
    collect(outputs.channel_forces, channel_width, out.atoms.channel_forces);
    if (outputs.spreads) form_variances(sites, out);
  }

  void add_total_virial(const Sites& sites, double* virial) const {
    double total[9] = {};
    for (std::size_t site = 0; site < std::size_t(sites.n_sites); ++site) {
      for (int k = 0; k < 9; ++k) {
        total[k] += sites.positions[3 * site + k / 3] * forces_[3 * site + k % 3];
      }
    }
    std::copy_n(total, 9, virial);
  }

  void form_variances(const Sites& sites, const Results& out) const {
    const std::size_t size = engine.spread().size(), width = 3 * engine.spread().channels();
    std::vector<double> summed(size);
    auto* variances = reinterpret_cast<Variance*>(out.force_variances);
    for (int atom = 0; atom < sites.n_centres; ++atom) {
      const double* record = out.atoms.spreads + atom * size;
      engine.force_variances(sites.elements[atom], record, &channel_forces_[atom * width],
                             out.atoms.novelty ? out.atoms.novelty[atom] : 0,
                             variances + 3 * std::size_t(atom));
      for (std::size_t k = 0; k < size; ++k) summed[k] += record[k];
    }
    *reinterpret_cast<Variance*>(out.energy_variances) = engine.energy_variance(summed.data());
  }

  std::mutex mutex_;
  std::vector<double> forces_, virials_, channel_forces_;
};

}  // namespace

void bind_engine(py::module_& module) {
  py::class_<EngineBinding>(module, "Engine")
      .def(py::init<std::string_view, bool, int>(), py::arg("model"), py::arg("double_precision"),
           py::arg("threads"))
      .def("verify", [](EngineBinding& self) { self.engine.verify(); })
      .def("use_gpu", [](EngineBinding& self, const std::string& library,
                         int index) { self.engine.use_gpu(library.c_str(), index, false); })
      .def_property_readonly("gpu_seconds",
                             [](const EngineBinding& self) { return self.engine.gpu_seconds(); })
      .def("evaluate", &EngineBinding::evaluate, py::arg("neighbours"), py::arg("forces"),
           py::arg("virials"), py::arg("sigma"), py::arg("novelty"), py::arg("channels") = false)
      .def_property_readonly("instruction_set", [](const EngineBinding& self) {
        return self.engine.instruction_set();
      });
}

}  // namespace uqpot::python
