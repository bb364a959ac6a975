// A convolution on the mesh. Each transform takes lines along the last axis and makes that axis the
// first: (x, y, z) becomes (kz, x, y), and then (ky, kz, x). Ranks share out x until the last.
#pragma once

#include "cpu/long_range/influence.hpp"
#include "cpu/long_range/stencils.hpp"

namespace uqpot::cpu {
namespace {

// Two arrays that both precisions use in turn.
struct MeshMemory {
  Scratch<char> arrays[2], message;
  std::size_t size = 0;
};

template <class V, int P>
class Convolution {
 public:
  void run(const MeshTask& task, MeshMemory& memory) {
    start(task, memory);
    const int n_planes = planes_.end - planes_.begin;
    in_parallel(task.threads, [&](int thread, Work&) {
      stencils_.spread(task.points, task.n_points, share(n_planes, thread, task.threads));
    });
    const Parts<Real*> by_z = halves(other_, std::size_t(kept_) * n_planes * sizes_[1]);
    const Parts<Real*> by_y = halves(values_, std::size_t(kept_) * n_planes * sizes_[1]);
    along_z<true>(by_z);
    along_y<true>(by_z, by_y);
    if (task.ranks) {
      const Parts<Real*> whole = halves(other_, std::size_t(lines_.end - lines_.begin) * sizes_[0]);
      trade(true, by_y, whole, memory.message);
      along_x(whole);
      trade(false, by_y, whole, memory.message);
    } else {
      along_x(by_y);
    }
    along_y<false>(by_z, by_y);
    along_z<false>(by_z);
    for_each_tile(task.n_points, W, [&](int first, int count, Work&) {
      for (int k = first; k < first + count; ++k)
        task.samples[k] = stencils_.sample(task.points[k], n_planes);
    });
  }

 private:
  using Real = math::Scalar<V>;
  static constexpr int W = kLanes<V>;

  // A thread's lines, one in each lane.
  struct Work {
    Scratch<V> memory;
    Parts<V*> data, spare;
  };

  static Range share(int size, int part, int n_parts) {
    return {share_start(size, part, n_parts), share_start(size, part + 1, n_parts)};
  }
  static Parts<Real*> halves(Real* array, std::size_t size) { return {array, array + size}; }

  void start(const MeshTask& task, MeshMemory& memory) {
    task_ = &task, sizes_ = task.mesh.sizes, kept_ = sizes_[2] / 2 + 1;
    const int rank = task.ranks ? task.ranks->own() : 0;
    n_ranks_ = task.ranks ? task.ranks->count() : 1;
    planes_ = share(sizes_[0], rank, n_ranks_), lines_ = share(sizes_[1] * kept_, rank, n_ranks_);
    const std::size_t size =
        sizeof(Real) * (W + std::max(std::size_t(planes_.end - planes_.begin) * sizes_[1] *
                                         (sizes_[2] + stencils_.kRow),
                                     2 * std::size_t(lines_.end - lines_.begin) * sizes_[0]));
    values_ = reinterpret_cast<Real*>(memory.arrays[0].reserve(size));
    other_ = reinterpret_cast<Real*>(memory.arrays[1].reserve(size));
    memory.size = std::max(memory.size, size);
    if (task.ranks) memory.message.reserve(size);
    stencils_.place(sizes_, planes_, values_);
    for (int axis = 0; axis < 3; ++axis) fouriers_[axis].resize(sizes_[axis]);
    const int room = std::max({sizes_[0], sizes_[1], sizes_[2], W});
    while (int(work_.size()) < task.threads) work_.emplace_back();
    for (Work& work : work_) {
      V* const first = work.memory.zeroed(4 * room);
      work.data = {first, first + room}, work.spare = {first + 2 * room, first + 3 * room};
    }
  }

  template <class Visit>
  void in_parallel(int n_threads, Visit visit) {
    const auto run = [&](int thread) {
      const FlushSubnormals flush;
      visit(thread, work_[thread]);
    };
    if (n_threads == 1) return run(0);
#pragma omp parallel for num_threads(n_threads)
    for (int thread = 0; thread < n_threads; ++thread) run(thread);
  }

  template <class Visit>
  void for_tiles_of(int thread, int size, int width, Visit visit) const {
    const Range own = share((size + width - 1) / width, thread, task_->threads);
    for (int tile = own.begin; tile < own.end; ++tile) {
      visit(tile * width, std::min(width, size - tile * width));
    }
  }

  template <class Visit>
  void for_each_tile(int size, int width, Visit visit) {
    in_parallel(task_->threads, [&](int thread, Work& work) {
      for_tiles_of(thread, size, width, [&](int first, int count) { visit(first, count, work); });
    });
  }

  // Two sets of real lines make one complex set, whose spectrum is then told apart by symmetry.
  template <bool Forward>
  void along_z(Parts<Real*> spectrum) {
    const int n = sizes_[2], n_lines = (planes_.end - planes_.begin) * sizes_[1];
    const std::size_t stride = stencils_.stride();
    for_each_tile(n_lines, 2 * W, [&](int first, int count, Work& work) {
      const int second = std::min(count, W);
      const Lines<V> one{values_ + first * stride, stride, count, n};
      const Lines<V> two{one.first + second * stride, stride, count - second, n};
      auto& [re, im] = work.data;
      if (Forward) one.read(re), two.read(im), fouriers_[2].transform(work.data, work.spare);
      for (int k = 0; k < kept_; ++k) {
        const int mirror = k > 0 ? n - k : 0;
        Real* const real = spectrum.re + std::size_t(k) * n_lines + first;
        Real* const imaginary = spectrum.im + std::size_t(k) * n_lines + first;
        if (Forward) {
          store_first(real, (re[k] + re[mirror]) * Real(0.5), count);
          store_first(imaginary, (im[k] - im[mirror]) * Real(0.5), count);
          store_first(real + second, (im[k] + im[mirror]) * Real(0.5), two.count);
          store_first(imaginary + second, (re[mirror] - re[k]) * Real(0.5), two.count);
        } else {
          const Parts<V> a{load_first<V>(real, count), load_first<V>(imaginary, count)};
          const Parts<V> b{load_first<V>(real + second, two.count),
                           load_first<V>(imaginary + second, two.count)};
          re[mirror] = a.re + b.im, im[mirror] = b.re - a.im;
          re[k] = a.re - b.im, im[k] = a.im + b.re;
        }
      }
      if (Forward) return;
      fouriers_[2].invert(work.data, work.spare), one.write(re), two.write(im);
      stencils_.repeat_starts(one.first, count);
    });
  }

  template <bool Forward>
  void along_y(Parts<Real*> lines, Parts<Real*> spectrum) {
    const int n = sizes_[1], n_lines = kept_ * (planes_.end - planes_.begin);
    for_each_tile(n_lines, W, [&](int first, int count, Work& work) {
      const Parts<Lines<V>> own = tile(lines, first, count, n);
      auto& [re, im] = work.data;
      if (Forward) own.re.read(re), own.im.read(im), fouriers_[1].transform(work.data, work.spare);
      for (int k = 0; k < n; ++k) {
        const std::size_t at = std::size_t(k) * n_lines + first;
        if (Forward) {
          store_first(spectrum.re + at, re[k], count), store_first(spectrum.im + at, im[k], count);
        } else {
          re[k] = load_first<V>(spectrum.re + at, count),
          im[k] = load_first<V>(spectrum.im + at, count);
        }
      }
      if (!Forward) fouriers_[1].invert(work.data, work.spare), own.re.write(re), own.im.write(im);
    });
  }

  void along_x(Parts<Real*> lines) {
    std::vector<Mat3> virials(task_->threads);
    in_parallel(task_->threads, [&](int thread, Work& work) {
      Influence<V> influence(*task_);
      for_tiles_of(thread, lines_.end - lines_.begin, W, [&](int first, int count) {
        const Parts<Lines<V>> own = tile(lines, first, count, sizes_[0]);
        own.re.read(work.data.re), own.im.read(work.data.im);
        fouriers_[0].transform(work.data, work.spare);
        influence.apply(lines_.begin + first, count, work.data);
        fouriers_[0].invert(work.data, work.spare);
        own.re.write(work.data.re), own.im.write(work.data.im);
      });
      virials[thread] = influence.virial;
    });
    for (const Mat3& virial : virials) {
      for (int a = 0; task_->virial && a < 9; ++a) task_->virial[a] += virial[a / 3][a % 3];
    }
  }

  static Parts<Lines<V>> tile(Parts<Real*> lines, std::size_t first, int count, int size) {
    return {{lines.re + first * size, std::size_t(size), count, size},
            {lines.im + first * size, std::size_t(size), count, size}};
  }

  // Between the rank's pieces of all lines along x, and the whole of its own lines.
  void trade(bool to_whole, Parts<Real*> pieces, Parts<Real*> whole, Scratch<char>& message) const {
    // Calls visit(rank, numbers, count) on what passes to or from each rank, in order.
    const auto for_each_run = [&](bool of_pieces, auto visit) {
      for (int rank = 0; rank < n_ranks_; ++rank) {
        const Range planes = of_pieces ? planes_ : share(sizes_[0], rank, n_ranks_);
        const Range lines = of_pieces ? share(sizes_[1] * kept_, rank, n_ranks_) : lines_;
        const std::size_t length = planes.end - planes.begin, n_lines = lines.end - lines.begin;
        if (of_pieces) {
          for (Real* part : {pieces.re, pieces.im})
            visit(rank, part + lines.begin * length, n_lines * length);
          continue;
        }
        for (Real* part : {whole.re, whole.im}) {
          for (std::size_t k = 0; k < n_lines; ++k)
            visit(rank, part + k * sizes_[0] + planes.begin, length);
        }
      }
    };
    std::vector<int> counts(n_ranks_);
    Real* end = reinterpret_cast<Real*>(message.data());
    for_each_run(to_whole, [&](int rank, const Real* run, std::size_t count) {
      end = std::copy_n(run, count, end), counts[rank] += int(count);
    });
    task_->ranks->trade(message.data(), sizeof(Real), counts.data(), [&](const char* bytes, int) {
      const Real* next = reinterpret_cast<const Real*>(bytes);
      for_each_run(!to_whole, [&](int, Real* run, std::size_t count) {
        std::copy_n(next, count, run), next += count;
      });
    });
  }

  const MeshTask* task_ = nullptr;
  std::array<int, 3> sizes_{};
  int kept_ = 0, n_ranks_ = 1;  // Half the harmonics of z are kept, as the mesh is real.
  Range planes_{}, lines_{};    // this rank's
  Real *values_ = nullptr, *other_ = nullptr;
  Stencils<Real, P> stencils_;
  Fourier<V> fouriers_[3];
  std::deque<Work> work_;
};

class VectorMeshKernel final : public MeshKernel {
 public:
  void run(const MeshTask& task) override {
    task.mesh.fine ? fine_.run(task, memory_) : fast_.run(task, memory_);
  }

  double bytes() const override { return double(memory_.size) * (memory_.message.data() ? 3 : 2); }

 private:
  MeshMemory memory_;
  Convolution<Floats, Mesh::kFastOrder> fast_;
  Convolution<Doubles, Mesh::kFineOrder> fine_;
};

}  // namespace
}  // namespace uqpot::cpu
