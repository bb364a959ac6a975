// The fused potential. For each block: descriptor, networks, then forces by contracting dE/dG
// inside the neighbour loops, so that dG/dr is never formed.
#pragma once

#include "cpu/functions.hpp"
#include "cpu/heads.hpp"
#include "cpu/scatter.hpp"
#include "cpu/terms.hpp"

namespace uqpot::cpu {
namespace {

// Described is Functions or LearnedFunctions.
template <class V, class Described>
class VectorPotentialKernel final : public PotentialKernel {
 public:
  explicit VectorPotentialKernel(const Model& model)
      : model_(model),
        layout_(math::HeadsLayout::of(model)),
        block_(model.descriptor),
        functions_(model, block_),
        heads_(model),
        terms_(model, block_) {}

  void run(const Sites& sites, Range range, const Outputs& outputs) override {
    channels_ = model_.spread.held(outputs);
    block_.sweep(sites, range, [&] {
      terms_.find(sites);
      gradients_.reserve((1 + channels_.count) * block_.stride());
      V energy{};
      started_ = false;
      for (int fit = 0; fit + 1 < int(model_.first_networks.size()); ++fit) {
        const bool for_novelty = fit == 0 && outputs.novelty;
        if (outputs.spreads || for_novelty || layout_.moves_atoms(first(fit), first(fit + 1))) {
          energy += run_fit(fit, outputs);
        }
      }
      energy = terms_.energies(energy);
      const double reference = model_.elements[block_.element].reference_energy;
      if (outputs.energies) store(&energy, 1, outputs.energies, reference);
      if (outputs.spreads) store(heads_.spread.data(), model_.spread.size(), outputs.spreads);
      scatter(sites, outputs);
    });
  }

 private:
  int first(int fit) const { return model_.first_networks[fit]; }

  V run_fit(int fit, const Outputs& outputs) {
    const std::vector<double>& shift = model_.elements[block_.element].shift;
    V* inputs = functions_.values(fit);
    for (int k = 0; k < block_.plan->size; ++k) inputs[k] -= math::Scalar<V>(shift[k]);
    const bool with_seeds = outputs.forces || channels_.count > 0;
    heads_.run(block_.element, fit, inputs, outputs.spreads, with_seeds, channels_);
    if (fit == 0 && outputs.novelty) {
      const V novelty = heads_.novelty(block_.element, inputs);
      store(&novelty, 1, outputs.novelty);
    }
    const bool moves_atoms = layout_.moves_atoms(first(fit), first(fit + 1));
    if (with_seeds) add_gradients(fit, outputs.forces && moves_atoms);
    return heads_.energy;
  }

  // Set 0 is the energy's, to which every fit adds. Each channel's set comes from one fit.
  void add_gradients(int fit, bool with_forces) {
    V* const seeds = heads_.seeds.data();
    terms_.fade(seeds);
    if (with_forces && started_) {
      Pull<V>* own = added_.reserve(block_.stride());
      functions_.gradients(seeds, 1, own);
      for (int slot = 0; slot < block_.n_slots; ++slot) {
        Pull<V>& total = gradients_[slot];
        total.x += own[slot].x, total.y += own[slot].y, total.z += own[slot].z;
      }
    }
    const auto is_due = [&](int set) {
      if (set == 0) return with_forces && !started_;
      const int network = layout_.network_of(channels_.first + set - 1);
      return first(fit) <= network && network < first(fit + 1);
    };
    for (int begin = 0, end = 0; begin <= channels_.count; begin = ++end) {
      while (end <= channels_.count && is_due(end)) ++end;
      if (end == begin) continue;
      functions_.gradients(seeds + begin * block_.plan->size, end - begin,
                           &gradients_[begin * block_.stride()]);
    }
    started_ |= with_forces;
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
      if (!started_) std::fill_n(gradients, block_.stride(), Pull<V>{});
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
  Terms<V> terms_;
  Channels channels_;
  bool started_ = false;  // whether a fit has set the energy's gradients for this block
  Scratch<Pull<V>> gradients_, added_;
  Scratch<V> totals_;
};

}  // namespace
}  // namespace uqpot::cpu
