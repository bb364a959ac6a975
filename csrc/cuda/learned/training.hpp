// The passes that train the learned descriptor. cpu/learned/batch_kernel.hpp has the method.
#pragma once

#include "core/device.hpp"
#include "cuda/learned/learned.hpp"

namespace uqpot::cuda {

using math::Dual;

template <class Real>
struct ReadPairs {
  Tile<Real> tile;
  const Vector<Real>* vectors;
  const int *neighbours, *kinds;

  UQPOT_MEMBER void operator()(Thread thread) const {
    tile.polars.items[thread.index] = Polar<Real>::of(vectors[thread.index]);
    tile.links.items[thread.index] = {neighbours[thread.index], kinds[thread.index]};
  }
};

// The change of each pair along which moves . forces + strains . virials is a derivative.
template <class Real>
struct SetSteps {
  Tile<Real> tile;
  const Vector<Real>* moves;
  const Real* strains;
  Polar<Real>* steps;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index / kTeam;
    for (int slot = thread.index % kTeam; slot < tile.sizes[row]; slot += kTeam) {
      const Polar<Real> polar = tile.polar(row, slot);
      Vector<Real> step = moves[row] - moves[tile.link(row, slot).site];
      if (strains) {
        const Real* e = strains + 6 * row;
        const Vector<Real> d = polar.unit * polar.r;
        step = step + Vector<Real>{e[0] * d.x + e[5] * d.y + e[4] * d.z, e[1] * d.y + e[3] * d.z,
                                   e[2] * d.z};
      }
      steps[tile.at(row, slot)] = polar.change(step);
    }
  }
};

// Each thread takes one number. The parts are laid out as `duals` is, or plainly by row.
template <class Real, bool Plain>
struct JoinDuals {
  Rows<Dual<Real>> duals;
  const Real *values, *changes;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int k = thread.index;
    (Plain ? duals[k / duals.width][k % duals.width] : duals.items[k]) = {values[k], changes[k]};
  }
};

template <class Real>
struct WriteChanges {
  Rows<Dual<Real>> duals;
  Real* plain;

  UQPOT_MEMBER void operator()(Thread thread) const {
    plain[thread.index] = duals[thread.index / duals.width][thread.index % duals.width].change;
  }
};

// A group takes one weight of the mix.
template <class Real>
struct AddMixGradient {
  using Cooperative = void;
  math::Invariants<Real> invariants;
  int n_rows;
  Rows<Dual<Real>> moments, mixed;
  double* gradient;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const LearnedShape& shape = invariants.shape;
    const int n = shape.n_angular, a = thread.group % n, q = thread.group / n % shape.n_cubic;
    const int l = 1 + thread.group / n / shape.n_cubic, row = thread.index;
    Real total = 0;
    for (int m = 0; row < n_rows && m <= 2 * l; ++m) {
      const Dual<Real> seed = mixed[row][shape.n_mixed() + (l * l - 1 + m) * shape.n_cubic + q];
      total += (seed * moments[row][invariants.first_row(l) + m * n + a]).change;
    }
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      total += shuffle_down(total, distance);
    if (row % kWarp == 0) atomic_add(gradient + thread.group, double(total));
  }
};

// A group takes one channel. A dual of `pulled` holds the derivative with respect to a moment's
// change, and then with respect to the moment.
template <class Real, int L>
struct AddKnotGradients {
  LearnedShape shape;
  Tile<Real> tile;
  const Polar<Real>* steps;
  Rows<Dual<Real>> pulled;
  double* gradient;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index / kWarp, channel = thread.group;
    const Lane<Dual<Real>> seeds = pulled[row] + channel;
    for (int slot = thread.index % kWarp; slot < tile.sizes[row]; slot += kWarp) {
      const Polar<Real> polar = tile.polar(row, slot), step = steps[tile.at(row, slot)];
      const Vector<Real> u = polar.unit;
      Dual<Real> total = seeds[0];
      if (channel < shape.n_angular) {
        math::harmonics<L>(u.x, u.y, u.z, [&](int h, Real value, Real x, Real y, Real z) {
          total += seeds[shape.n_channels() + h * shape.n_angular] *
                   Dual<Real>{value, step.unit.dot({x, y, z})};
        });
      }
      const Spline<Real> spline = Spline<Real>::at(shape, tile.link(row, slot).kind, polar.r);
      UQPOT_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Dual<Real> knot{spline.weights.value[k], spline.weights.slope[k] * step.r};
        atomic_add(gradient + (spline.first_row + k) * shape.n_channels() + channel,
                   double((total * knot).change));
      }
    }
  }
};

template <class Real>
class Batch : public DeviceBatch {
 public:
  Batch(const Learned& learned, int device)
      : device_(device), blank_(Expansion<Real>::of(learned, uploader_)) {}

  std::size_t workspace_bytes(int n_atoms, int n_pairs) const override {
    Dealer dealer{whole_warps(n_atoms)};
    Passes(blank_, dealer, n_pairs);
    return dealer.dealt;
  }

  void run(const DeviceBatchTask& task) const override {
    const OnDevice on(device_);
    Dealer dealer{whole_warps(task.n_atoms), static_cast<char*>(task.workspace)};
    Passes(blank_, dealer, task.n_pairs).run(task, static_cast<Stream>(task.stream));
  }

 private:
  struct Passes : Expansion<Real> {
    using Task = DeviceBatchTask;
    using Expansion<Real>::invariants;
    const LearnedShape& shape = invariants.shape;
    Tile<Real> tile{};
    Polar<Real>* steps;
    Rows<Real> values, changes;
    Rows<Dual<Real>> dual_moments, dual_pulled, dual_values, dual_mixed;

    Passes(const Expansion<Real>& blank, Dealer& dealer, int n_pairs) : Expansion<Real>(blank) {
      this->deal(dealer);
      tile.polars.items = dealer.take<Polar<Real>>(n_pairs);
      tile.links.items = dealer.take<Link>(n_pairs);
      steps = dealer.take<Polar<Real>>(n_pairs);
      values = dealer.rows<Real>(shape.width()), changes = dealer.rows<Real>(shape.n_moments());
      dual_moments = dealer.rows<Dual<Real>>(shape.n_moments());
      dual_pulled = dealer.rows<Dual<Real>>(shape.n_moments());
      dual_values = dealer.rows<Dual<Real>>(shape.width());
      dual_mixed = dealer.rows<Dual<Real>>(2 * shape.n_mixed());
    }

    template <class T = Real>
    static const T* as(const void* array) {
      return static_cast<const T*>(array);
    }

    void run(const Task& task, Stream stream) {
      tile.count = task.n_atoms, tile.sizes = const_cast<int*>(task.counts);
      tile.firsts = task.firsts;
      this->table = as(task.table), invariants.mix = as(task.mix);
      const Grid numbers{task.n_atoms * shape.width()};
      Real* const rows = static_cast<Real*>(task.rows);
      switch (task.operation) {
        case Task::kValues:
          launch(ReadPairs<Real>{tile, as<Vector<Real>>(task.vectors), task.neighbours, task.kinds},
                 {task.n_pairs}, stream);
          this->set_values(tile, values, stream);
          return launch(WriteRows<Real, Real>{values, rows}, numbers, stream);
        case Task::kPull:
          launch(ReadRows<Real, Real>{values, as(task.given[0])}, numbers, stream);
          return this->scatter(tile, values, {task.sums[0], task.sums[1]}, stream);
        case Task::kPush:
          push(task, stream);
          return launch(WriteChanges<Real>{dual_values, rows}, numbers, stream);
        case Task::kWeightGradients:
          launch(JoinDuals<Real, true>{dual_values, as(task.given[1]), as(task.given[0])}, numbers,
                 stream);
          return add_weight_gradients(task, stream);
      }
    }

    void push(const Task& task, Stream stream) const {
      launch(SetSteps<Real>{tile, as<Vector<Real>>(task.given[0]), as(task.given[1]), steps},
             {tile.count * kTeam}, stream);
      this->template expand<true>(tile, steps, changes, stream);
      launch(JoinDuals<Real, false>{dual_moments, this->moments.items, changes.items},
             {int(whole_warps(tile.count)) * shape.n_moments()}, stream);
      contract<false>(stream);
    }

    void add_weight_gradients(const Task& task, Stream stream) const {
      contract<true>(stream);
      launch(AddMixGradient<Real>{invariants, tile.count, dual_moments, dual_mixed, task.sums[1]},
             {tile.count, shape.mix_size(), 0, kWarp}, stream);
      math::with_degree(shape.degree, [&](auto degree) {
        using Body = AddKnotGradients<Real, decltype(degree)::value>;
        launch(Body{shape, tile, steps, dual_pulled, task.sums[0]},
               {tile.count * kWarp, shape.n_channels()}, stream);
      });
    }

    template <bool Backward>
    void contract(Stream stream) const {
      const Contract<Real, Dual<Real>, Backward> body{invariants, dual_moments, dual_values,
                                                      dual_pulled, dual_mixed};
      launch(body, body.grid(tile.count), stream);
    }
  };

  int device_;
  Uploader uploader_;
  Expansion<Real> blank_;  // with no weights or arrays
};

}  // namespace uqpot::cuda
