// One step on the device: positions up, every kernel, results down, and one wait for each pass.
#pragma once

#include <optional>

#include "core/trust/trust.hpp"
#include "cuda/hop/hop.hpp"
#include "cuda/list_keeper.hpp"
#include "cuda/potential/pipeline.hpp"
#include "cuda/potential/reductions.hpp"

namespace uqpot::cuda {

class Potential : public DevicePotential {
 public:
  Potential(const Model& model, const Trust& trust, int device)
      : model_(model), trust_(trust), device_(device), keeper_(model.descriptor.reach) {
    element_trust_ = uploader_(trust.elements).items, boxes_ = uploader_(trust.boxes).items;
    const Term* core = find_term(model.terms, TermKind::kCore);
    core_reaches_ = uploader_(core ? core->reaches : std::vector<double>(n_kinds())).items;
    single_.emplace(model);  // so that a model that cannot run is refused now
  }

  double* stage(int n_sites) override {
    const OnDevice on(device_);
    return positions_.host.reserve(3 * std::size_t(n_sites));
  }

  Downloads run(const Structures& given, const Request& request) override {
    const OnDevice on(device_);
    Downloads found;
    with_list(given, request, [&] { found = compute({}, request, NoGhosts{}); });
    return found;
  }

  FarSums forward(const Structures& given, const Request& request, FarSums shape) override {
    const OnDevice on(device_);
    sums_ = shape;
    with_list(given, request, [&] {
      sums_.memory = far_.device.zeroed(shape.room(), stream_);
      in_precision(request, [&](auto& own) {
        own.local.transfer(keeper_.list(), int(n_centres_), sums_, scratch_, stream_);
      });
      std::fill_n(far_.host.reserve(shape.room()), shape.room(), 0.0);
      shape.memory = far_.fetch(shape.potentials_size(), stream_);
      if (given.positions && shape.n_fits > 0) {
        download(stage(given.n_sites), given.positions, 3 * n_sites_ * sizeof(double), stream_);
      }
    });
    return shape;
  }

  Downloads backward(const Request& request, const Exchange& host) override {
    const OnDevice on(device_);
    sums_.memory = far_.send(sums_.room(), stream_);
    const Downloads found = compute(sums_, request, host);
    wait(stream_);
    return found;
  }

  Downloads variances(bool with_doubt, const Exchange& host) override {
    const OnDevice on(device_);
    Request request;
    request.wanted.set(kVariances).set(kDoubts, with_doubt);
    Outputs outputs;
    outputs.novelty = results_[kNovelty].device.data();
    outputs.remoteness = results_[kRemoteness].device.data();
    outputs.spreads = results_[kSpreads].device.data();
    outputs.channel_forces = results_[kChannelForces].send(size_of(kChannelForces, false), stream_);
    if (trust_.reads(with_doubt).remoteness) {
      outputs.forces = results_[kForces].send(size_of(kForces, false), stream_);
    }
    run_second_pass(outputs, zeroed(request.wanted, request), &host);
    const Downloads found = download_wanted(request);
    wait(stream_);
    return found;
  }

  Downloaded core_marks() override {
    const OnDevice on(device_);
    launch(MarkCores{keeper_.list(), core_reaches_, int(model_.elements.size()),
                     model_.descriptor.reach, marks_.device.zeroed(n_sites_, stream_)},
           {int(n_centres_)}, stream_);
    const Downloaded found{marks_.fetch(n_sites_, stream_), n_sites_};
    wait(stream_);
    return found;
  }

  double seconds() const override {
    const OnDevice on(device_);
    return ended_.seconds_since(started_);
  }

  long searches() const override { return keeper_.searches(); }

 private:
  using Arrays = std::array<double*, kResults>;  // on the device, or null

  template <class Real>
  struct Pipelines {
    explicit Pipelines(const Model& model) : local(model), hop(model) {}
    Pipeline<Real> local;
    HopPipeline<Real> hop;
  };

  std::size_t n_kinds() const { return model_.elements.size() * model_.elements.size(); }

  // Queues work() after the list's update, and waits. Both are done again if the list overflowed.
  template <class Work>
  void with_list(const Structures& given, const Request& request, Work work) {
    if (request.double_precision && !double_) double_.emplace(model_);
    stream_ = static_cast<Stream>(given.stream);
    n_sites_ = given.n_sites, n_centres_ = given.n_centres, n_frames_ = given.n_frames;
    const double* positions =
        given.positions ? given.positions : positions_.send(3 * n_sites_, stream_);
    do {
      started_.mark(stream_);
      keeper_.update(given, positions, stream_);
      work();
    } while (!keeper_.finish(stream_));
  }

  template <class Work>
  void in_precision(const Request& request, Work work) {
    request.double_precision ? work(*double_) : work(*single_);
  }

  std::size_t size_of(Result result, bool every_channel) const {
    const SpreadLayout& spread = model_.spread;
    const std::size_t record = spread.size();
    const std::size_t held = every_channel ? spread.channels() : spread.force_channels();
    const std::size_t widths[kResults] = {1, 1,        1, record, 6,        3,      3,        9,
                                          9, 3 * held, 1, 6,      6 * held, record, n_kinds()};
    return widths[result] * (result < kForces   ? n_centres_
                             : result < kEnergy ? n_sites_
                                                : n_frames_);
  }

  // The wanted results, and those that they are made from.
  std::bitset<kResults> needed(const Request& request) const {
    std::bitset<kResults> all = request.wanted;
    const auto need = [&](Result result, bool condition) {
      all[result] = all[result] || condition;
    };
    need(kEnergies, all[kEnergy]);
    need(kVariances, all[kDoubts]);
    need(kChannelForces, all[kVariances] || all[kChannelStrainGradients]);
    need(kSpreads, request.needs_spreads());
    const bool for_sigma = all[kChannelForces] && !request.every_channel;
    need(kNovelty, for_sigma && trust_.reads(all[kDoubts]).novelty);
    need(kRemoteness, for_sigma && trust_.reads(all[kDoubts]).remoteness);
    need(kForces, all[kVirials] || all[kCentroidVirials] || all[kStrainGradient]);
    need(kForces, (for_sigma && model_.spread.twin) || all[kRemoteness]);
    return all;
  }

  Arrays zeroed(std::bitset<kResults> results, const Request& request) {
    Arrays at{};
    for (int k = 0; k < kResults; ++k) {
      if (!results[k]) continue;
      const std::size_t size = size_of(Result(k), request.every_channel);
      at[k] = request.into[k] ? request.into[k] : results_[k].device.reserve(size);
      clear(at[k], size * sizeof(double), stream_);
    }
    return at;
  }

  // Queues the networks and terms, the sums that follow it, and the downloads.
  Downloads compute(const FarSums& far, const Request& request, const Exchange& host) {
    const List& list = keeper_.list();
    const Arrays at = zeroed(needed(request), request);
    const int n = int(n_centres_), channel_width = 6 * model_.spread.channels();
    const TileOutputs outputs{
        {at[kEnergies], at[kNovelty], at[kRemoteness], at[kSpreads], at[kForces], at[kVirials],
         at[kCentroidVirials], at[kChannelForces], request.every_channel},
        at[kStrainGradient] ? strains_.zeroed(6 * n_centres_, stream_) : nullptr,
        at[kChannelStrainGradients] ? channel_strains_.zeroed(channel_width * n_centres_, stream_)
                                    : nullptr};
    in_precision(request, [&](auto& own) {
      own.local.run(list, n, far, outputs, scratch_, stream_);
      own.hop.run(list, n, n_sites_, outputs, host, scratch_, stream_);
    });
    for (int fit = 0; fit < far.n_fits; ++fit) {
      const FitShare share = model_.long_range.fits[fit].share;
      launch(AddFarSums{{far[fit], share, model_.spread, outputs}}, {n}, stream_);
    }
    const math::Departures departures{model_.spread, int(model_.network_weights.size()), outputs};
    if (departures.are_needed()) {
      double* const strains = outputs.channel_strain_gradients;
      launch(EnergyDepartures{departures}, {n}, stream_);
      if (outputs.channel_forces) launch(ForceDepartures{departures}, {int(n_sites_), 3}, stream_);
      if (strains) launch(StrainDepartures{departures, strains}, {n, 6}, stream_);
    }
    const auto sum = [&](Result result, const double* rows, int width) {
      if (at[result])
        launch(SumByFrame{list.points, n, width, rows, at[result]}, {n, width}, stream_);
    };
    sum(kEnergy, outputs.energies, 1);
    sum(kStrainGradient, outputs.strain_gradients, 6);
    sum(kChannelStrainGradients, outputs.channel_strain_gradients, channel_width);
    sum(kSummedSpread, outputs.spreads, model_.spread.size());
    if (at[kVariances]) run_second_pass(outputs, at, nullptr);
    if (at[kCloseness]) {
      auto* const bits = reinterpret_cast<unsigned long long*>(at[kCloseness]);
      launch(FindCloseness{list, int(model_.elements.size()), bits}, {n}, stream_);
    }
    ended_.mark(stream_);
    return download_wanted(request);
  }

  Downloads download_wanted(const Request& request) {
    Downloads found;
    for (int k = 0; k < kResults; ++k) {
      if (!request.wanted[k] || request.into[k]) continue;
      const std::size_t size = size_of(Result(k), request.every_channel);
      found[k] = {results_[k].fetch(size, stream_), size};
    }
    return found;
  }

  // `host` is null where every site is an atom, and the device then need not be waited for.
  void run_second_pass(const Outputs& outputs, const Arrays& at, const Exchange* host) {
    const std::size_t size = math::Local::kColumns * n_sites_;
    const math::SecondPass pass{
        trust_.layout,
        element_trust_,
        boxes_,
        outputs,
        reinterpret_cast<math::Local*>(locals_.device.zeroed(size, stream_)),
        reinterpret_cast<Variance*>(at[kVariances]),
        reinterpret_cast<Doubt*>(at[kDoubts])};
    const int width = trust_.layout.n_measures;
    const Rows<double> measures{measures_.reserve(whole_warps(n_centres_) * width), width};
    launch(RunSecondPass<false>{keeper_.list(), pass, measures}, {int(n_centres_)}, stream_);
    if (host && pass.reads_neighbours()) {
      double* const rows = locals_.fetch(size, stream_);
      wait(stream_);
      host->copy_to_ghosts(rows, math::Local::kColumns);
      locals_.send(size, stream_);
    }
    launch(RunSecondPass<true>{keeper_.list(), pass}, {int(n_centres_)}, stream_);
  }

  const Model& model_;
  const Trust& trust_;
  int device_;
  Uploader uploader_;
  const math::ElementTrust* element_trust_;
  const math::Bounds* boxes_;
  const double* core_reaches_;
  ListKeeper keeper_;
  std::optional<Pipelines<float>> single_;
  std::optional<Pipelines<double>> double_;

  // The last run.
  Stream stream_{};
  std::size_t n_sites_ = 0, n_centres_ = 0, n_frames_ = 0;
  Moment started_, ended_;
  FarSums sums_;  // on the device
  Mirrored<double> positions_, far_, marks_, locals_, results_[kResults];
  Buffer<double> strains_, channel_strains_, measures_;
  Buffer<char> scratch_;
};

}  // namespace uqpot::cuda
