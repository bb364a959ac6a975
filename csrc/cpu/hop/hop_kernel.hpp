// The three passes of a second hop. A pair's channels lie across a vector, so a neighbour's row is
// read as it is stored. The networks then take a block of atoms, one in each lane.
#pragma once

// Eight channels may be wider than a register, and only inline functions pass them.
#pragma GCC diagnostic ignored "-Wpsabi"

#include "cpu/lanes.hpp"
#include "math/hop/networks.hpp"
#include "math/hop/pairs.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
class HopKernel : HopWork {
 public:
  using Real = math::Scalar<V>;

  static void run(HopPass pass, const HopTask<Real>& task) {
    const FlushSubnormals flush;
    HopKernel kernel(task);
    const int n_centres = int(task.list.centres.size());
    for (kernel.first_ = 0; kernel.first_ < n_centres; kernel.first_ += W) {
      kernel.count_ = std::min(W, n_centres - kernel.first_);
      pass == HopPass::kSend      ? kernel.send()
      : pass == HopPass::kReceive ? kernel.receive()
                                  : kernel.pull();
    }
  }

 private:
  static constexpr int W = kLanes<V>;
  using Channels = typename Short<Real, kHopChannels>::type;
  using Pairs = math::HopPairs<Channels, Real>;
  using Row = typename Pairs::Row;
  using Pair = HopPair<Real>;

  explicit HopKernel(const HopTask<Real>& task)
      : task_(task), pairs_{task.weights, task.rows, task.axis} {}

  void send() {
    sum_pairs(kMoment, [&](const Pair& u, Row& sum) UQPOT_LAMBDA { pairs_.add_moments(u, sum); });
    networks().send();
    write(kMoment, task_.rows.moments), write(kMessage, task_.rows.messages);
  }

  void receive() {
    read(task_.rows.moments, kMoment);
    sum_pairs(kMoment + kHopRow,
              [&](const Pair& u, Row& sum) UQPOT_LAMBDA { pairs_.add_received(u, sum); });
    V weights = math::constant<V>(1);
    for (int lane = 0; task_.energy_weights && lane < count_; ++lane) {
      weights[lane] = task_.energy_weights[site(lane)];
    }
    const V energies = networks().receive(weights);
    for (int lane = 0; lane < count_; ++lane) task_.energies[site(lane)] = energies[lane];
    write(kSeed, task_.rows.moment_seeds), write(kSeed + kHopRow, task_.rows.received_seeds);
    record(kInput, kTape);
  }

  void pull() {
    read(task_.rows.moments, kMoment);
    if (task_.axis < 0) {
      read(task_.rows.moment_seeds, kSeed);
    } else {
      std::fill_n(work_ + kSeed, kHopRow, V{});
    }
    sum_pairs(kMessage,
              [&](const Pair& u, Row& sum) UQPOT_LAMBDA { pairs_.add_message_seeds(u, sum); });
    networks().pull();
    record(kGateInput, kInput);
    to_rows(kSeed);
    for (int lane = 0; lane < count_; ++lane) {
      task_.table_gradient ? set_gradients<true>(lane) : set_gradients<false>(lane);
    }
  }

  template <bool Training>
  void set_gradients(int lane) const {
    const Pairs pairs = pairs_;
    const Row seeds = Row::of(rows_, lane), message = Row::of(task_.rows.messages, site(lane));
    const std::size_t* const range = &task_.list.firsts[first_ + lane];
    for (std::size_t k = range[0]; k < range[1]; ++k) {
      const Pair u = task_.list.pairs[k];
      const Row pull = pairs.pull(u, seeds, message, Training ? task_.table_gradient : nullptr);
      if (Training) continue;
      const Channels sums = totals(pull);
      const Real inverse = 1 / u.r, x = sums[1] * inverse, y = sums[2] * inverse;
      const Real z = sums[3] * inverse, along = sums[0] - (x * u.x + y * u.y + z * u.z);
      Real* const gradient = task_.gradients + 3 * k;
      gradient[0] = x + along * u.x, gradient[1] = y + along * u.y, gradient[2] = z + along * u.z;
    }
  }

  // The sums over the channels of a row's four parts, in the first four lanes.
  UQPOT_INLINE Channels totals(const Row& row) {
    using Index = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
    using Order = typename Short<Index, kHopChannels>::type;
    const auto fold = [](const Channels& a, const Channels& b) UQPOT_LAMBDA {
      constexpr Order even{0, 2, 8, 10, 4, 6, 12, 14};
      return __builtin_shuffle(a, b, even) + __builtin_shuffle(a, b, even + 1);
    };
    const Channels halves = fold(fold(row.number, row.x), fold(row.y, row.z));
    return halves + __builtin_shuffle(halves, Order{4, 5, 6, 7, 0, 1, 2, 3});
  }

  auto networks() {
    const auto bias = [this](const Real* rows, int n_units, int unit) UQPOT_LAMBDA {
      V found{};
      const int* const elements = &task_.list.elements[first_];
      for (int lane = 0; lane < W; ++lane) {
        found[lane] = rows[elements[std::min(lane, count_ - 1)] * n_units + unit];
      }
      return found;
    };
    return math::HopNetworks<V, V*, decltype(bias)>{{}, task_.weights, work_, bias};
  }

  std::size_t site(int lane) const { return task_.list.centres[first_ + lane]; }

  template <class Add>
  UQPOT_MEMBER void sum_pairs(int place, Add add) {
    for (int lane = 0; lane < count_; ++lane) {
      Row sum{};
      const std::size_t* const range = &task_.list.firsts[first_ + lane];
      for (std::size_t k = range[0]; k < range[1]; ++k) add(task_.list.pairs[k], sum);
      std::memcpy(rows_ + lane * kHopRow, &sum, sizeof sum);
    }
    from_rows(place);
  }

  void read(const Real* all, int place) {
    for (int lane = 0; lane < count_; ++lane) {
      std::copy_n(all + site(lane) * kHopRow, kHopRow, rows_ + lane * kHopRow);
    }
    from_rows(place);
  }

  void write(int place, Real* all) {
    to_rows(place);
    for (int lane = 0; lane < count_; ++lane) {
      std::copy_n(rows_ + lane * kHopRow, kHopRow, all + site(lane) * kHopRow);
    }
  }

  void from_rows(int place) {
    for (int k = 0; k < kHopRow; k += W) {
      V tile[W];
      for (int lane = 0; lane < W; ++lane) tile[lane] = load<V>(rows_ + lane * kHopRow + k);
      transpose(tile, work_ + place + k);
    }
  }

  void to_rows(int place) {
    for (int k = 0; k < kHopRow; k += W) {
      V tile[W];
      transpose(work_ + place + k, tile);
      for (int lane = 0; lane < W; ++lane) store_first(rows_ + lane * kHopRow + k, tile[lane], W);
    }
  }

  void record(int begin, int end) const {
    for (int k = begin; task_.tape && k < end; ++k) {
      store_first(task_.tape + k * task_.list.centres.size() + first_, work_[k], count_);
    }
  }

  const HopTask<Real>& task_;
  const Pairs pairs_;
  int first_ = 0, count_ = 0;  // of the block, in the list
  V work_[kSize];
  alignas(V) Real rows_[W * kHopRow] = {};  // one for each lane
};

}  // namespace
}  // namespace uqpot::cpu
