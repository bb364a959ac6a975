// The descriptor by itself, with the derivatives that training needs.
#pragma once

#include "cpu/fixed/functions.hpp"
#include "cpu/scatter.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class VectorDescriptorKernel final : public DescriptorKernel {
 public:
  explicit VectorDescriptorKernel(const Descriptor& descriptor)
      : width_(descriptor.width), block_(descriptor), functions_(descriptor, block_) {}

  void run(const Sites& sites, Range range, const DescriptorTask& task) override {
    block_.sweep(sites, range, [&] {
      const V* values = functions_.values();
      if (task.values) store_values(values, task.values);
      if (task.site_gradients) pull_back(task);
      if (task.value_tangents) push_forward(task);
      if (task.pair_jacobians) store_jacobian(task);
    });
  }

 private:
  using Real = math::Scalar<V>;

  void store_values(const V* values, double* out) const {
    for (int lane = 0; lane < block_.n_centres; ++lane) {
      double* row = out + block_.centres[lane] * width_;
      for (int column = 0; column < block_.plan->size; ++column) row[column] = values[column][lane];
    }
  }

  void pull_back(const DescriptorTask& task) {
    V* seeds = columns_.zeroed(block_.plan->size);
    for (int lane = 0; lane < block_.n_centres; ++lane) {
      const double* row = task.cotangents + block_.centres[lane] * width_;
      for (int column = 0; column < block_.plan->size; ++column) {
        seeds[column][lane] = Real(-row[column]);  // add_forces negates again
      }
    }
    Pull<V>* gradients = steps_.reserve(block_.stride());
    functions_.gradients(seeds, 1, gradients);
    add_forces(block_, gradients, task.site_gradients);
  }

  void push_forward(const DescriptorTask& task) {
    Pull<V>* steps = steps_.reserve(block_.stride());
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      V step[3] = {};
      for (int lane = 0; lane < block_.n_centres; ++lane) {
        const double* centre = task.site_tangents + 3 * std::size_t(block_.centres[lane]);
        const double* site = task.site_tangents + 3 * std::size_t(block_.site(slot, lane));
        for (int axis = 0; axis < 3; ++axis) step[axis][lane] = Real(site[axis] - centre[axis]);
      }
      steps[slot] = polar_step(block_.slots[slot], step);
    }
    V* changes = columns_.zeroed(block_.plan->size);
    functions_.add_changes(steps, changes);
    store_values(changes, task.value_tangents);
  }

  void store_jacobian(const DescriptorTask& task) {
    const Pull<V>* jacobian = functions_.jacobian();
    double* const discarded = discarded_.reserve(3 * width_);
    std::size_t next[kLanes<V>];
    for (int lane = 0; lane < kLanes<V>; ++lane)
      next[lane] = task.first_pairs[block_.centres[lane]];
    for (int slot = 0; slot < block_.n_slots; ++slot) {
      double* rows[kLanes<V>];
      for (int lane = 0; lane < block_.n_centres; ++lane) {
        const bool padding = block_.site(slot, lane) == block_.centres[lane];
        if (!padding) task.pair_sites[next[lane]] = block_.site(slot, lane);
        rows[lane] = padding ? discarded : task.pair_jacobians + next[lane]++ * 3 * width_;
      }
      for (int axis = 0; axis < 3; ++axis) {
        for (int lane = 0; lane < block_.n_centres && block_.plan->size < int(width_); ++lane) {
          std::fill(rows[lane] + axis * width_ + block_.plan->size,
                    rows[lane] + (axis + 1) * width_, 0.0);
        }
        const auto column = [&](int k) { return (&jacobian[k * block_.stride() + slot].x)[axis]; };
        for_each_row<V>(block_.n_centres, 0, block_.plan->size, column,
                        [&](int lane, int first, auto part) {
                          std::memcpy(rows[lane] + axis * width_ + first, &part, sizeof part);
                        });
      }
    }
  }

  std::size_t width_;
  Block<V> block_;
  Functions<V> functions_;
  Scratch<V> columns_;
  Scratch<Pull<V>> steps_;
  Scratch<double> discarded_;
};

}  // namespace
}  // namespace uqpot::cpu
