// A second hop on a batch of pairs, with the derivatives that training needs.
#include <numeric>

#include "cpu/kernels.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

// Not for two Python threads at once.
class HopBatch {
 public:
  // `arrays` are those of HopArray.
  HopBatch(const Array<int>& counts, const Array<int>& neighbours, const Array<int>& kinds,
           const Array<float>& vectors, const Array<int>& elements, const Array<int>& reversed,
           const std::array<Array<float>, kHopArrays>& arrays, double reach)
      : n_atoms_(counts.size()), reach_(float(reach)), arrays_(arrays), reversed_(reversed) {
    const py::ssize_t n_pairs = kinds.size(), n_kinds = reversed.size();
    const int n_knots = int(arrays[kHopTable].shape(1));
    const int n_elements = int(arrays[kHopLayer].shape(0)) - kHopInputs;
    const int* const count = checked(counts, {n_atoms_}, "counts");
    if (n_knots < 4 || !(reach_ > 0) || !within(count, n_atoms_, kMaxNeighbours + 1) ||
        std::accumulate(count, count + n_atoms_, py::ssize_t(0)) != n_pairs ||
        !within(checked(neighbours, {n_pairs}, "neighbours"), n_pairs, int(n_atoms_)) ||
        !within(checked(elements, {n_atoms_}, "elements"), n_atoms_, n_elements) ||
        !within(kinds.data(), n_pairs, int(n_kinds)) ||
        !within(reversed.data(), n_kinds, int(n_kinds))) {
      throw std::invalid_argument("the pairs' counts, neighbours or kinds are out of range");
    }
    weights_ = {{}, reversed_.data(), n_knots - 3, float((n_knots - 3) / reach)};
    for (int k = 0; k < kHopArrays; ++k) {
      const std::vector<int> sizes = k == kHopTable
                                         ? std::vector{int(n_kinds), n_knots, kHopFunctions}
                                         : shape_of(HopArray(k), n_elements);
      weights_.arrays[k] =
          checked(arrays_[k], {sizes.begin(), sizes.end()}, "a second hop's array");
    }
    const float* const all = checked(vectors, {n_pairs, 3}, "vectors");
    for (py::ssize_t atom = 0, k = 0; atom < n_atoms_; ++atom) {
      for (const py::ssize_t end = k + count[atom]; k < end; ++k) {
        add_if_near(list_, all + 3 * k, neighbours.data()[k], kinds.data()[k]);
      }
      list_.add_centre(int(atom), elements.data()[atom]);
    }
  }

  // Each atom's energy, force and share of the gradient in strain.
  py::tuple predict() const {
    Array<double> energies(Shape{n_atoms_});
    Array<float> forces = zeros<float>({n_atoms_, 3}), virials = zeros<float>({n_atoms_, 6});
    std::vector<float> gradients(3 * list_.pairs.size());
    run({list_, weights_, {}, energies.mutable_data(), gradients.data()});
    float *const force = forces.mutable_data(), *const virial = virials.mutable_data();
    list_.for_each_pair([&](std::size_t centre, const HopPair<float>& u, std::size_t k) {
      const float *g = &gradients[3 * k], d[] = {u.x * u.r, u.y * u.r, u.z * u.r};
      for (int a = 0; a < 3; ++a) {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        force[3 * centre + a] += g[a], force[3 * std::size_t(u.site) + a] -= g[a];
        virial[6 * centre + a] += g[a] * d[a];
        virial[6 * centre + 3 + a] += (g[b] * d[c] + g[c] * d[b]) / 2;
      }
    });
    return py::make_tuple(energies, forces, virials);
  }

  // Of the energies' sum with `weights`, once the atoms have moved by `steps` and their pairs have
  // taken `strains`: the gradient in the table, and the tape of HopWork.
  py::tuple gradients(const Array<float>& weights, const Array<float>& steps,
                      const Array<float>& strains) const {
    const float *step = checked(steps, {n_atoms_, 3}, "steps"),
                *strain = checked(strains, {n_atoms_, 3, 3}, "strains");
    HopList<float> moved;
    moved.pairs.reserve(list_.pairs.size());
    for (py::ssize_t atom = 0; atom < n_atoms_; ++atom, strain += 9) {
      for (std::size_t k = list_.firsts[atom]; k < list_.firsts[atom + 1]; ++k) {
        const HopPair<float>& u = list_.pairs[k];
        float d[] = {u.x, u.y, u.z};
        for (int a = 0; a < 3; ++a) {
          d[a] = u.r * (d[a] + u.x * strain[a] + u.y * strain[3 + a] + u.z * strain[6 + a]) +
                 (step[3 * std::size_t(u.site) + a] - step[3 * atom + a]);
        }
        add_if_near(moved, d, u.site, u.kind);
      }
      moved.add_centre(int(atom), list_.elements[atom]);
    }
    const Array<float>& table = arrays_[kHopTable];
    Array<float> by_table = zeros<float>({table.shape(0), table.shape(1), kHopFunctions});
    Array<float> tape(Shape{HopWork::kTape, n_atoms_});
    std::vector<double> energies(n_atoms_);
    run({moved,
         weights_,
         {},
         energies.data(),
         nullptr,
         -1,
         checked(weights, {n_atoms_}, "weights"),
         by_table.mutable_data(),
         tape.mutable_data()});
    return py::make_tuple(by_table, tape);
  }

 private:
  void add_if_near(HopList<float>& list, const float* d, int site, int kind) const {
    const float square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
    if (square < reach_ * reach_) list.add_pair(d[0], d[1], d[2], site, kind);
  }

  void run(HopTask<float> task) const {
    const auto kernel = std::get<cpu::RunHop<float>>(cpu::chosen_backend().hop);
    const py::gil_scoped_release release;
    std::vector<float> rows(HopRows<float>::room(n_atoms_));
    task.rows = HopRows<float>::in(rows.data(), n_atoms_);
    for (HopPass pass : {HopPass::kSend, HopPass::kReceive, HopPass::kPull}) kernel(pass, task);
  }

  py::ssize_t n_atoms_;
  float reach_;
  std::array<Array<float>, kHopArrays> arrays_;  // which weights_ points into
  Array<int> reversed_;
  HopWeights<float> weights_;
  HopList<float> list_;
};

}  // namespace

void bind_hop(py::module_& module) {
  py::class_<HopBatch>(module, "HopBatch")
      .def(py::init<const Array<int>&, const Array<int>&, const Array<int>&, const Array<float>&,
                    const Array<int>&, const Array<int>&,
                    const std::array<Array<float>, kHopArrays>&, double>())
      .def("predict", &HopBatch::predict)
      .def("gradients", &HopBatch::gradients);
}

}  // namespace uqpot::python
