// The kernel bodies. Thread t of n takes centres t, t + n, and so on, so scratch memory does not
// grow with the system.
#pragma once

#include "core/device.hpp"
#include "cuda/moments.hpp"
#include "cuda/network.hpp"
#include "cuda/triplets.hpp"
#include "math/repulsion.hpp"

namespace uqpot::cuda {

// What both kernels are given.
template <class Real>
struct Common {
  Span<typename Tables<Real>::Plan> plans;
  DeviceSites sites;
  Extents most;
  Real* reals;
  int* ints;
};

// One centre's symmetry functions.
template <class Real, int L>
struct Functions {
  UQPOT_MEMBER Functions(const Extents& most, Dealer<Real>& reals, Dealer<int>& ints)
      : around(most, reals, ints),
        moments(most, reals),
        triplets(most, reals),
        values(reals.take(most.functions)) {}

  UQPOT_MEMBER bool compute(const Common<Real>& common, int index) {
    if (!around.gather(common.sites, index, common.plans)) return false;
    clear_values();
    moments.add_values(around, values);
    triplets.add_values(around, values);
    return true;
  }

  UQPOT_MEMBER void set_pulls(Strided<Real> seeds) const {
    for (int slot = 0; slot < around.n_slots; ++slot) around.pulls.set(slot, {}, 0);
    moments.add_pulls(around, seeds);
    triplets.add_pulls(around, seeds);
  }

  // Replaces the values by their changes along the sites' tangents.
  UQPOT_MEMBER void set_changes(const double* tangents) const {
    around.set_changes(tangents);
    clear_values();
    moments.add_changes(around, values);
    triplets.add_changes(around, values);
  }

  UQPOT_MEMBER void clear_values() const {
    for (int k = 0; k < around.plan->size; ++k) values[k] = 0;
  }

  Environment<Real> around;
  Moments<Real, L> moments;
  Triplets<Real> triplets;
  Strided<Real> values;
};

template <class Real, int L>
struct DescriptorBody {
  Common<Real> common;
  DeviceDescriptorTask task;

  UQPOT_MEMBER Functions<Real, L> deal(Dealer<Real>& reals, Dealer<int>& ints) const {
    return {common.most, reals, ints};
  }

  UQPOT_MEMBER void operator()(int thread, int n_threads) const {
    Dealer<Real> reals{common.reals + thread, std::size_t(n_threads)};
    Dealer<int> ints{common.ints + thread, std::size_t(n_threads)};
    Functions<Real, L> functions = deal(reals, ints);
    for (int index = thread; index < common.sites.n_centres; index += n_threads) {
      if (!functions.compute(common, index)) return;
      const std::size_t row = std::size_t(functions.around.centre) * common.most.functions;
      const int size = functions.around.plan->size;
      if (task.operation == DeviceDescriptorTask::kVjp) {
        for (int k = 0; k < size; ++k) functions.values[k] = Real(task.vector[row + k]);
        functions.set_pulls(functions.values);
        functions.around.scatter(1, task.result, 3);
        continue;
      }
      if (task.operation == DeviceDescriptorTask::kJvp) functions.set_changes(task.vector);
      for (int k = 0; k < size; ++k) task.result[row + k] = functions.values[k];
    }
  }
};

template <class Real>
struct Networks {
  Span<typename Tables<Real>::Element> elements;
  math::HeadsLayout layout;
  int widest, n_units;
  Span<CorePair> core{};
};

template <class Real, int L>
struct PotentialBody {
  Common<Real> common;
  Networks<Real> networks;
  Outputs outputs;

  struct Scratch {
    Functions<Real, L> functions;
    NetworkRunner<Real> runner;
    Strided<Real> spread, seeds, gradient, mixing;
  };

  UQPOT_MEMBER Scratch deal(Dealer<Real>& reals, Dealer<int>& ints) const {
    const std::size_t size = common.most.functions;
    const SpreadLayout& spread = networks.layout.spread;
    return {{common.most, reals, ints},
            {networks.widest, networks.n_units, reals},
            reals.take(spread.size()),
            reals.take(size * (1 + (outputs.spreads ? spread.channels() : 0))),
            reals.take(size),
            reals.take(networks.layout.mixing_size())};
  }

  UQPOT_MEMBER void operator()(int thread, int n_threads) const {
    Dealer<Real> reals{common.reals + thread, std::size_t(n_threads)};
    Dealer<int> ints{common.ints + thread, std::size_t(n_threads)};
    Scratch own = deal(reals, ints);
    for (int index = thread; index < common.sites.n_centres; index += n_threads) {
      if (!own.functions.compute(common, index)) return;
      add_derivatives(own, run_networks(own));
    }
  }

  UQPOT_MEMBER const CorePair& pair_of(const Environment<Real>& around, int slot) const {
    return networks
        .core[around.element * networks.elements.size + common.sites.elements[around.sites[slot]]];
  }

  UQPOT_MEMBER math::Core run_networks(Scratch& own) const {
    const Environment<Real>& around = own.functions.around;
    const std::size_t centre = around.centre;
    const int size = around.plan->size, n_spreads = networks.layout.spread.size();
    own.runner.element = &networks.elements[around.element];
    own.runner.inputs = own.functions.values;
    for (int k = 0; k < size; ++k) own.runner.inputs[k] -= own.runner.element->shift[k];
    const Real energy = math::Heads<Real, Strided<Real>>{networks.layout,
                                                         size,
                                                         outputs.spreads != nullptr,
                                                         outputs.forces || outputs.channel_forces,
                                                         own.spread,
                                                         own.seeds,
                                                         own.gradient,
                                                         own.mixing}
                            .run(own.runner);
    math::Core core{energy};
    for (int slot = 0; networks.core.size > 0 && slot < around.n_slots; ++slot) {
      core.include(pair_of(around, slot), around.slots.r(slot));
    }
    for (int k = 0; outputs.forces && core.fade < 1 && k < size; ++k)
      own.seeds[k] *= Real(core.fade);
    if (outputs.energies)
      outputs.energies[centre] = own.runner.element->reference_energy + core.energy();
    if (outputs.novelty) outputs.novelty[centre] = own.runner.novelty();
    for (int k = 0; outputs.spreads && k < n_spreads; ++k)
      outputs.spreads[centre * n_spreads + k] = own.spread[k];
    return core;
  }

  UQPOT_MEMBER void add_derivatives(const Scratch& own, const math::Core& core) const {
    const Environment<Real>& around = own.functions.around;
    const int n_channels = outputs.channel_forces ? networks.layout.spread.channels() : 0;
    for (int set = outputs.forces ? 0 : 1; set <= n_channels; ++set) {
      own.functions.set_pulls(own.seeds + set * around.plan->size);
      if (set > 0) {
        around.scatter(-1, outputs.channel_forces + 3 * (set - 1), 3 * n_channels);
        continue;
      }
      for (int slot = 0; networks.core.size > 0 && slot < around.n_slots; ++slot) {
        around.pulls.r(slot) += Real(core.slope(pair_of(around, slot), around.slots.r(slot)));
      }
      around.scatter(-1, outputs.forces, 3);
      if (outputs.virials) around.scatter_virials(common.sites.positions, 0.5, outputs.virials);
      if (outputs.centroid_virials)
        around.scatter_virials(common.sites.positions, 1.0, outputs.centroid_virials);
    }
  }
};

}  // namespace uqpot::cuda
