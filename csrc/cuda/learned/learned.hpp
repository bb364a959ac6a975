// The learned descriptor's kernels. Those that visit pairs are compiled for each degree, so that
// the harmonics stay in registers, and take two channels at a time.
#pragma once

#include "cuda/scatter.hpp"
#include "math/angular.hpp"
#include "math/invariants.hpp"

namespace uqpot::cuda {

// Two channels' radial functions at one distance.
template <class Real>
struct Spline {
  using Knot = Packed<Real, 2>;
  int first_row;  // of the four knots
  math::KnotWeights<Real> weights;

  UQPOT_MEMBER static Spline at(const LearnedShape& shape, int kind, Real r) {
    const Real rate = Real(shape.n_intervals) / Real(shape.cutoff);
    const Real along = math::smaller(r * rate, Real(shape.n_intervals));
    const int interval = math::smaller(int(along), shape.n_intervals - 1);
    return {kind * shape.n_knots() + interval, {along - interval, rate}};
  }

  // The table's rows lie `pitch` apart.
  UQPOT_MEMBER void evaluate(const Knot* table, int pitch, math::Sloped<Real> (&out)[2]) const {
    out[0] = out[1] = {};
    UQPOT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const Knot knot = table[(first_row + k) * pitch];
      UQPOT_UNROLL
      for (int c = 0; c < 2; ++c) {
        out[c].value += knot[c] * weights.value[k], out[c].slope += knot[c] * weights.slope[k];
      }
    }
  }
};

// A table of many elements is too large for shared memory, and is read through the cache.
constexpr std::size_t shared_table(std::size_t bytes) { return bytes <= 20 << 10 ? bytes : 0; }

// The moments of a group's two channels, or with Changes their changes along `steps`.
template <class Real, int L, bool Changes>
struct Expand {
  using Cooperative = void;
  using Knot = Packed<Real, 2>;
  static constexpr int kHarmonics = L * (L + 2);
  LearnedShape shape;
  Tile<Real> tile;
  const Real* table;
  const Polar<Real>* steps;  // laid out as the tile's slots
  Rows<Real> moments;

  constexpr std::size_t shared() const { return shared_table(shape.n_rows() * sizeof(Knot)); }
  Grid grid() const { return {tile.count, shape.n_channels() / 2, shared()}; }

  UQPOT_MEMBER void operator()(Thread thread) const {
    const Knot* knots = reinterpret_cast<const Knot*>(table) + thread.group;
    int pitch = shape.n_channels() / 2;
    if (shared()) {
      Knot* const copy = reinterpret_cast<Knot*>(thread.shared);
      for (int k = thread.in_block; k < int(shape.n_rows()); k += kBlock)
        copy[k] = knots[k * pitch];
      knots = copy, pitch = 1;
      barrier();
    }
    if (thread.index >= tile.count) return;
    const int row = thread.index, channel = 2 * thread.group;
    const bool angular = channel < shape.n_angular;
    Real sums[2] = {}, totals[kHarmonics][2] = {};
    for (int slot = 0, size = tile.sizes[row]; slot < size; ++slot) {
      const Polar<Real> polar = tile.polar(row, slot);
      const Polar<Real> step = Changes ? steps[tile.at(row, slot)] : Polar<Real>{};
      math::Sloped<Real> radials[2];
      Spline<Real>::at(shape, tile.link(row, slot).kind, polar.r).evaluate(knots, pitch, radials);
      const Real amounts[] = {Changes ? radials[0].slope * step.r : radials[0].value,
                              Changes ? radials[1].slope * step.r : radials[1].value};
      sums[0] += amounts[0], sums[1] += amounts[1];
      if (!angular) continue;
      const Vector<Real> u = polar.unit;
      math::harmonics<L>(u.x, u.y, u.z, [&](int h, Real value, Real x, Real y, Real z) {
        UQPOT_UNROLL
        for (int c = 0; c < 2; ++c) {
          totals[h][c] += amounts[c] * value;
          if (Changes) totals[h][c] += radials[c].value * step.unit.dot({x, y, z});
        }
      });
    }
    const Lane<Real> out = moments[row] + channel;
    out[0] = sums[0], out[1] = sums[1];
    if (!angular) return;
    UQPOT_UNROLL
    for (int h = 0; h < kHarmonics; ++h) {
      const Lane<Real> own = out + (shape.n_channels() + h * shape.n_angular);
      own[0] = totals[h][0], own[1] = totals[h][1];
    }
  }
};

// From moments to values, or with Backward from seeds in `values` to `pulled`. The four-body terms
// read the mixed moments many times over, so they are held in shared memory if they fit.
template <class Real, class T, bool Backward>
struct Contract {
  static constexpr int kThreads = 2 * kWarp;
  math::Invariants<Real> invariants;
  Rows<T> moments, values, pulled;
  Rows<T> mixed;  // The mixed moments, and then the derivatives with respect to them.

  constexpr int n_held() const { return (1 + Backward) * invariants.shape.n_mixed(); }
  constexpr std::size_t shared() const {
    const std::size_t bytes = n_held() * kThreads * sizeof(T);
    return bytes <= 48 << 10 && std::is_same_v<T, Real> ? bytes : 0;  // Training reads both parts.
  }
  Grid grid(int n_rows) const { return {n_rows, 1, shared(), kThreads}; }

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index, n = invariants.shape.n_mixed();
    const Lane<T> kept = mixed[row];
    const Lane<T> near =
        shared() ? Rows<T>{reinterpret_cast<T*>(thread.shared), n_held()}[thread.in_block] : kept;
    if constexpr (Backward) {
      for (int k = 0; shared() && k < n; ++k) near[k] = kept[k];
      invariants.template pull<T>(moments[row], near, values[row], near + n, pulled[row]);
    } else {
      invariants.template values<T>(moments[row], near, values[row]);
      for (int k = 0; shared() && k < n; ++k) kept[k] = near[k];
    }
  }
};

// Scatter's source. Each centre's derivatives in its moments go to shared memory: those in the
// sums, and then for each two channels those in the harmonics, so that one load takes four.
template <class Real, int L>
struct LearnedPulls {
  using Knot = Packed<Real, 2>;
  static constexpr int kHarmonics = L * (L + 2), kPadded = (kHarmonics + 1) / 2 * 2;
  LearnedShape shape;
  const Real* table;
  Rows<Real> pulled;

  struct Staged {
    const Real* own;
    const Knot* knots;
  };

  constexpr int n_sums() const { return (shape.n_channels() + 3) / 4 * 4; }
  constexpr int pitch() const { return n_sums() + shape.n_angular * kPadded; }
  constexpr std::size_t table_bytes() const {
    return shared_table(shape.n_rows() * shape.n_channels() * sizeof(Real));
  }
  constexpr std::size_t shared() const {
    return kTeamsInBlock * pitch() * sizeof(Real) + table_bytes();
  }

  UQPOT_MEMBER Staged stage(Thread thread) const {
    Real* const all = reinterpret_cast<Real*>(thread.shared);
    Real* const copy = all + kTeamsInBlock * pitch();
    const int team = thread.in_block % kTeamsInBlock, part = thread.in_block / kTeamsInBlock;
    const Lane<Real> from = pulled[(thread.index - thread.in_block) / kTeam + team];
    Real* const to = all + team * pitch();
    for (int c = part; c < shape.n_channels(); c += kTeam) to[c] = from[c];
    for (int h = part; h < kHarmonics; h += kTeam) {
      const Lane<Real> own = from + (shape.n_channels() + h * shape.n_angular);
      for (int c = 0; c < shape.n_angular; ++c) {
        to[n_sums() + (c & ~1) * kPadded + 2 * h + (c & 1)] = own[c];
      }
    }
    const int n_copied = int(table_bytes() / sizeof(Real));
    for (int k = thread.in_block; k < n_copied; k += kBlock) copy[k] = table[k];
    barrier();
    return {all + thread.in_block / kTeam * pitch(),
            reinterpret_cast<const Knot*>(n_copied ? copy : table)};
  }

  UQPOT_MEMBER Polar<Real> pull(Staged staged, int, const Polar<Real>& polar, int kind) const {
    const Spline<Real> spline = Spline<Real>::at(shape, kind, polar.r);
    Real stretch = 0, along[kHarmonics] = {}, across[kHarmonics] = {};
    for (int channel = 0; channel < shape.n_channels(); channel += 2) {
      math::Sloped<Real> radials[2];
      spline.evaluate(staged.knots + channel / 2, shape.n_channels() / 2, radials);
      stretch +=
          staged.own[channel] * radials[0].slope + staged.own[channel + 1] * radials[1].slope;
      if (channel >= shape.n_angular) continue;
      const auto* fours =
          reinterpret_cast<const Packed<Real, 4>*>(staged.own + n_sums() + channel * kPadded);
      UQPOT_UNROLL
      for (int first = 0; first < kHarmonics; first += 2) {
        const Packed<Real, 4> seeds = fours[first / 2];
        UQPOT_UNROLL
        for (int k = 0; k < 4; ++k) {
          if (first + k / 2 == kHarmonics) break;
          along[first + k / 2] += seeds[k] * radials[k % 2].slope;
          across[first + k / 2] += seeds[k] * radials[k % 2].value;
        }
      }
    }
    const Vector<Real> u = polar.unit;
    const math::Series<Real> sum = math::harmonic_series<L>(u.x, u.y, u.z, along, across);
    return {{sum.x, sum.y, sum.z}, sum.value + stretch};
  }
};

// One fit's weights on the device, with its arrays for a tile.
template <class Real>
struct Expansion {
  math::Invariants<Real> invariants;
  const Real* table = nullptr;
  Rows<Real> moments{}, pulled{}, mixed{};

  static Expansion of(const Learned& learned, Uploader& uploader) {
    const LearnedShape& shape = learned.shape;
    math::with_degree(shape.degree, [&](auto degree) {
      if (LearnedPulls<Real, decltype(degree)::value>{shape, nullptr, {}}.shared() > kMostShared) {
        throw DeviceError("This model has more angular channels than a GPU takes. Use device cpu");
      }
    });
    return {{shape,
             {uploader(learned.gaunt.terms_as<Real>()).items, uploader(learned.gaunt.ends).items},
             nullptr}};
  }

  void deal(Dealer& dealer) {
    moments = dealer.rows<Real>(invariants.shape.n_moments());
    pulled = dealer.rows<Real>(invariants.shape.n_moments());
    mixed = dealer.rows<Real>(2 * invariants.shape.n_mixed());
  }

  template <bool Changes>
  void expand(const Tile<Real>& tile, const Polar<Real>* steps, Rows<Real> out,
              Stream stream) const {
    math::with_degree(invariants.shape.degree, [&](auto degree) {
      const Expand<Real, decltype(degree)::value, Changes> body{invariants.shape, tile, table,
                                                                steps, out};
      launch(body, body.grid(), stream);
    });
  }

  void set_values(const Tile<Real>& tile, Rows<Real> values, Stream stream) const {
    expand<false>(tile, nullptr, moments, stream);
    const Contract<Real, Real, false> body{invariants, moments, values, pulled, mixed};
    launch(body, body.grid(tile.count), stream);
  }

  void scatter(const Tile<Real>& tile, Rows<Real> seeds, const Sinks& sinks, Stream stream) const {
    const Contract<Real, Real, true> body{invariants, moments, seeds, pulled, mixed};
    launch(body, body.grid(tile.count), stream);
    math::with_degree(invariants.shape.degree, [&](auto degree) {
      using Source = LearnedPulls<Real, decltype(degree)::value>;
      const Source source{invariants.shape, table, pulled};
      launch(Scatter<Real, Source>{tile, source, sinks}, {tile.count * kTeam, 1, source.shared()},
             stream);
    });
  }
};

template <class Real>
class LearnedStages final : public Stages<Real> {
 public:
  LearnedStages(const Learned& learned, Uploader& uploader)
      : expansion_(Expansion<Real>::of(learned, uploader)) {
    for (const auto& [table, mix] : learned.fits) {
      fits_.emplace_back(uploader.as<Real>(table), uploader.as<Real>(mix));
    }
  }

  void deal(Dealer& dealer, int) override { expansion_.deal(dealer); }

  void set_values(const Tile<Real>& tile, const List&, int fit, Rows<Real> values,
                  Stream stream) override {
    expansion_.table = fits_[fit].first, expansion_.invariants.mix = fits_[fit].second;
    expansion_.set_values(tile, values, stream);
  }

  void scatter(const Tile<Real>& tile, Rows<Real> seeds, const Sinks& sinks,
               Stream stream) override {
    expansion_.scatter(tile, seeds, sinks, stream);
  }

 private:
  Expansion<Real> expansion_;
  std::vector<std::pair<const Real*, const Real*>> fits_;
};

}  // namespace uqpot::cuda
