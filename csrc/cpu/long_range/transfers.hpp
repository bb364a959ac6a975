// The charge that a block's centres take from their neighbours, and its part in the forces.
#pragma once

#include "cpu/block.hpp"
#include "math/transfers.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class Transfers {
 public:
  using Real = math::Scalar<V>;

  Transfers(const Model& model, const Block<V>& block)
      : terms_(model.long_range), block_(block), n_elements_(int(model.elements.size())) {
    for (const LongRange::Fit& fit : terms_.fits) {
      const std::size_t n_rows = fit.cubics.size() / math::kTransferCoefficients;
      V* const table = tables_.emplace_back().zeroed(n_rows * kGroups);
      for (std::size_t row = 0; row < n_rows; ++row) {
        std::copy_n(&fit.cubics[row * math::kTransferCoefficients], math::kTransferCoefficients,
                    reinterpret_cast<Real*>(table + row * kGroups));
      }
    }
  }

  // Adds to the gains of the centres, and takes from those of their neighbours.
  void add_gains(int fit, double* gains) {
    math::Bond<V>* const bonds = bonds_.reserve(block_.n_slots);
    math::Triple<V> dipole{};
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      const math::Bond<V> bond = evaluate(fit, slot);
      bonds[slot].d = bond.d, bonds[slot].f.value = bond.f.value,
      bonds[slot].u.value = bond.u.value;
      dipole = dipole + bond.dipole();
    }
    V own{};
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      const V taken = bonds[slot].taken(dipole);
      own += taken;
      UQPOT_UNROLL
      for (int lane = 0; lane < W; ++lane) gains[block_.site(slot, lane)] -= in_lane(taken, lane);
    }
    for (int lane = 0; lane < block_.n_centres; ++lane) gains[block_.centres[lane]] += own[lane];
  }

  // Calls add(slot, gradient) with the gradient of potentials . gains in each pair vector.
  template <class Add>
  void pull(int fit, const double* potentials, Add add) {
    double own[W];
    for (int lane = 0; lane < W; ++lane) own[lane] = potentials[block_.centres[lane]];
    pull_bonds(
        fit, [&](int slot, int lane) { return own[lane] - potentials[block_.site(slot, lane)]; },
        add);
  }

  // The same for the sum over the bonds of drop(slot, lane) times the charge that each moves.
  template <class Drop, class Add>
  void pull_bonds(int fit, Drop drop, Add add) {
    math::Bond<V>* const bonds = bonds_.reserve(block_.n_slots);
    V* const drops = drops_.reserve(block_.n_slots);
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      Real* const row = reinterpret_cast<Real*>(drops + slot);
      for (int lane = 0; lane < W; ++lane) row[lane] = Real(drop(slot, lane));
    }
    math::Triple<V> dipole{}, field{};
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      const math::Bond<V> bond = bonds[slot] = evaluate(fit, slot);
      dipole = dipole + bond.dipole(), field = field + bond.field(drops[slot]);
    }
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      add(slot, bonds[slot].gradient(drops[slot], dipole, field));
    }
  }

 private:
  static constexpr int W = kLanes<V>, kGroups = (math::kTransferCoefficients + W - 1) / W;
  using Ints = typename Short<int, W>::type;

  // Each lane reads its own cubics, and a transpose puts the lanes back. Padding falls in the
  // interval after the last, which holds zeros.
  UQPOT_MEMBER math::Bond<V> evaluate(int fit, int slot) const {
    const Slot<V> u = block_.slots[slot];
    const int n_rows = terms_.n_intervals + 1;
    const Real rate = Real(terms_.rate);
    const V along = math::smaller(u.r * u.r * rate, math::constant<V>(terms_.n_intervals));
    const Ints interval = __builtin_convertvector(along, Ints);
    const V* const table = tables_[fit].data() + block_.element * n_elements_ * n_rows * kGroups;
    V rows[kGroups * W];
    UQPOT_UNROLL
    for (int lane = 0; lane < W; ++lane) {
      const V* const row =
          table + (block_.element_in(slot, lane) * n_rows + in_lane(interval, lane)) * kGroups;
      for (int group = 0; group < kGroups; ++group) rows[group * W + lane] = row[group];
    }
    UQPOT_UNROLL
    for (int group = 0; group < kGroups; ++group) transpose(rows + group * W, rows + group * W);
    return math::Bond<V>::of(math::Triple<V>{u.x, u.y, u.z} * u.r, rows,
                             along - __builtin_convertvector(interval, V), rate);
  }

  const LongRange& terms_;
  const Block<V>& block_;
  int n_elements_;
  std::deque<Scratch<V>> tables_;
  Scratch<math::Bond<V>> bonds_;
  Scratch<V> drops_;
};

}  // namespace
}  // namespace uqpot::cpu
