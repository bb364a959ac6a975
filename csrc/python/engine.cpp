#include "core/engine.hpp"

#include "python/gpu_engine.hpp"

namespace uqpot::python {
namespace {

class EngineBinding {
 public:
  EngineBinding(std::string_view bytes, bool double_precision, int threads,
                std::optional<int> member)
      : engine(bytes.data(), bytes.size(), double_precision, threads, member) {}

  py::dict evaluate(const Neighbours& neighbours, bool forces, bool virials, bool sigma,
                    bool novelty, bool doubt) {
    if (doubt) require_doubt(engine);
    sigma |= doubt;
    const Distances reads = sigma ? engine.reads(doubt) : Distances{};
    forces |= reads.remoteness;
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
    out.atoms.novelty = add(novelty || reads.novelty, "novelty", {n});
    out.atoms.remoteness = add(reads.remoteness, "remoteness", {n});
    out.atoms.spreads = add(sigma, "spreads", {n, engine.spread().size()});
    out.atoms.forces = add(forces || virials, "forces", {n, 3});
    out.atoms.virials = add(virials, "virials", {n, 3, 3});
    out.virial = add(forces || virials, "virial", {n_frames, 3, 3});
    out.charges = add(engine.has_charges(), "charges", {n});
    out.force_variances = add(sigma, "force_variances", {n, 3, 2});
    out.doubts = add(doubt, "doubts", {n, 3});
    out.summed_spreads = add(sigma, "summed_spreads", {n_frames, engine.spread().size()});
    neighbours.run([&](const Sites&) {
      const std::lock_guard<std::mutex> lock(mutex_);
      compute(neighbours, out);
    });
    return results;
  }

  // Each member's departure from the mean: in the atoms' energies and forces, and frames' virials.
  py::tuple departures(const Neighbours& neighbours) {
    neighbours.check_serves(engine.cutoff(), engine.n_elements());
    const NeighbourList& list = neighbours.list;
    const py::ssize_t n = list.sites().n_centres, n_frames = list.first_atoms().size() - 1;
    const int n_channels = engine.spread().channels();
    Array<double> spreads = zeros({n, engine.spread().size()}), forces = zeros({n, n_channels, 3});
    Array<double> virials = zeros({n_frames, n_channels, 3, 3});
    Outputs outputs;
    outputs.spreads = spreads.mutable_data();
    outputs.every_channel = true;
    double *const own_forces = forces.mutable_data(), *const own_virials = virials.mutable_data();
    neighbours.run([&](const Sites& sites) {
      const std::lock_guard<std::mutex> lock(mutex_);
      channel_forces_.assign(std::size_t(sites.n_sites) * 3 * n_channels + 1, 0.0);
      outputs.channel_forces = channel_forces_.data();
      Far far = neighbours.far();
      far.channel_virials = own_virials;
      engine.evaluate(sites, outputs, list, far);
      add_total_virials(list, outputs.channel_forces, n_channels, own_virials);
      list.sum_onto_owners(outputs.channel_forces, 3 * n_channels);
      std::copy_n(outputs.channel_forces, n * 3 * n_channels, own_forces);
    });
    return py::make_tuple(spreads, forces, virials);
  }

  Array<double> born_charges(const Neighbours& neighbours) {
    neighbours.check_serves(engine.cutoff(), engine.n_elements());
    Array<double> born = zeros({neighbours.list.sites().n_centres, 3, 3});
    double* const rows = born.mutable_data();
    neighbours.run([&](const Sites& sites) {
      const std::lock_guard<std::mutex> lock(mutex_);
      engine.born_charges(sites, neighbours.list, neighbours.far(), rows);
    });
    return born;
  }

  // Positive for each atom inside the repulsive core, or within the cutoff of one that is.
  Array<double> core_marks(const Neighbours& neighbours) const {
    neighbours.check_serves(engine.cutoff(), engine.n_elements());
    std::vector<double> marks(neighbours.list.sites().n_sites + 1);
    neighbours.run([&](const Sites& sites) {
      engine.mark_cores(sites, marks.data());
      neighbours.list.sum_onto_owners(marks.data(), 1);
    });
    return Array<double>(Shape{neighbours.list.sites().n_centres}, marks.data());
  }

  std::string cause(const Neighbours& neighbours, int atom, const std::array<double, 3>& doubt) {
    neighbours.check_serves(engine.cutoff(), engine.n_elements());
    const Sites& sites = neighbours.list.sites();
    if (!within(&atom, 1, sites.n_centres)) throw std::invalid_argument("there is no such atom");
    return engine.cause(sites, atom, {doubt[0], doubt[1], doubt[2]});
  }

  // Returns the symbols that are then in use.
  std::vector<std::string> use_elements(const std::vector<int>& indices) {
    const py::gil_scoped_release release;
    const std::lock_guard<std::mutex> lock(mutex_);
    engine.use_elements(indices.data(), int(indices.size()));
    std::vector<std::string> symbols;
    for (int k = 0; k < engine.n_elements(); ++k) symbols.push_back(engine.symbol(k));
    return symbols;
  }

  void set_double_precision(bool double_precision) {
    const std::lock_guard<std::mutex> lock(mutex_);
    engine.set_double_precision(double_precision);
  }

  Engine engine;

 private:
  struct Results {
    Outputs atoms;  // ghosts summed onto their owners
    double *virial, *charges, *force_variances, *doubts, *summed_spreads;
  };

  void compute(const Neighbours& neighbours, const Results& out) {
    const NeighbourList& list = neighbours.list;
    const Sites& sites = list.sites();
    const int channel_width = 3 * engine.spread().force_channels();
    const auto on_sites = [&](bool wanted, std::vector<double>& scratch, int width) {
      if (wanted) scratch.assign(std::size_t(sites.n_sites) * width + 1, 0.0);
      return wanted ? scratch.data() : nullptr;
    };
    Outputs outputs = out.atoms;
    outputs.forces = on_sites(out.atoms.forces, forces_, 3);
    outputs.virials = on_sites(out.atoms.virials, virials_, 9);
    outputs.channel_forces = on_sites(out.atoms.spreads, channel_forces_, channel_width);
    Far far = neighbours.far();
    far.charges = out.charges, far.virial = out.virial;
    engine.evaluate(sites, outputs, list, far);

    if (outputs.forces) add_total_virials(list, outputs.forces, 1, out.virial);
    const auto collect = [&](double* rows, int width, double* atoms) {
      if (!rows) return;
      list.sum_onto_owners(rows, width);
      std::copy_n(rows, std::size_t(sites.n_centres) * width, atoms);
    };
    collect(outputs.forces, 3, out.atoms.forces);
    collect(outputs.virials, 9, out.atoms.virials);
    if (!outputs.spreads) return;
    list.sum_onto_owners(outputs.channel_forces, channel_width);
    engine.force_variances(sites, outputs, list, reinterpret_cast<Variance*>(out.force_variances),
                           reinterpret_cast<Doubt*>(out.doubts));
    sum_spreads(list, out);
  }

  // From forces (sites, n_sets, 3) to virials (frames, n_sets, 3, 3). A structure's atoms are one
  // run of the sites, and its ghosts are another.
  static void add_total_virials(const NeighbourList& list, const double* forces, int n_sets,
                                double* virials) {
    const Sites& sites = list.sites();
    const std::vector<int>& firsts = list.first_atoms();
    for (int set = 0; set < n_sets; ++set) {
      for (std::size_t frame = 0, ghost = sites.n_centres; frame + 1 < firsts.size(); ++frame) {
        double total[9] = {};
        const auto add = [&](std::size_t site) {
          const double* force = forces + 3 * (site * n_sets + set);
          for (int k = 0; k < 9; ++k) total[k] += sites.positions[3 * site + k / 3] * force[k % 3];
        };
        const int end = firsts[frame + 1];
        for (int atom = firsts[frame]; atom < end; ++atom) add(atom);
        while (int(ghost) < sites.n_sites && list.owners()[ghost] < end) add(ghost++);
        for (int k = 0; k < 9; ++k) virials[9 * (frame * n_sets + set) + k] += total[k];
      }
    }
  }

  void sum_spreads(const NeighbourList& list, const Results& out) const {
    const std::size_t size = engine.spread().size();
    const std::vector<int>& firsts = list.first_atoms();
    for (std::size_t frame = 0; frame + 1 < firsts.size(); ++frame) {
      double* const summed = out.summed_spreads + frame * size;
      for (int atom = firsts[frame]; atom < firsts[frame + 1]; ++atom) {
        for (std::size_t k = 0; k < size; ++k) summed[k] += out.atoms.spreads[atom * size + k];
      }
    }
  }

  std::mutex mutex_;
  std::vector<double> forces_, virials_, channel_forces_;
};

}  // namespace

void bind_engine(py::module_& module) {
  py::class_<EngineBinding>(module, "Engine")
      .def(py::init<std::string_view, bool, int, std::optional<int>>(), py::arg("model"),
           py::arg("double_precision"), py::arg("threads"), py::arg("member") = py::none())
      .def("verify", [](EngineBinding& self) { self.engine.verify(); })
      .def(
          "on_gpu",
          [](EngineBinding& self, const std::string& library, int index) {
            self.engine.use_gpu(library.c_str(), index, false);
            return new GpuEngine{self.engine};
          },
          py::keep_alive<0, 1>())
      .def("energy_variances",
           [](const EngineBinding& self, const Array<double>& summed) {
             const double* spread = checked(summed, {self.engine.spread().size()}, "the spread");
             const Variance found = self.engine.energy_variance(spread);
             return std::pair(found.epistemic, found.aleatoric);
           })
      .def("evaluate", &EngineBinding::evaluate, py::arg("neighbours"), py::arg("forces"),
           py::arg("virials"), py::arg("sigma"), py::arg("novelty"), py::arg("doubt") = false)
      .def("use_elements", &EngineBinding::use_elements)
      .def("departures", &EngineBinding::departures)
      .def("born_charges", &EngineBinding::born_charges)
      .def("cause", &EngineBinding::cause)
      .def("core_marks", &EngineBinding::core_marks)
      .def("set_double_precision", &EngineBinding::set_double_precision)
      .def_property_readonly("instruction_set", [](const EngineBinding& self) {
        return self.engine.instruction_set();
      });
}

}  // namespace uqpot::python
