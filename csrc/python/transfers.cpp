// The charge that a batch's pairs pass between atoms, with the derivatives that training needs.
// The formula and its names are those of potentials/terms/long_range.py.
#include <memory>
#include <numeric>

#include "python/arrays.hpp"

namespace uqpot::python {
namespace {

// Three numbers and a spare, so that each sum over them is one instruction.
typedef float Triple __attribute__((vector_size(16)));
enum Function { kF, kU, kV };

typedef std::array<Triple, 4> Cubic;  // in the fraction of an interval, from the constant up
// The cubics of the four B-splines that reach an interval
constexpr float kSpline[4][4] = {{1.f / 6, -.5f, .5f, -1.f / 6},
                                 {2.f / 3, 0, -1, .5f},
                                 {1.f / 6, .5f, .5f, -.5f},
                                 {0, 0, 0, 1.f / 6}};

Triple triple_at(const float* rows, std::size_t row) {
  return Triple{rows[3 * row], rows[3 * row + 1], rows[3 * row + 2], 0};
}

float dot(Triple a, Triple b) {
  const Triple product = a * b;
  return product[0] + product[1] + product[2];
}

Array<float> rows_of(const std::vector<Triple>& triples, const Shape& shape) {
  Array<float> rows(shape);
  for (py::ssize_t k = 0; k < rows.size(); ++k) rows.mutable_data()[k] = triples[k / 3][k % 3];
  return rows;
}

// Not for two Python threads at once.
class Transfers {
 public:
  // `table` is (kinds, knots, 3).
  Transfers(const Array<int>& counts, const Array<int>& neighbours, const Array<int>& kinds,
            const Array<float>& vectors, const Array<float>& table, double cutoff)
      : n_atoms_(counts.size()), firsts_(n_atoms_ + 1), dipoles_(n_atoms_) {
    const py::ssize_t n_pairs = kinds.size();
    if (table.ndim() != 3 || table.shape(1) < 4 || table.shape(2) != 3 || !(cutoff > 0)) {
      throw std::invalid_argument("the table has the wrong shape");
    }
    table_shape_ = {table.shape(0), table.shape(1), 3};
    const int *count = checked(counts, {n_atoms_}, "counts"), *kind = kinds.data();
    const int* other = checked(neighbours, {n_pairs}, "neighbours");
    const float* vector = checked(vectors, {n_pairs, 3}, "vectors");
    if (!within(count, n_atoms_, kMaxNeighbours + 1) || !within(other, n_pairs, int(n_atoms_)) ||
        std::accumulate(count, count + n_atoms_, py::ssize_t(0)) != n_pairs ||
        !within(kind, n_pairs, int(table.shape(0)))) {
      throw std::invalid_argument("the pairs' counts, neighbours or kinds are out of range");
    }
    std::partial_sum(count, count + n_atoms_, firsts_.begin() + 1);
    const int n_knots = int(table.shape(1)), n_intervals = n_knots - 3;
    rate_ = float(n_intervals / (cutoff * cutoff));
    std::vector<Cubic> cubics(table.shape(0) * n_knots);
    for (std::size_t first = 0; first + 3 < cubics.size(); ++first) {
      for (int k = 0; k < 4; ++k) {
        const Triple knot = triple_at(table.data(), first + k);
        for (int power = 0; power < 4; ++power) cubics[first][power] += kSpline[k][power] * knot;
      }
    }
    bonds_.reset(new Bond[n_pairs]);
    for (int i = 0; i < n_atoms_; ++i) {
      Triple dipole{};
      for (std::size_t pair = firsts_[i]; pair < firsts_[i + 1]; ++pair) {
        Bond& bond = bonds_[pair];
        const Triple d = bond.d = triple_at(vector, pair);
        const float along = std::min(float(n_intervals), dot(d, d) * rate_);
        const int interval = std::min(int(along), n_intervals - 1);
        const float x = bond.fraction = along - float(interval);
        const Cubic& c = cubics[bond.first_knot = kind[pair] * n_knots + interval];
        const Triple values = bond.values = ((c[3] * x + c[2]) * x + c[1]) * x + c[0];
        bond.slopes = ((c[3] * (3 * x) + 2 * c[2]) * x + c[1]) * rate_;
        bond.other = other[pair];
        dipole += values[kV] * d;
      }
      dipoles_[i] = dipole;
    }
  }

  // What each atom takes from its neighbours, less what they take from it.
  Array<float> gains() const {
    Array<float> result = zeros<float>({n_atoms_});
    float* const gain = result.mutable_data();
    for (int i = 0; i < n_atoms_; ++i) {
      float own = 0;
      for (const Bond& bond : bonds_of(i)) {
        const float taken = bond.values[kF] + bond.values[kU] * dot(bond.d, dipoles_[i]);
        own += taken, gain[bond.other] -= taken;
      }
      gain[i] += own;
    }
    return result;
  }

  // Of the energy potentials . gains: the forces, and each atom's share of the gradient in strain.
  py::tuple pull(const Array<float>& potentials, bool with_virials) const {
    const float* phi = checked(potentials, {n_atoms_}, "potentials");
    std::vector<Triple> forces(n_atoms_);
    Array<float> virials = zeros<float>({with_virials * n_atoms_, 6});
    for (int i = 0; i < n_atoms_; ++i) {
      const Triple dipole = dipoles_[i], field = field_at(i, phi);
      Triple own{}, straight{}, shear{};
      for (const auto& [d, values, slopes, fraction, first_knot, j] : bonds_of(i)) {
        const float drop = phi[i] - phi[j];
        const float stretch =
            drop * (slopes[kF] + slopes[kU] * dot(d, dipole)) + slopes[kV] * dot(d, field);
        const Triple g = 2 * stretch * d + drop * values[kU] * dipole + values[kV] * field;
        own += g, forces[j] -= g;
        straight += d * g, shear += Triple{d[1], d[2], d[0], 0} * Triple{g[2], g[0], g[1], 0};
      }
      forces[i] += own;
      for (int k = 0; with_virials && k < 3; ++k) {
        virials.mutable_at(i, k) = straight[k], virials.mutable_at(i, 3 + k) = shear[k];
      }
    }
    return py::make_tuple(rows_of(forces, {n_atoms_, 3}), virials);
  }

  // The gains' change as the atoms move by `steps` (atoms, 3), under each atom's `strains`
  // (atoms, 3, 3).
  Array<float> changes(const Array<float>& steps, const Array<float>& strains) {
    const float* step = checked(steps, {n_atoms_, 3}, "steps");
    const float* strain = checked(strains, {n_atoms_, 3, 3}, "strains");
    Array<float> result = zeros<float>({n_atoms_});
    float* const change = result.mutable_data();
    steps_.resize(firsts_.back());
    turns_.assign(n_atoms_, Triple{});
    for (int i = 0; i < n_atoms_; ++i) {
      const Triple rows[] = {triple_at(strain, 3 * i), triple_at(strain, 3 * i + 1),
                             triple_at(strain, 3 * i + 2)};
      Triple turn{};
      for (std::size_t pair = firsts_[i]; pair < firsts_[i + 1]; ++pair) {
        const auto& [d, values, slopes, fraction, first_knot, j] = bonds_[pair];
        const Triple e = steps_[pair] = triple_at(step, j) - triple_at(step, i) + d[0] * rows[0] +
                                        d[1] * rows[1] + d[2] * rows[2];
        turn += 2 * dot(d, e) * slopes[kV] * d + values[kV] * e;
      }
      turns_[i] = turn;
      float own = 0;
      for (std::size_t pair = firsts_[i]; pair < firsts_[i + 1]; ++pair) {
        const auto& [d, values, slopes, fraction, first_knot, j] = bonds_[pair];
        const Triple e = steps_[pair];
        const float taken = 2 * dot(d, e) * (slopes[kF] + slopes[kU] * dot(d, dipoles_[i])) +
                            values[kU] * (dot(e, dipoles_[i]) + dot(d, turn));
        own += taken, change[j] -= taken;
      }
      change[i] += own;
    }
    return result;
  }

  // Of seeds . gains + potentials . changes, with the last changes.
  Array<float> table_gradient(const Array<float>& seeds, const Array<float>& potentials) const {
    const float* seed = checked(seeds, {n_atoms_}, "seeds");
    const float* phi = checked(potentials, {n_atoms_}, "potentials");
    if (py::ssize_t(turns_.size()) != n_atoms_)
      throw std::invalid_argument("no changes came first");
    std::vector<Cubic> cubics(table_shape_[0] * table_shape_[1]);
    for (int i = 0; i < n_atoms_; ++i) {
      const Triple dipole = dipoles_[i], field = field_at(i, phi);
      Triple by_dipole{};
      for (std::size_t pair = firsts_[i]; pair < firsts_[i + 1]; ++pair) {
        const auto& [d, values, slopes, fraction, first_knot, j] = bonds_[pair];
        const Triple e = steps_[pair];
        by_dipole += (seed[i] - seed[j]) * values[kU] * d +
                     (phi[i] - phi[j]) * (2 * dot(d, e) * slopes[kU] * d + values[kU] * e);
      }
      for (std::size_t pair = firsts_[i]; pair < firsts_[i + 1]; ++pair) {
        const auto& [d, values, slopes, fraction, first_knot, j] = bonds_[pair];
        const Triple e = steps_[pair];
        const float pull = seed[i] - seed[j], drop = phi[i] - phi[j], along = dot(d, dipole);
        const Triple by_values{pull, pull * along + drop * (dot(e, dipole) + dot(d, turns_[i])),
                               dot(d, by_dipole) + dot(e, field), 0};
        const Triple by_slopes = 2 * dot(d, e) * Triple{drop, drop * along, dot(d, field), 0};
        const Triple by_rise = rate_ * by_slopes, scaled = fraction * by_values;
        Cubic& cubic = cubics[first_knot];
        cubic[0] += by_values, cubic[1] += scaled + by_rise;
        cubic[2] += fraction * (scaled + 2 * by_rise);
        cubic[3] += fraction * fraction * (scaled + 3 * by_rise);
      }
    }
    std::vector<Triple> knots(cubics.size());
    for (std::size_t first = 0; first + 3 < knots.size(); ++first) {
      for (int k = 0; k < 16; ++k)
        knots[first + k / 4] += kSpline[k / 4][k % 4] * cubics[first][k % 4];
    }
    return rows_of(knots, table_shape_);
  }

 private:
  struct Bond {
    Triple d, values, slopes;  // Slopes are in the square of the distance.
    float fraction;
    int first_knot, other;
  };

  struct Bonds {
    const Bond *first, *last;
    const Bond* begin() const { return first; }
    const Bond* end() const { return last; }
  };

  Bonds bonds_of(int i) const { return {bonds_.get() + firsts_[i], bonds_.get() + firsts_[i + 1]}; }

  // The energy's derivative in an atom's dipole.
  Triple field_at(int i, const float* phi) const {
    Triple field{};
    for (const Bond& bond : bonds_of(i)) {
      field += (phi[i] - phi[bond.other]) * bond.values[kU] * bond.d;
    }
    return field;
  }

  py::ssize_t n_atoms_;
  Shape table_shape_;
  float rate_;
  std::vector<std::size_t> firsts_;
  std::unique_ptr<Bond[]> bonds_;
  std::vector<Triple> dipoles_;
  std::vector<Triple> steps_, turns_;  // the last changes of the pairs' vectors, and of the dipoles
};

}  // namespace

void bind_transfers(py::module_& module) {
  py::class_<Transfers>(module, "Transfers")
      .def(py::init<const Array<int>&, const Array<int>&, const Array<int>&, const Array<float>&,
                    const Array<float>&, double>())
      .def("gains", &Transfers::gains)
      .def("pull", &Transfers::pull)
      .def("changes", &Transfers::changes)
      .def("table_gradient", &Transfers::table_gradient);
}

}  // namespace uqpot::python
