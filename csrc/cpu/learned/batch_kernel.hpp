// The learned descriptor of a batch of pairs, with every derivative that training needs.
//
// A loss on forces has the gradient of seeds . changes, where the changes are the values' along
// the loss's own gradient in the forces. Running the invariants on dual numbers gives that.
#pragma once

#include "cpu/learned/cubic.hpp"
#include "cpu/learned/expansion.hpp"

namespace uqpot::cpu {
namespace {

using math::Dual;

template <class V>
class VectorBatchKernel final : public BatchKernel<math::Scalar<V>> {
 public:
  using Real = math::Scalar<V>;
  using Ints = typename Splines<V>::Ints;
  static constexpr int W = kLanes<V>;
  static constexpr int kVoigt[6][2] = {{0, 0}, {1, 1}, {2, 2}, {1, 2}, {0, 2}, {0, 1}};

  VectorBatchKernel(const LearnedShape& shape, const Pairs<Real>& pairs, const Real* table,
                    const Real* mix)
      : shape_(shape),
        pairs_(pairs),
        gaunt_(shape),
        terms_(gaunt_.terms_as<Real>()),
        mix_(mix, mix + shape.mix_size()),
        invariants_{shape, {}, mix_.data()},
        dual_invariants_{shape, {terms_.data(), gaunt_.ends.data()}, mix_.data()},
        splines_(shape),
        expansion_(shape),
        n_moments_(expansion_.n_moments()) {
    splines_.read(table);
    lay_out();
    moments_.reserve(blocks_.size() * n_moments_);
    mixed_.reserve(blocks_.size() * shape.n_mixed());
    columns_.reserve(2 * (shape.width() + W));
    V* values = values_.reserve(blocks_.size() * shape.width() + W);
    for_each_block([&](const Span& block) {
      expansion_.set_radials(splines_, surroundings(block));
      expansion_.moments(moments_of(block));
      invariants_.template values<V>(moments_of(block), mixed_of(block),
                                     values + block.index * shape.width());
    });
  }

  void values(Real* out) override {
    for (const Span& block : blocks_) write(block, &values_[block.index * shape_.width()], out);
  }

  void pull(const Real* seeds, Real* forces, Real* virials, Real* pair_gradients) override {
    V* pulled = pulled_.zeroed(n_moments_ + shape_.n_mixed());
    for_each_block([&](const Span& block) {
      read(block, seeds, columns_.data());
      invariants_.template pull<V>(moments_of(block), mixed_of(block), columns_.data(),
                                   pulled + n_moments_, pulled);
      Pull<V>* gradients = gradients_.reserve(block.n_slots);
      expansion_.set_radials(splines_, surroundings(block));
      expansion_.gradients(pulled, gradients);
      if (forces) add_forces(block, gradients, forces);
      if (virials) set_virials(block, gradients, virials);
      if (!pair_gradients) return;
      for_each_pair(block, [&](int slot, int lane, std::size_t pair) {
        for (int axis = 0; axis < 3; ++axis) {
          pair_gradients[3 * pair + axis] = (&gradients[slot].x)[axis][lane];
        }
      });
    });
  }

  void push(const Real* moves, const Real* strains, Real* out) override {
    steps_.zeroed(n_slots_);
    changes_.reserve(blocks_.size() * n_moments_);
    const int n_mixed = shape_.n_mixed();
    Dual<V>*duals = duals_.reserve(n_moments_ + shape_.width()), *values = duals + n_moments_;
    dual_mixed_.reserve(blocks_.size() * n_mixed);
    for_each_block([&](const Span& block) {
      set_steps(block, moves, strains);
      V* changes = &changes_[block.index * n_moments_];
      expansion_.set_radials(splines_, surroundings(block));
      expansion_.changes(&steps_[block.first_slot], changes);
      for (int k = 0; k < n_moments_; ++k) duals[k] = {moments_of(block)[k], changes[k]};
      dual_invariants_.template values<Dual<V>>(duals, &dual_mixed_[block.index * n_mixed], values);
      for (int k = 0; k < shape_.width(); ++k) columns_[k] = values[k].change;
      write(block, columns_.data(), out);
    });
  }

  void weight_gradients(const Real* seeds, const Real* change_seeds, Real* table,
                        Real* mix) override {
    const int width = shape_.width(), n_mixed = shape_.n_mixed();
    Dual<V>* const duals = duals_.zeroed(2 * n_moments_ + n_mixed + width);
    Dual<V>*pulled = duals + n_moments_, *mixed = pulled + n_moments_, *given = mixed + n_mixed;
    V *plain = pulled_.reserve(2 * n_moments_), *mix_totals = mix_totals_.zeroed(shape_.mix_size());
    Splines<V> knots(shape_);
    for_each_block([&](const Span& block) {
      read(block, change_seeds, columns_.data());
      read(block, seeds, &columns_[width + W]);
      for (int k = 0; k < width; ++k) given[k] = {columns_[k], columns_[width + W + k]};
      const V* changes = &changes_[block.index * n_moments_];
      for (int k = 0; k < n_moments_; ++k) duals[k] = {moments_of(block)[k], changes[k]};
      dual_invariants_.template pull<Dual<V>>(duals, &dual_mixed_[block.index * n_mixed], given,
                                              mixed, pulled);
      add_mix_gradient(duals, mixed, mix_totals);
      for (int k = 0; k < n_moments_; ++k) {
        plain[k] = pulled[k].change, plain[n_moments_ + k] = pulled[k].value;
      }
      expansion_.add_knot_gradients(surroundings(block), &steps_[block.first_slot], plain,
                                    plain + n_moments_, knots);
    });
    knots.write(table);
    for (int k = 0; k < shape_.mix_size(); ++k) mix[k] = sum_of_lanes(mix_totals[k]);
  }

 private:
  // W consecutive atoms, of any elements.
  struct Span {
    std::size_t index, first_slot, first_pair;
    int n_atoms, n_slots;

    std::size_t first_atom() const { return index * W; }
  };

  void lay_out() {
    std::size_t n_pairs = 0;
    for (int first = 0; first < pairs_.n_atoms; first += W) {
      const int* counts = pairs_.counts + first;
      const int n_atoms = std::min(W, pairs_.n_atoms - first);
      const int n_slots = *std::max_element(counts, counts + n_atoms);
      blocks_.push_back({blocks_.size(), n_slots_, n_pairs, n_atoms, n_slots});
      n_slots_ += n_slots;
      for (int lane = 0; lane < n_atoms; ++lane) n_pairs += counts[lane];
    }
    std::fill_n(slots_.reserve(n_slots_), n_slots_,
                Slot<V>{math::constant<V>(2 * shape_.cutoff), V{}, V{}, V{}});
    kinds_.zeroed(n_slots_);
    for (const Span& block : blocks_) {
      Slot<V>* slots = &slots_[block.first_slot];
      for_each_pair(block, [&](int slot, int lane, std::size_t pair) {
        Real* column = reinterpret_cast<Real*>(slots + slot) + lane;
        for (int axis = 0; axis < 3; ++axis) column[axis * W] = pairs_.vectors[3 * pair + axis];
        reinterpret_cast<int*>(&kinds_[block.first_slot + slot])[lane] = pairs_.kinds[pair];
      });
      for (int slot = 0; slot < block.n_slots; ++slot) slots[slot] = normalised(slots[slot]);
    }
  }

  template <class Visit>
  void for_each_block(Visit visit) const {
    const FlushSubnormals flush;
    for (const Span& block : blocks_) visit(block);
  }

  template <class Visit>
  UQPOT_MEMBER void for_each_pair(const Span& block, Visit visit) const {
    std::size_t pair = block.first_pair;
    for (int lane = 0; lane < block.n_atoms; ++lane) {
      const int count = pairs_.counts[block.first_atom() + lane];
      for (int slot = 0; slot < count; ++slot) visit(slot, lane, pair++);
    }
  }

  Surroundings<V> surroundings(const Span& block) const {
    return {&slots_[block.first_slot], &kinds_[block.first_slot], block.n_slots};
  }
  V* moments_of(const Span& block) const { return &moments_[block.index * n_moments_]; }
  V* mixed_of(const Span& block) const { return &mixed_[block.index * shape_.n_mixed()]; }

  // From the block's rows of (atoms, width) to a vector for each column, and back.
  void read(const Span& block, const Real* all, V* columns) const {
    const int width = shape_.width();
    const Real* rows = all + block.first_atom() * width;
    for (int first = 0; first < width; first += W) {
      V tile[W];
      for (int lane = 0; lane < W; ++lane) {
        if (lane < block.n_atoms && lane * width + first + W <= block.n_atoms * width) {
          tile[lane] = load<V>(rows + lane * width + first);
          continue;
        }
        tile[lane] = V{};
        for (int k = first; lane < block.n_atoms && k < width; ++k) {
          tile[lane][k - first] = rows[lane * width + k];
        }
      }
      transpose(tile, columns + first);
    }
  }

  void write(const Span& block, const V* columns, Real* all) const {
    const int width = shape_.width();
    Real* rows = all + block.first_atom() * width;
    for (int first = 0; first < width; first += W) {
      V tile[W];
      transpose(columns + first, tile);
      for (int lane = 0; lane < block.n_atoms; ++lane) {
        Real* row = rows + lane * width + first;
        if (first + W <= width) {
          std::memcpy(row, &tile[lane], sizeof(V));
        } else {
          std::memcpy(row, &tile[lane], (width - first) * sizeof(Real));
        }
      }
    }
  }

  void add_forces(const Span& block, const Pull<V>* gradients, Real* forces) const {
    for_each_pair(block, [&](int slot, int lane, std::size_t pair) {
      const Real* column = reinterpret_cast<const Real*>(gradients + slot) + lane;
      Real* force = forces + 3 * std::size_t(pairs_.neighbours[pair]);
      for (int axis = 0; axis < 3; ++axis) force[axis] -= column[axis * W];
    });
    for (int axis = 0; axis < 3; ++axis) {
      V total{};
      for (int slot = 0; slot < block.n_slots; ++slot) total += (&gradients[slot].x)[axis];
      for (int lane = 0; lane < block.n_atoms; ++lane) {
        forces[3 * (block.first_atom() + lane) + axis] += total[lane];
      }
    }
  }

  void set_virials(const Span& block, const Pull<V>* gradients, Real* virials) const {
    for (int k = 0; k < 6; ++k) {
      V total{};
      for (int slot = 0; slot < block.n_slots; ++slot) {
        const Slot<V>& u = slots_[block.first_slot + slot];
        total += (&gradients[slot].x)[kVoigt[k][0]] * (&u.x)[kVoigt[k][1]] * u.r;
      }
      for (int lane = 0; lane < block.n_atoms; ++lane) {
        virials[6 * (block.first_atom() + lane) + k] = total[lane];
      }
    }
  }

  // The transpose of add_forces and set_virials.
  void set_steps(const Span& block, const Real* moves, const Real* strains) {
    Pull<V>* steps = &steps_[block.first_slot];
    for_each_pair(block, [&](int slot, int lane, std::size_t pair) {
      Real* column = reinterpret_cast<Real*>(steps + slot) + lane;
      const Real* own = moves + 3 * (block.first_atom() + lane);
      const Real* other = moves + 3 * std::size_t(pairs_.neighbours[pair]);
      for (int axis = 0; axis < 3; ++axis) column[axis * W] = own[axis] - other[axis];
    });
    V strain[6] = {};
    for (int lane = 0; strains && lane < block.n_atoms; ++lane) {
      for (int k = 0; k < 6; ++k) strain[k][lane] = strains[6 * (block.first_atom() + lane) + k];
    }
    for (int slot = 0; slot < block.n_slots; ++slot) {
      const Slot<V>& u = slots_[block.first_slot + slot];
      V step[] = {steps[slot].x, steps[slot].y, steps[slot].z};
      for (int k = 0; k < 6; ++k) step[kVoigt[k][0]] += strain[k] * (&u.x)[kVoigt[k][1]] * u.r;
      steps[slot] = polar_step(u, step);
    }
  }

  void add_mix_gradient(const Dual<V>* moments, const Dual<V>* mixed, V* totals) const {
    const int n = shape_.n_angular, n_cubic = shape_.n_cubic;
    for (int l = 1; l <= shape_.cubic_degree(); ++l) {
      const Dual<V>*rows = moments + invariants_.first_row(l), *own = mixed + (l * l - 1) * n_cubic;
      for (int q = 0; q < n_cubic; ++q) {
        for (int a = 0; a < n; ++a) {
          V total{};
          for (int m = 0; m <= 2 * l; ++m) total += (own[m * n_cubic + q] * rows[m * n + a]).change;
          *totals++ += total;
        }
      }
    }
  }

  const LearnedShape shape_;
  const Pairs<Real> pairs_;
  const Gaunt gaunt_;
  const std::vector<CubicTerm<Real>> terms_;
  const std::vector<Real> mix_;
  const math::Invariants<Real, UnrolledCubic<V>> invariants_;
  const math::Invariants<Real> dual_invariants_;
  Splines<V> splines_;
  Expansion<V> expansion_;
  const int n_moments_;
  std::vector<Span> blocks_;
  std::size_t n_slots_ = 0;
  Scratch<Slot<V>> slots_;
  Scratch<Ints> kinds_;
  Scratch<Pull<V>> gradients_, steps_;
  Scratch<V> moments_, mixed_, values_, changes_, columns_, pulled_, mix_totals_;
  Scratch<Dual<V>> duals_, dual_mixed_;
};

}  // namespace
}  // namespace uqpot::cpu
