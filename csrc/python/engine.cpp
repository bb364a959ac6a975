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
    const py::ssize_t n_frames = neighbours.list.first_atoms().size() - 1;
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
    out.virial = add(forces || virials, "virial", {n_frames, 3, 3});
    out.force_variances = add(sigma, "force_variances", {n, 3, 2});
    out.energy_variances = add(sigma, "energy_variances", {n_frames, 2});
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

    if (outputs.forces) add_total_virials(list, out.virial);
    const auto collect = [&](double* rows, int width, double* atoms) {
      if (!rows) return;
      list.fold(rows, width);
      if (atoms) std::copy_n(rows, std::size_t(sites.n_centres) * width, atoms);
    };
    collect(outputs.forces, 3, out.atoms.forces);
    collect(outputs.virials, 9, out.atoms.virials);
    collect(outputs.channel_forces, channel_width, out.atoms.channel_forces);
    if (outputs.spreads) form_variances(list, out);
  }

  // A structure's atoms are one run of the sites, and its ghosts are another.
  void add_total_virials(const NeighbourList& list, double* virials) const {
    const Sites& sites = list.sites();
    const std::vector<int>& firsts = list.first_atoms();
    for (std::size_t frame = 0, ghost = sites.n_centres; frame + 1 < firsts.size(); ++frame) {
      double total[9] = {};
      const auto add = [&](std::size_t site) {
        for (int k = 0; k < 9; ++k) {
          total[k] += sites.positions[3 * site + k / 3] * forces_[3 * site + k % 3];
        }
      };
      for (int atom = firsts[frame]; atom < firsts[frame + 1]; ++atom) add(atom);
      while (int(ghost) < sites.n_sites && list.owners()[ghost] < firsts[frame + 1]) add(ghost++);
      std::copy_n(total, 9, virials + 9 * frame);
    }
  }

  void form_variances(const NeighbourList& list, const Results& out) const {
    const std::size_t size = engine.spread().size(), width = 3 * engine.spread().channels();
    const std::vector<int>& firsts = list.first_atoms();
    auto* variances = reinterpret_cast<Variance*>(out.force_variances);
    for (std::size_t frame = 0; frame + 1 < firsts.size(); ++frame) {
      std::vector<double> summed(size);
      for (int atom = firsts[frame]; atom < firsts[frame + 1]; ++atom) {
        const double* record = out.atoms.spreads + atom * size;
        engine.force_variances(list.sites().elements[atom], record, &channel_forces_[atom * width],
                               out.atoms.novelty ? out.atoms.novelty[atom] : 0,
                               variances + 3 * std::size_t(atom));
        for (std::size_t k = 0; k < size; ++k) summed[k] += record[k];
      }
      reinterpret_cast<Variance*>(out.energy_variances)[frame] =
          engine.energy_variance(summed.data());
    }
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
