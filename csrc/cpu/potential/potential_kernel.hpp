// The potential, block by block. Forces come from contracting dE/dG inside the neighbour loops, so
// that dG/dr is never formed.
#pragma once

#include "cpu/fixed/functions.hpp"
#include "cpu/long_range/transfers.hpp"
#include "cpu/potential/distances.hpp"
#include "cpu/potential/heads.hpp"
#include "cpu/potential/terms.hpp"
#include "cpu/scatter.hpp"

namespace uqpot::cpu {
namespace {

// Described is Functions or LearnedFunctions.
template <class V, class Described>
class VectorPotentialKernel final : public PotentialKernel {
 public:
  explicit VectorPotentialKernel(const Model& model)
      : model_(model),
        layout_(math::HeadsLayout::of(model)),
        block_(model.descriptor, model.learned.has_value()),
        functions_(model, block_),
        heads_(model),
        distances_(model.elements.begin(), model.elements.end()),
        terms_(model, block_),
        transfers_(model, block_) {}

  void run(const Sites& sites, Range range, const FarSums& far, const Outputs& outputs) override {
    channels_ = model_.spread.held(outputs);
    block_.sweep(sites, range, [&] {
      start_block(sites);
      V energy{};
      for (int fit = 0; fit < n_fits(); ++fit) {
        if (!layout_.is_needed(first(fit), first(fit + 1), outputs)) continue;
        energy += run_networks(fit, describe(fit), outputs);
        add_gradients(fit, outputs);
        if (model_.long_range.coulomb) add_transfers(fit, far, outputs);
      }
      store_energies(terms_.energies(energy), outputs);
      scatter(sites, outputs);
    });
  }

  void transfer(const Sites& sites, Range range, Range fits, double* gains,
                Shortlist& near) override {
    block_.sweep(sites, range, [&] {
      block_.list_neighbours(near);
      for (int fit = fits.begin; fit < fits.end; ++fit) {
        transfers_.add_gains(fit, gains + std::size_t(fit) * sites.n_sites);
      }
    });
  }

  void pull_transfers(const Sites& sites, int fit, const double* potentials,
                      double* forces) override {
    block_.sweep(sites, {0, sites.n_centres}, [&] {
      Pull<V>* const gradients = gradients_.reserve(block_.stride());
      transfers_.pull(fit, potentials, [&](int slot, const math::Triple<V>& g) {
        gradients[slot] = {g.x, g.y, g.z, V{}};
      });
      add_forces(block_, gradients, forces);
    });
  }

 private:
  using Real = math::Scalar<V>;

  int n_fits() const { return int(model_.first_networks.size()) - 1; }
  int first(int fit) const { return model_.first_networks[fit]; }

  // The inputs of a fit's networks.
  const V* describe(int fit) {
    const std::vector<double>& shift = model_.elements[block_.element].shift;
    V* inputs = functions_.values(fit);
    for (int k = 0; k < block_.plan->size; ++k) inputs[k] -= Real(shift[k]);
    return inputs;
  }

  void start_block(const Sites& sites) {
    terms_.find(sites);
    gradients_.reserve((1 + channels_.count) * block_.stride());
    has_energy_gradients_ = false;
  }

  // Returns the fit's share of the energy, and leaves dE/dG in the heads' seeds.
  V run_networks(int fit, const V* inputs, const Outputs& outputs) {
    const V energy = heads_.run(block_.element, fit, inputs, outputs, terms_.fades());
    if (fit == 0 && outputs.novelty) {
      const V novelty = distances_[block_.element].novelty(inputs);
      store(&novelty, 1, outputs.novelty);
    }
    if (fit == 0 && outputs.remoteness) {
      const V remoteness = distances_[block_.element].remoteness(inputs);
      store(&remoteness, 1, outputs.remoteness);
    }
    return energy;
  }

  // From dE/dG to gradients in the pair vectors. Set 0 is the energy's, to which every fit adds.
  // Each channel's set comes from one fit. Adjacent sets go together, as they share work.
  void add_gradients(int fit, const Outputs& outputs) {
    const bool with_forces = outputs.forces && layout_.moves_atoms(first(fit), first(fit + 1));
    V* const seeds = heads_.seeds.data();
    if (with_forces && has_energy_gradients_) {
      Pull<V>* own = fit_gradients_.reserve(block_.stride());
      functions_.gradients(seeds, 1, own);
      for (int slot = 0; slot < block_.n_slots; ++slot) {
        Pull<V>& total = gradients_[slot];
        total.x += own[slot].x, total.y += own[slot].y, total.z += own[slot].z;
      }
    }
    const auto is_due = [&](int set) {
      if (set == 0) return with_forces && !has_energy_gradients_;
      const int network = layout_.network_of(channels_.first + set - 1);
      return first(fit) <= network && network < first(fit + 1);
    };
    for (int begin = 0, end = 0; begin <= channels_.count; begin = ++end) {
      while (end <= channels_.count && is_due(end)) ++end;
      if (end == begin) continue;
      functions_.gradients(seeds + begin * block_.plan->size, end - begin,
                           &gradients_[begin * block_.stride()]);
    }
    has_energy_gradients_ |= with_forces;
  }

  // To the sets that the fit's networks have just added to.
  void add_transfers(int fit, const FarSums& far, const Outputs& outputs) {
    const auto [weight, own] = model_.long_range.fits[fit].share;
    const bool with_forces = outputs.forces && weight != 0;
    const int begin = std::max(own.first - channels_.first, 0);
    const int end = std::min(own.first + own.count - channels_.first, channels_.count);
    if (!with_forces && begin >= end) return;
    if (with_forces && outputs.centroid_virials) add_carried(fit, far[fit], outputs);
    Pull<V>* const gradients = gradients_.data();
    const std::size_t stride = block_.stride();
    transfers_.pull(fit, far[fit].potentials,
                    [&, share = Real(weight)](int slot, const math::Triple<V>& g) {
                      const auto add = [&](Pull<V>& total, Real factor) {
                        total.x += g.x * factor, total.y += g.y * factor, total.z += g.z * factor;
                      };
                      if (with_forces) add(gradients[slot], share);
                      for (int k = begin; k < end; ++k) add(gradients[(1 + k) * stride + slot], 1);
                    });
  }

  void add_carried(int fit, const FarSums::Fit& far, const Outputs& outputs) {
    Pull<V>* const gradients = fit_gradients_.reserve(block_.stride());
    const double weight = model_.long_range.fits[fit].share.weight;
    for (int axis = 0; axis < 3; ++axis) {
      const auto drop = [&](int slot, int lane) {
        const Slot<V>& u = block_.slots[slot];
        const double d = (&u.x)[axis][lane] * u.r[lane];
        return -weight * far.carried(axis, block_.centres[lane], block_.site(slot, lane), d);
      };
      transfers_.pull_bonds(fit, drop, [&](int slot, const math::Triple<V>& g) {
        gradients[slot] = {g.x, g.y, g.z, V{}};
      });
      add_forces<9>(block_, gradients, outputs.centroid_virials + 3 * axis);
    }
  }

  void store_energies(V energy, const Outputs& outputs) const {
    const double reference = model_.elements[block_.element].reference_energy;
    if (outputs.energies) store(&energy, 1, outputs.energies, reference);
    if (outputs.spreads) store(heads_.spread.data(), model_.spread.size(), outputs.spreads);
  }

  void store(const V* columns, std::size_t width, double* out, double offset = 0) const {
    for (int lane = 0; lane < block_.n_centres; ++lane) {
      double* row = out + block_.centres[lane] * width;
      for (std::size_t k = 0; k < width; ++k) row[k] = offset + columns[k][lane];
    }
  }

  void scatter(const Sites& sites, const Outputs& outputs) {
    Pull<V>* const gradients = gradients_.data();
    if (outputs.forces) {
      if (!has_energy_gradients_) std::fill_n(gradients, block_.stride(), Pull<V>{});
      terms_.add_gradients(gradients);
      add_forces(block_, gradients, outputs.forces);
      if (outputs.virials) add_virials(block_, sites, gradients, 0.5, outputs.virials);
      if (outputs.centroid_virials) {
        add_virials(block_, sites, gradients, 1.0, outputs.centroid_virials);
      }
    }
    if (channels_.count == 0) return;
    V* totals = totals_.reserve(3 * channels_.count);
    add_set_forces(block_, gradients + block_.stride(), channels_.count, totals,
                   outputs.channel_forces);
  }

  const Model& model_;
  const math::HeadsLayout layout_;
  Block<V> block_;
  Described functions_;
  Heads<V> heads_;
  std::vector<DistanceKernel<V>> distances_;
  Terms<V> terms_;
  Transfers<V> transfers_;
  Channels channels_;
  bool has_energy_gradients_ = false;  // whether a fit has set them for this block
  Scratch<Pull<V>> gradients_, fit_gradients_;
  Scratch<V> totals_;
};

}  // namespace
}  // namespace uqpot::cpu
