// One step on the device: positions up, every kernel, results down, and a single wait.
#pragma once

#include <optional>

#include "cuda/list_keeper.hpp"
#include "cuda/pipeline.hpp"
#include "cuda/reductions.hpp"

namespace uqpot::cuda {

class Potential : public DevicePotential {
 public:
  Potential(const Model& model, int device)
      : model_(model), device_(device), keeper_(model.descriptor.reach) {
    force_scales_ =
        uploader_(model.elements, [](const ElementModel& own) { return own.force_scale; }).items;
    const Term* core = find_term(model.terms, TermKind::kCore);
    core_reaches_ = uploader_(core ? core->reaches : std::vector<double>(n_kinds())).items;
    single_.emplace(model);  // so that a model that cannot run is refused now
  }

  double* stage(int n_sites) override {
    const OnDevice on(device_);
    return positions_.host.reserve(3 * std::size_t(n_sites));
  }

  std::array<Downloaded, kResults> run(const Structures& given, const Request& request) override {
    const OnDevice on(device_);
    if (request.double_precision && !double_) double_.emplace(model_);
    stream_ = static_cast<Stream>(given.stream);
    n_sites_ = given.n_sites, n_centres_ = given.n_centres, n_frames_ = given.n_frames;
    const double* positions =
        given.positions ? given.positions : positions_.send(3 * n_sites_, stream_);
    std::array<Downloaded, kResults> found;
    do {
      started_.mark(stream_);
      compute(keeper_.update(given, positions, stream_), request);
      ended_.mark(stream_);
      for (int k = 0; k < kResults; ++k) {
        if (!request.wanted[k] || request.into[k]) continue;
        const std::size_t size = size_of(Result(k), request.every_channel);
        found[k] = {results_[k].fetch(size, stream_), size};
      }
    } while (!keeper_.finish(stream_));
    return found;
  }

  Downloaded follow_up(Result result) override {
    const OnDevice on(device_);
    const std::size_t size = size_of(result, false);
    double* const out = results_[result].device.zeroed(size, stream_);
    if (result == kCoreMarks) {
      mark_cores(out);
    } else {
      const double* forces = results_[kChannelForces].send(size_of(kChannelForces, false), stream_);
      set_variances(results_[kSpreads].device.data(), forces, results_[kNovelty].device.data(),
                    out);
    }
    const Downloaded found{results_[result].fetch(size, stream_), size};
    wait(stream_);
    return found;
  }

  double seconds() const override {
    const OnDevice on(device_);
    return ended_.seconds_since(started_);
  }

  long searches() const override { return keeper_.searches(); }

 private:
  std::size_t n_kinds() const { return model_.elements.size() * model_.elements.size(); }
  bool widens() const { return model_.novelty_widens && model_.elements[0].novelty.n_outputs > 0; }

  std::size_t size_of(Result result, bool every_channel) const {
    const SpreadLayout& spread = model_.spread;
    const std::size_t record = spread.size();
    const std::size_t held = every_channel ? spread.channels() : spread.force_channels();
    const std::size_t widths[kResults] = {1,        1, record, 6, 3,        9,      9,
                                          3 * held, 1, 1,      6, 6 * held, record, n_kinds()};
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
    need(kChannelForces, all[kVariances] || all[kChannelStrainGradients]);
    need(kSpreads, all[kChannelForces] || all[kSummedSpread]);
    const bool for_sigma = all[kChannelForces] && !request.every_channel;
    need(kNovelty, for_sigma && widens());
    need(kForces, all[kVirials] || all[kCentroidVirials] || all[kStrainGradient]);
    need(kForces, for_sigma && model_.spread.twin);
    return all;
  }

  void compute(const List& list, const Request& request) {
    const std::bitset<kResults> all = needed(request);
    std::array<double*, kResults> at{};
    for (int k = 0; k < kResults; ++k) {
      if (!all[k]) continue;
      const std::size_t size = size_of(Result(k), request.every_channel);
      at[k] = request.into[k] ? request.into[k] : results_[k].device.reserve(size);
      clear(at[k], size * sizeof(double), stream_);
    }
    const int n = int(n_centres_), channel_width = 6 * model_.spread.channels();
    const TileOutputs outputs{
        {at[kEnergies], at[kNovelty], at[kSpreads], at[kForces], at[kVirials], at[kCentroidVirials],
         at[kChannelForces], request.every_channel},
        at[kStrainGradient] ? strains_.zeroed(6 * n_centres_, stream_) : nullptr,
        at[kChannelStrainGradients] ? channel_strains_.zeroed(channel_width * n_centres_, stream_)
                                    : nullptr};
    if (request.double_precision) {
      double_->run(list, n, outputs, scratch_, stream_);
    } else {
      single_->run(list, n, outputs, scratch_, stream_);
    }
    form_departures(outputs);
    const auto sum = [&](Result result, const double* rows, int width) {
      if (at[result])
        launch(SumByFrame{list.points, n, width, rows, at[result]}, {n, width}, stream_);
    };
    sum(kEnergy, outputs.energies, 1);
    sum(kStrainGradient, outputs.strain_gradients, 6);
    sum(kChannelStrainGradients, outputs.channel_strain_gradients, channel_width);
    sum(kSummedSpread, outputs.spreads, model_.spread.size());
    if (at[kVariances])
      set_variances(at[kSpreads], at[kChannelForces], at[kNovelty], at[kVariances]);
    if (at[kCoreMarks]) mark_cores(at[kCoreMarks]);
    if (at[kCloseness]) {
      auto* const bits = reinterpret_cast<unsigned long long*>(at[kCloseness]);
      launch(FindCloseness{list, int(model_.elements.size()), bits}, {n}, stream_);
    }
  }

  // As core/spread.cpp does on the host.
  void form_departures(const TileOutputs& outputs) {
    const SpreadLayout& spread = model_.spread;
    const int n = int(model_.network_weights.size());
    if (n == 1 || !outputs.spreads) return;
    const auto form = [&](double* rows, std::size_t n_rows, int width, int step) {
      if (rows) launch(FormDepartures{rows, width, n, step}, {int(n_rows), step}, stream_);
    };
    if (n_centres_ > 0) form(outputs.spreads + spread.kChannels, n_centres_, spread.size(), 1);
    form(outputs.channel_strain_gradients, n_centres_, 6 * spread.channels(), 6);
    if (!spread.twin || outputs.every_channel) {
      form(outputs.channel_forces, n_sites_, 3 * spread.channels(), 3);
    } else if (outputs.channel_forces) {
      launch(Subtract{reinterpret_cast<Position*>(outputs.channel_forces),
                      reinterpret_cast<const Position*>(outputs.forces)},
             {int(n_sites_)}, stream_);
    }
  }

  void set_variances(const double* spreads, const double* forces, const double* novelty,
                     double* out) {
    launch(
        SetVariances{keeper_.list(), model_.spread, model_.descriptor.reach, force_scales_, spreads,
                     forces, widens() ? novelty : nullptr, reinterpret_cast<Variance*>(out)},
        {int(n_centres_)}, stream_);
  }

  void mark_cores(double* marks) {
    launch(MarkCores{keeper_.list(), core_reaches_, int(model_.elements.size()),
                     model_.descriptor.reach, marks},
           {int(n_centres_)}, stream_);
  }

  const Model& model_;
  int device_;
  Uploader uploader_;
  const double *force_scales_, *core_reaches_;
  ListKeeper keeper_;
  std::optional<Pipeline<float>> single_;
  std::optional<Pipeline<double>> double_;

  // The last run.
  Stream stream_{};
  std::size_t n_sites_ = 0, n_centres_ = 0, n_frames_ = 0;
  Moment started_, ended_;
  Mirrored<double> positions_, results_[kResults];
  Buffer<double> strains_, channel_strains_;
  Buffer<char> scratch_;
};

}  // namespace uqpot::cuda
