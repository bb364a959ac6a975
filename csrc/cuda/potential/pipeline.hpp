// A model in one precision: the kernels that take each tile from its list to its outputs.
#pragma once

#include <memory>

#include "cuda/fixed/fixed.hpp"
#include "cuda/learned/learned.hpp"
#include "cuda/potential/network.hpp"
#include "cuda/potential/transfers.hpp"
#include "math/terms.hpp"

namespace uqpot::cuda {

// On the device. The gradients in strain go by centre: (centres, 6) and (centres, channels, 6).
struct TileOutputs : Outputs {
  double *strain_gradients = nullptr, *channel_strain_gradients = nullptr;

  constexpr Sinks sinks() const { return {forces, strain_gradients, 1, virials, centroid_virials}; }
  constexpr Sinks channel_sinks(int k, int count) const {
    double* const strains = channel_strain_gradients;
    return {channel_forces + 3 * k, strains ? strains + 6 * k : nullptr, count};
  }
};

// What the kernels below share.
template <class Real>
struct Centres {
  Tile<Real> tile;
  const Point* points;
  const ElementNetworks<Real>* elements;
  Span<math::TermTable> terms;
  math::HeadsLayout layout;
  TileOutputs outputs;
  math::AtomTerms* atoms;
  Rows<Real> values, first, second, readout, slopes, spread, seeds, gradient, mixing;

  constexpr bool has(int row) const { return tile.sizes[row] >= 0; }
  constexpr const ElementNetworks<Real>& element(int row) const {
    return elements[points[tile.first + row].element];
  }

  // Shifts the row's values into the networks' inputs, which is how the distances read them too.
  UQPOT_MEMBER NetworkRunner<Real> start_networks(int row) const {
    const ElementNetworks<Real>& own = element(row);
    for (int k = 0; k < own.size; ++k) values[row][k] -= own.shift[k];
    return {&own, values[row], first[row], second[row], readout[row], slopes[row]};
  }
};

// Finds each centre's terms.
template <class Real>
struct StartAtoms : Centres<Real> {
  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    math::AtomTerms atom;
    for (int slot = 0; this->terms.size > 0 && slot < this->tile.sizes[row]; ++slot) {
      const double r = this->tile.polars[row][slot].r;
      for (const math::TermTable& table : this->terms) {
        const math::PairTerm term = table.of(this->tile.links[row][slot].kind);
        if (r < term.reach) atom.include(term, r);
      }
    }
    this->atoms[row] = atom;
  }
};

// The networks of one fit, forwards for their energies and backwards for dE/dG.
template <class Real>
struct RunNetworks {
  Centres<Real> all;
  int first, end;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (!all.has(row)) return;
    const TileOutputs& outputs = all.outputs;
    math::AtomTerms& atom = all.atoms[row];
    NetworkRunner<Real> runner = all.start_networks(row);
    math::Heads<Real, Lane<Real>> heads{all.layout,
                                        all.values.width,
                                        outputs.spreads != nullptr,
                                        outputs.forces || outputs.channel_forces,
                                        all.layout.spread.held(outputs),
                                        Real(atom.fade),
                                        all.spread[row],
                                        all.seeds[row],
                                        all.gradient[row],
                                        all.mixing[row]};
    atom.network += heads.run(runner, first, end);
  }
};

template <class Real>
struct SetNovelty : Centres<Real> {
  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (!this->has(row)) return;
    const Layer<Real>& map = this->element(row).novelty;
    const Lane<Real> whitened = this->first[row];
    map.apply(this->values[row], whitened, map.n_outputs);
    Real square = 0;
    for (int k = 0; k < map.n_outputs; ++k) square += whitened[k] * whitened[k];
    this->outputs.novelty[this->tile.first + row] = math::sqrt(square);
  }
};

template <class Real>
struct SetRemoteness : Centres<Real> {
  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (!this->has(row)) return;
    this->outputs.remoteness[this->tile.first + row] =
        this->element(row).landmarks.remoteness(this->values[row], this->first[row]);
  }
};

// Writes the energies, and adds the forces of the added terms, which few atoms have.
template <class Real>
struct FinishAtoms : Centres<Real> {
  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (!this->has(row)) return;
    const TileOutputs& outputs = this->outputs;
    const std::size_t centre = this->tile.first + row, n_spreads = this->spread.width;
    const math::AtomTerms atom = this->atoms[row];
    if (outputs.energies) {
      outputs.energies[centre] = this->element(row).reference_energy + atom.energy();
    }
    for (int k = 0; outputs.spreads && k < int(n_spreads); ++k) {
      outputs.spreads[centre * n_spreads + k] = this->spread[row][k];
    }
    if (!outputs.forces || !atom.any) return;
    PairSums<Real> sums;
    for (int slot = 0; slot < this->tile.sizes[row]; ++slot) {
      const Polar<Real> polar = this->tile.polars[row][slot];
      double slope = 0;
      const Link link = this->tile.links[row][slot];
      for (const math::TermTable& table : this->terms)
        slope += atom.slope(table.of(link.kind), polar.r);
      sums += outputs.sinks().add_pair(link.site, polar, {{}, Real(slope)});
    }
    outputs.sinks().add_centre(centre, sums);
  }
};

inline Span<double> reaches_of(const Descriptor& descriptor, Uploader& uploader) {
  return uploader(descriptor.plans, [](const ElementPlan& plan) { return plan.reach; });
}

template <class Real>
class Pipeline {
 public:
  explicit Pipeline(const Model& model)
      : model_(model),
        reaches_(reaches_of(model.descriptor, uploader_)),
        widest_(model.descriptor.width) {
    if (model.learned) {
      stages_.reset(new LearnedStages<Real>(*model.learned, uploader_));
    } else {
      stages_.reset(new FixedStages<Real>(model.descriptor, uploader_));
    }
    all_.elements = uploader_(model.elements, [&](const ElementModel& element) {
                      return ElementNetworks<Real>::of(element, uploader_);
                    }).items;
    all_.terms = uploader_(model.terms, [&](const Term& term) {
      return math::TermTable{term.kind, term.n_parameters, uploader_(term.reaches).items,
                             uploader_(term.parameters).items};
    });
    for (const LongRange::Fit& fit : model.long_range.fits)
      cubics_.push_back(uploader_.as<Real>(fit.cubics));
    all_.layout = math::HeadsLayout::of(model);
    all_.layout.network_weights = uploader_(model.network_weights).items;
    for (const ElementModel& element : model.elements) {
      widest_ = std::max({widest_, element.novelty.n_outputs, element.landmarks.axes.n_outputs});
      for (const Network& network : element.networks) {
        int n_units = 0;
        for (const Affine& layer : network.layers) {
          n_units += layer.n_outputs;
          widest_ = std::max(widest_, layer.n_outputs);
        }
        n_units_ = std::max(n_units_, n_units);
      }
    }
  }

  // These two do as cpu::PotentialKernel's do, tile by tile.
  void transfer(const List& list, int n_centres, const FarSums& far, Buffer<char>& scratch,
                Stream stream) {
    if (!model_.long_range.coulomb) return;
    all_.outputs = {};
    sweep(list, n_centres, scratch, stream, [&] {
      for (int fit = far.first_fit; fit < far.n_fits; ++fit) {
        launch(AddGains<Real>{transfers(fit), far[fit].potentials}, {all_.tile.count}, stream);
      }
    });
  }

  void run(const List& list, int n_centres, const FarSums& far, const TileOutputs& outputs,
           Buffer<char>& scratch, Stream stream) {
    far_ = far, all_.outputs = outputs;
    sweep(list, n_centres, scratch, stream, [&] { run_tile(list, stream); });
  }

 private:
  // Gathers each tile's neighbours, and calls work().
  template <class Work>
  void sweep(const List& list, int n_centres, Buffer<char>& scratch, Stream stream, Work work) {
    all_.points = list.points;
    const auto deal = [&](Dealer& dealer) { this->deal(dealer, list.candidates.width); };
    for_each_tile(all_.tile, n_centres, scratch, deal, [&] {
      launch(Gather<Real>{list, all_.tile, reaches_}, {all_.tile.count}, stream);
      work();
    });
  }

  void deal(Dealer& dealer, int capacity) {
    const int width = model_.descriptor.width, n_sets = 1 + model_.spread.held(all_.outputs).count;
    all_.tile.deal(dealer, capacity);
    stages_->deal(dealer, capacity);
    all_.atoms = dealer.take<math::AtomTerms>(dealer.n_rows);
    all_.values = dealer.rows<Real>(width), all_.gradient = dealer.rows<Real>(width);
    all_.first = dealer.rows<Real>(widest_), all_.second = dealer.rows<Real>(widest_);
    all_.readout = dealer.rows<Real>(model_.readout.size());
    all_.slopes = dealer.rows<Real>(n_units_);
    all_.spread = dealer.rows<Real>(model_.spread.size());
    all_.seeds = dealer.rows<Real>(width * n_sets);
    all_.mixing = dealer.rows<Real>(all_.layout.mixing_size());
  }

  Transfers<Real> transfers(int fit) const {
    return {all_.tile, cubics_[fit], model_.long_range.n_intervals, Real(model_.long_range.rate)};
  }

  void pull_transfers(int fit, double weight, const Sinks& sinks, Stream stream) const {
    if (!model_.long_range.coulomb || weight == 0) return;
    PullTransfers<Real> pull{transfers(fit), far_[fit], weight, sinks};
    launch(pull, {all_.tile.count}, stream);
    for (pull.axis = 0; sinks.centroid_virials && pull.axis < 3; ++pull.axis) {
      pull.sinks = {sinks.centroid_virials + 3 * pull.axis, nullptr, 3, nullptr, nullptr, 1};
      launch(pull, {all_.tile.count}, stream);
    }
  }

  void run_tile(const List& list, Stream stream) {
    const Tile<Real>& tile = all_.tile;
    const TileOutputs& outputs = all_.outputs;
    const math::HeadsLayout layout = math::HeadsLayout::of(model_);
    const Channels channels = model_.spread.held(outputs);
    launch(StartAtoms<Real>{all_}, {tile.count}, stream);
    for (int fit = 0; fit + 1 < int(model_.first_networks.size()); ++fit) {
      const int first = model_.first_networks[fit], end = model_.first_networks[fit + 1];
      if (!layout.is_needed(first, end, outputs)) continue;
      const std::vector<LongRange::Fit>& far_fits = model_.long_range.fits;
      const FitShare share = far_fits.empty() ? FitShare{} : far_fits[fit].share;
      stages_->set_values(tile, list, fit, all_.values, stream);
      launch(RunNetworks<Real>{all_, first, end}, {tile.count}, stream);
      if (fit == 0 && outputs.novelty) launch(SetNovelty<Real>{all_}, {tile.count}, stream);
      if (fit == 0 && outputs.remoteness) launch(SetRemoteness<Real>{all_}, {tile.count}, stream);
      if (outputs.forces && layout.moves_atoms(first, end)) {
        stages_->scatter(tile, all_.seeds, outputs.sinks(), stream);
        pull_transfers(fit, share.weight, outputs.sinks(), stream);
      }
      for (int k = 0; k < channels.count; ++k) {
        const int network = layout.network_of(channels.first + k);
        if (network < first || network >= end) continue;
        const Sinks sinks = outputs.channel_sinks(k, channels.count);
        const Lane<Real> seeds = all_.seeds[0] + (1 + k) * all_.values.width;
        stages_->scatter(tile, {seeds.first, all_.seeds.width}, sinks, stream);
        pull_transfers(fit, share.channels.has(channels.first + k), sinks, stream);
      }
    }
    launch(FinishAtoms<Real>{all_}, {tile.count}, stream);
  }

  const Model& model_;
  Uploader uploader_;
  Span<double> reaches_;
  std::unique_ptr<Stages<Real>> stages_;
  std::vector<const Real*> cubics_;  // of each fit's transfers of charge
  Centres<Real> all_{};
  FarSums far_;
  int widest_, n_units_ = 0;
};

}  // namespace uqpot::cuda
