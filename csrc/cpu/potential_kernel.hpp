// The fused potential. For each block: descriptor, networks, then forces by contracting dE/dG
// inside the neighbour loops, so that dG/dr is never formed.
#pragma once

#include "cpu/functions.hpp"
#include "cpu/heads.hpp"
#include "cpu/repulsion.hpp"
#include "cpu/scatter.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class VectorPotentialKernel final : public PotentialKernel {
 public:
  explicit VectorPotentialKernel(const Model& model)
      : model_(model),
        block_(model.descriptor),
        functions_(model.descriptor, block_),
        heads_(model),
        repulsion_(model, block_) {}

  void run(const Sites& sites, Range range, const Outputs& outputs) override {
    block_.sweep(sites, range, [&] {
      const ElementModel& element = model_.elements[block_.element];
      V* inputs = functions_.values();
      for (int k = 0; k < block_.plan->size; ++k) inputs[k] -= math::Scalar<V>(element.shift[k]);

      const int n_channels = outputs.channel_forces ? model_.spread.channels() : 0;
      const bool with_seeds = outputs.forces || n_channels > 0;
      heads_.run(block_.element, inputs, outputs.spreads, with_seeds);
      repulsion_.apply(sites, heads_.energy, with_seeds ? heads_.seeds.data() : nullptr);
      if (outputs.energies) store(&heads_.energy, 1, outputs.energies, element.reference_energy);
      if (outputs.spreads) store(heads_.spread.data(), model_.spread.size(), outputs.spreads);
      if (outputs.novelty) {
        const V novelty = heads_.novelty(block_.element, inputs);
        store(&novelty, 1, outputs.novelty);
      }
      if (with_seeds) add_derivatives(sites, n_channels, outputs);
    });
  }

 private:
  void store(const V* columns, std::size_t width, double* out, double offset = 0) const {
    for (int lane = 0; lane < block_.n_centres; ++lane) {
      double* row = out + block_.centres[lane] * width;
      for (std::size_t k = 0; k < width; ++k) row[k] = offset + columns[k][lane];
    }
  }

  void add_derivatives(const Sites& sites, int n_channels, const Outputs& outputs) {
    const int skipped = outputs.forces ? 0 : 1;
    Pull<V>* gradients = functions_.gradients(heads_.seeds.data() + skipped * block_.plan->size,
                                              1 + n_channels - skipped);
    if (outputs.forces) {
      repulsion_.add_gradients(gradients);
      add_forces(block_, gradients, outputs.forces);
      if (outputs.virials) add_virials(block_, sites, gradients, 0.5, outputs.virials);
      if (outputs.centroid_virials) {
        add_virials(block_, sites, gradients, 1.0, outputs.centroid_virials);
      }
      gradients += block_.stride();
    }
    if (n_channels == 0) return;
    V* totals = totals_.reserve(3 * n_channels);
    add_set_forces(block_, gradients, n_channels, totals, outputs.channel_forces);
  }

  const Model& model_;
  Block<V> block_;
  Functions<V> functions_;
  Heads<V> heads_;
  Repulsion<V> repulsion_;
  Scratch<V> totals_;
};

}  // namespace
}  // namespace uqpot::cpu
