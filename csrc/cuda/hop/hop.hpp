// A second hop's three passes on the device. A thread takes a centre.
#pragma once

#include "core/exchange.hpp"
#include "cuda/potential/pipeline.hpp"
#include "math/far_sums.hpp"
#include "math/hop/networks.hpp"
#include "math/hop/pairs.hpp"

namespace uqpot::cuda {

template <class Real, int N = kHopChannels>
struct HopChannels {
  Real numbers[N];

  template <class Of>
  UQPOT_INLINE HopChannels each(Of of) {
    HopChannels found;
    UQPOT_UNROLL
    for (int c = 0; c < N; ++c) found.numbers[c] = of(c);
    return found;
  }
  UQPOT_MEMBER HopChannels operator+(const HopChannels& other) const {
    return each([&](int c) { return numbers[c] + other.numbers[c]; });
  }
  UQPOT_MEMBER HopChannels operator*(const HopChannels& other) const {
    return each([&](int c) { return numbers[c] * other.numbers[c]; });
  }
  UQPOT_MEMBER HopChannels operator*(Real factor) const {
    return each([&](int c) { return numbers[c] * factor; });
  }
  UQPOT_MEMBER Real sum() const {
    Real total = 0;
    UQPOT_UNROLL
    for (int c = 0; c < N; ++c) total += numbers[c];
    return total;
  }
};

// What the kernels below share.
template <class Real>
struct HopCentres : HopWork {
  using Pairs = math::HopPairs<HopChannels<Real>, Real>;
  using Row = typename Pairs::Row;
  using Pair = HopPair<Real>;

  struct Bias {
    int element;
    constexpr Real operator()(const Real* rows, int n_units, int unit) const {
      return rows[element * n_units + unit];
    }
  };

  Tile<Real> tile;
  const Point* points;
  Pairs pairs;
  Rows<Real> work;

  UQPOT_MEMBER math::HopNetworks<Real, Lane<Real>, Bias> networks(int row) const {
    return {{}, pairs.weights, work[row], {points[tile.first + row].element}};
  }

  UQPOT_MEMBER Pair pair(int row, int slot) const {
    const Polar<Real> polar = tile.polar(row, slot);
    const Link link = tile.link(row, slot);
    return {polar.unit.x, polar.unit.y, polar.unit.z, polar.r, link.site, link.kind};
  }

  template <class Add>
  UQPOT_MEMBER void sum_pairs(int row, int place, Add add) const {
    Row sum{};
    for (int slot = 0; slot < tile.sizes[row]; ++slot) add(pair(row, slot), sum);
    const Lane<Real> out = work[row] + place;
    UQPOT_UNROLL
    for (int c = 0; c < kHopChannels; ++c) {
      out[c] = sum.number.numbers[c], out[kHopChannels + c] = sum.x.numbers[c];
      out[2 * kHopChannels + c] = sum.y.numbers[c], out[3 * kHopChannels + c] = sum.z.numbers[c];
    }
  }

  UQPOT_MEMBER void read(int row, const Real* all, int place) const {
    const Real* const own = all + std::size_t(tile.first + row) * kHopRow;
    for (int k = 0; k < kHopRow; ++k) work[row][place + k] = own[k];
  }

  UQPOT_MEMBER void write(int row, int place, Real* all) const {
    Real* const own = all + std::size_t(tile.first + row) * kHopRow;
    for (int k = 0; k < kHopRow; ++k) own[k] = work[row][place + k];
  }
};

template <class Real>
struct SendMessages {
  using All = HopCentres<Real>;
  All all;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (all.tile.sizes[row] < 0) return;
    all.sum_pairs(row, All::kMoment, [&](const typename All::Pair& u, typename All::Row& sum) {
      all.pairs.add_moments(u, sum);
    });
    all.networks(row).send();
    all.write(row, All::kMoment, all.pairs.rows.moments);
    all.write(row, All::kMessage, all.pairs.rows.messages);
  }
};

template <class Real>
struct ReceiveMessages {
  using All = HopCentres<Real>;
  All all;
  FitShare share;
  SpreadLayout layout;
  Outputs outputs;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (all.tile.sizes[row] < 0) return;
    all.read(row, all.pairs.rows.moments, All::kMoment);
    all.sum_pairs(row, All::kMoment + kHopRow,
                  [&](const typename All::Pair& u, typename All::Row& sum) {
                    all.pairs.add_received(u, sum);
                  });
    math::add_energy(share, layout, outputs, all.tile.first + row, all.networks(row).receive(1));
    all.write(row, All::kSeed, all.pairs.rows.moment_seeds);
    all.write(row, All::kSeed + kHopRow, all.pairs.rows.received_seeds);
  }
};

// Leaves the whole seeds of the own moments in the working memory.
template <class Real>
struct PullMessages {
  using All = HopCentres<Real>;
  All all;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (all.tile.sizes[row] < 0) return;
    all.read(row, all.pairs.rows.moments, All::kMoment);
    all.read(row, all.pairs.rows.moment_seeds, All::kSeed);
    for (int k = 0; all.pairs.axis >= 0 && k < kHopRow; ++k) all.work[row][All::kSeed + k] = 0;
    all.sum_pairs(row, All::kMessage, [&](const typename All::Pair& u, typename All::Row& sum) {
      all.pairs.add_message_seeds(u, sum);
    });
    all.networks(row).pull();
  }
};

template <class Real>
struct ScatterHop {
  static constexpr int kAtOnce = 2;  // All channels would take too many registers.
  using All = HopCentres<Real>;
  using Some = HopChannels<Real, kAtOnce>;
  All all;
  Real weight;
  Sinks sinks;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index, centre = all.tile.first + row, size = all.tile.sizes[row];
    if (size <= 0) return;
    PairSums<Real> sums;
    for (int slot = 0; slot < size; ++slot) {
      const HopPair<Real> u = all.pair(row, slot);
      Polar<Real> total{};
#ifdef __CUDACC__
#pragma unroll 1
#endif
      for (int first = 0; first < kHopChannels; first += kAtOnce) {
        const auto own = pull(row, u, first);
        total.unit = total.unit + Vector<Real>{own.x.sum(), own.y.sum(), own.z.sum()} * weight;
        total.r += own.number.sum() * weight;
      }
      sums += sinks.add_pair(u.site, all.tile.polar(row, slot), total);
    }
    sinks.add_centre(centre, sums);
  }

  // Of the channels from `first`.
  UQPOT_MEMBER math::HopRow<Some> pull(int row, const HopPair<Real>& u, int first) const {
    math::HopPairs<Some, Real> pairs{all.pairs.weights, all.pairs.rows, all.pairs.axis};
    pairs.weights.arrays[kHopTable] += first, pairs.rows.received_seeds += first;
    const Lane<Real> seeds = all.work[row] + (All::kSeed + first);
    const auto part = [&](int k) {
      return Some::each([&](int c) { return seeds[k * kHopChannels + c]; });
    };
    return pairs.pull(u, {part(0), part(1), part(2), part(3)},
                      math::HopRow<Some>::of(pairs.rows.messages + first, all.tile.first + row));
  }
};

template <class Real>
class HopPipeline {
 public:
  explicit HopPipeline(const Model& model)
      : model_(model),
        reaches_(uploader_(std::vector<double>(model.elements.size(), model.second_hop.reach))) {
    const SecondHop& hop = model.second_hop;
    const int* const reversed = uploader_(hop.reversed).items;
    for (const SecondHop::Fit& fit : hop.fits) {
      weights_.push_back(hop.weights<Real>(
          fit, reversed, [&](const auto& array) { return uploader_.as<Real>(array); }));
    }
  }

  // Does as HopStep::run does.
  void run(const List& list, int n_centres, std::size_t n_sites, const TileOutputs& outputs,
           const Exchange& host, Buffer<char>& scratch, Stream stream) {
    if (weights_.empty()) return;
    const auto rows =
        HopRows<Real>::in(rows_.zeroed(HopRows<Real>::room(n_sites), stream), n_sites);
    const auto sweep = [&](auto work) {
      const auto deal = [&](Dealer& dealer) {
        all_.tile.deal(dealer, list.candidates.width);
        all_.work = dealer.rows<Real>(HopWork::kSize);
      };
      for_each_tile(all_.tile, n_centres, scratch, deal, [&] {
        launch(Gather<Real>{list, all_.tile, reaches_}, {all_.tile.count}, stream);
        work(Grid{all_.tile.count});
      });
    };
    all_.points = list.points;
    for (std::size_t fit = 0; fit < weights_.size(); ++fit) {
      const FitShare share = model_.second_hop.fits[fit].share;
      if (share.weight == 0 && !outputs.spreads) continue;
      all_.pairs = {weights_[fit], rows, -1};
      sweep([&](Grid grid) { launch(SendMessages<Real>{all_}, grid, stream); });
      copy_to_ghosts(rows.messages, n_sites, host, stream);
      sweep([&](Grid grid) {
        launch(ReceiveMessages<Real>{all_, share, model_.spread, outputs}, grid, stream);
      });
      if (!outputs.forces && !outputs.channel_forces) continue;
      copy_to_ghosts(rows.received_seeds, n_sites, host, stream);
      sweep([&](Grid) { pull(share, outputs, stream); });
    }
  }

 private:
  void copy_to_ghosts(Real* rows, std::size_t n_sites, const Exchange& host, Stream stream) {
    if (!host.has_ghosts()) return;
    const std::size_t size = n_sites * kHopRow;
    download(on_host_.reserve(size), rows, size * sizeof(Real), stream);
    wait(stream);
    host.copy_rows_to_ghosts(on_host_.data(), kHopRow);
    upload(rows, on_host_.data(), size * sizeof(Real), stream);
  }

  void pull(FitShare share, const TileOutputs& outputs, Stream stream) const {
    const Grid grid{all_.tile.count};
    const Channels held = model_.spread.held(outputs);
    launch(PullMessages<Real>{all_}, grid, stream);
    for (int k = 0; k < held.count; ++k) {
      if (!share.channels.has(held.first + k)) continue;
      launch(ScatterHop<Real>{all_, 1, outputs.channel_sinks(k, held.count)}, grid, stream);
    }
    if (!outputs.forces || share.weight == 0) return;
    launch(ScatterHop<Real>{all_, Real(share.weight), outputs.sinks()}, grid, stream);
    HopCentres<Real> carried = all_;
    for (int axis = 0; outputs.centroid_virials && axis < 3; ++axis) {
      carried.pairs.axis = axis;
      const Sinks sinks{outputs.centroid_virials + 3 * axis, nullptr, 3};
      launch(PullMessages<Real>{carried}, grid, stream);
      launch(ScatterHop<Real>{carried, Real(share.weight), sinks}, grid, stream);
    }
  }

  const Model& model_;
  Uploader uploader_;
  Span<double> reaches_;
  std::vector<HopWeights<Real>> weights_;  // by fit
  HopCentres<Real> all_{};
  Buffer<Real> rows_;
  Buffer<Real, true> on_host_;
};

}  // namespace uqpot::cuda
