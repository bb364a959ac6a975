// The kernel bodies. Thread t of n takes centres t, t + n, and so on, so scratch memory does not
// grow with the system.
#pragma once

#include "core/device.hpp"
#include "cuda/learned.hpp"
#include "cuda/moments.hpp"
#include "cuda/network.hpp"
#include "cuda/triplets.hpp"
#include "math/terms.hpp"

namespace uqpot::cuda {

// One centre's symmetry functions.
template <class Real, int L>
struct Functions {
  UQPOT_MEMBER Functions(const Common<Real>& common, Dealer<Real>& reals, Dealer<int>& ints)
      : around(common.most, reals, ints),
        moments(common.most, reals),
        triplets(common.most, reals),
        values(reals.take(common.most.functions)) {}

  // Fixed functions are one fit.
  UQPOT_MEMBER void set_values(int) {
    clear_values();
    moments.add_values(around, values);
    triplets.add_values(around, values);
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
    return {common, reals, ints};
  }

  UQPOT_MEMBER void operator()(int thread, int n_threads) const {
    Dealer<Real> reals{common.reals + thread, std::size_t(n_threads)};
    Dealer<int> ints{common.ints + thread, std::size_t(n_threads)};
    Functions<Real, L> functions = deal(reals, ints);
    for (int index = thread; index < common.sites.n_centres; index += n_threads) {
      if (!functions.around.gather(common.sites, index, common.plans)) return;
      functions.set_values(0);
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
  int terms_per_pair = 0;
  const PairTerm* terms = nullptr;  // as in AddedTerms
  Span<int> first_networks{};
};

// Described is Functions or LearnedFunctions.
template <class Real, class Described>
struct PotentialBody {
  Common<Real> common;
  Networks<Real> networks;
  Outputs outputs;

  struct Scratch {
    Described functions;
    NetworkRunner<Real> runner;
    Strided<Real> spread, seeds, gradient, mixing;
  };

  UQPOT_MEMBER Scratch deal(Dealer<Real>& reals, Dealer<int>& ints) const {
    const std::size_t size = common.most.functions;
    const SpreadLayout& spread = networks.layout.spread;
    return {{common, reals, ints},     {networks.widest, networks.n_units, reals},
            reals.take(spread.size()), reals.take(size * (1 + spread.held(outputs).count)),
            reals.take(size),          reals.take(networks.layout.mixing_size())};
  }

  UQPOT_MEMBER void operator()(int thread, int n_threads) const {
    Dealer<Real> reals{common.reals + thread, std::size_t(n_threads)};
    Dealer<int> ints{common.ints + thread, std::size_t(n_threads)};
    Scratch own = deal(reals, ints);
    for (int index = thread; index < common.sites.n_centres; index += n_threads) {
      if (!own.functions.around.gather(common.sites, index, common.plans)) return;
      run_centre(own);
    }
  }

  UQPOT_MEMBER Span<PairTerm> terms_of(const Environment<Real>& around, int slot) const {
    const int other = common.sites.elements[around.sites[slot]], count = networks.terms_per_pair;
    return {networks.terms + (around.element * networks.elements.size + other) * count, count};
  }

  UQPOT_MEMBER void run_centre(Scratch& own) const {
    const Environment<Real>& around = own.functions.around;
    const std::size_t centre = around.centre, n_spreads = networks.layout.spread.size();
    own.runner.element = &networks.elements[around.element];
    math::AtomTerms atom;
    for (int slot = 0; networks.terms_per_pair > 0 && slot < around.n_slots; ++slot) {
      for (const PairTerm& term : terms_of(around, slot)) atom.include(term, around.slots.r(slot));
    }
    for (int fit = 0; fit + 1 < networks.first_networks.size; ++fit) {
      const int first = networks.first_networks[fit], end = networks.first_networks[fit + 1];
      const bool for_novelty = fit == 0 && outputs.novelty;
      if (!outputs.spreads && !for_novelty && !networks.layout.moves_atoms(first, end)) continue;
      own.functions.set_values(fit);
      atom.network += run_networks(own, first, end);
      if (for_novelty) outputs.novelty[centre] = own.runner.novelty();
      add_derivatives(own, first, end, Real(atom.fade));
    }
    if (outputs.forces && atom.any) {
      for (int slot = 0; slot < around.n_slots; ++slot) {
        double slope = 0;
        for (const PairTerm& term : terms_of(around, slot)) {
          slope += atom.slope(term, around.slots.r(slot));
        }
        around.pulls.set(slot, {}, Real(slope));
      }
      add_forces(around);
    }
    if (outputs.energies)
      outputs.energies[centre] = own.runner.element->reference_energy + atom.energy();
    for (std::size_t k = 0; outputs.spreads && k < n_spreads; ++k)
      outputs.spreads[centre * n_spreads + k] = own.spread[int(k)];
  }

  UQPOT_MEMBER Real run_networks(Scratch& own, int first, int end) const {
    const int size = own.functions.around.plan->size;
    own.runner.inputs = own.functions.values;
    for (int k = 0; k < size; ++k) own.runner.inputs[k] -= own.runner.element->shift[k];
    return math::Heads<Real, Strided<Real>>{networks.layout,
                                            size,
                                            outputs.spreads != nullptr,
                                            outputs.forces || outputs.channel_forces,
                                            networks.layout.spread.held(outputs),
                                            own.spread,
                                            own.seeds,
                                            own.gradient,
                                            own.mixing}
        .run(own.runner, first, end);
  }

  // Of the networks from `first` to `end`: their share of the forces, and their own channels.
  UQPOT_MEMBER void add_derivatives(const Scratch& own, int first, int end, Real fade) const {
    const Environment<Real>& around = own.functions.around;
    const Channels channels = networks.layout.spread.held(outputs);
    const bool with_forces = outputs.forces && networks.layout.moves_atoms(first, end);
    for (int k = 0; with_forces && fade < 1 && k < around.plan->size; ++k) own.seeds[k] *= fade;
    for (int set = with_forces ? 0 : 1; set <= channels.count; ++set) {
      const int network = set == 0 ? first : networks.layout.network_of(channels.first + set - 1);
      if (network < first || network >= end) continue;
      own.functions.set_pulls(own.seeds + set * around.plan->size);
      if (set == 0) {
        add_forces(around);
      } else {
        around.scatter(-1, outputs.channel_forces + 3 * (set - 1), 3 * channels.count);
      }
    }
  }

  UQPOT_MEMBER void add_forces(const Environment<Real>& around) const {
    around.scatter(-1, outputs.forces, 3);
    if (outputs.virials) around.scatter_virials(common.sites.positions, 0.5, outputs.virials);
    if (outputs.centroid_virials)
      around.scatter_virials(common.sites.positions, 1.0, outputs.centroid_virials);
  }
};

}  // namespace uqpot::cuda
