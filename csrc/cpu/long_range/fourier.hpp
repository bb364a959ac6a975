// Fourier transforms of as many lines at once as a vector has lanes.
#pragma once

#include "cpu/lanes.hpp"

namespace uqpot::cpu {
namespace {

// Complex numbers, or arrays of them. Swapping the parts before and after a transform inverts it.
template <class T>
struct Parts {
  T re, im;

  UQPOT_MEMBER Parts swapped() const { return {im, re}; }
  UQPOT_MEMBER Parts operator+(const Parts& other) const { return {re + other.re, im + other.im}; }
  UQPOT_MEMBER Parts operator-(const Parts& other) const { return {re - other.re, im - other.im}; }
};

// Up to a vector's count of lines that lie one after another. Memory is readable a vector past
// them.
template <class V>
struct Lines {
  static constexpr int W = kLanes<V>;
  math::Scalar<V>* first;
  std::size_t stride;
  int count, size;

  // Puts each line into a lane. `out` has room for at least W vectors.
  void read(V* out) const {
    for_each_square([&](int start) {
      V rows[W];
      for (int lane = 0; lane < W; ++lane) {
        rows[lane] = lane < count ? load<V>(first + lane * stride + start) : V{};
      }
      transpose(rows, out + start);
    });
  }

  void write(const V* in) const {
    for_each_square([&](int start) {
      V rows[W];
      transpose(in + start, rows);
      for (int lane = 0; lane < std::min(count, W); ++lane) {
        store_first(first + lane * stride + start, rows[lane], size);
      }
    });
  }

 private:
  template <class Visit>
  UQPOT_MEMBER void for_each_square(Visit visit) const {
    for (int start = 0; start < size; start += W) visit(std::max(std::min(start, size - W), 0));
  }
};

// Stockham's algorithm, for sizes with no prime factor above 5.
template <class V>
class Fourier {
 public:
  using Real = math::Scalar<V>;

  void resize(int size) {
    if (size == size_) return;
    size_ = size;
    turns_.resize(size);
    for (int k = 0; k < size; ++k) {
      turns_[k] = {Real(std::cos(2 * math::kPi * k / size)),
                   Real(-std::sin(2 * math::kPi * k / size))};
    }
  }

  // `data` then points at the result, and `spare` at the other pair of arrays.
  void transform(Parts<V*>& data, Parts<V*>& spare) const {
    for (int done = 1; done < size_; std::swap(data, spare)) {
      const int rest = size_ / done;
      done *= rest % 4 == 0   ? pass<4>(done, data, spare)
              : rest % 2 == 0 ? pass<2>(done, data, spare)
              : rest % 3 == 0 ? pass<3>(done, data, spare)
                              : pass<5>(done, data, spare);
    }
  }

  void invert(Parts<V*>& data, Parts<V*>& spare) const {
    data = data.swapped();
    transform(data, spare);
    data = data.swapped();
  }

 private:
  using Complex = Parts<V>;

  // a - i b and a + i b
  UQPOT_INLINE void cross(Complex a, Complex b, Complex& minus, Complex& plus) {
    minus = {a.re + b.im, a.im - b.re}, plus = {a.re - b.im, a.im + b.re};
  }

  template <int R>
  UQPOT_INLINE void butterfly(const Complex* x, Complex* y) {
    if constexpr (R == 2) {
      y[0] = x[0] + x[1], y[1] = x[0] - x[1];
    } else if constexpr (R == 4) {
      const Complex even = x[0] + x[2], odd = x[1] + x[3];
      y[0] = even + odd, y[2] = even - odd;
      cross(x[0] - x[2], x[1] - x[3], y[1], y[3]);
    } else {
      y[0] = x[0];
      UQPOT_UNROLL
      for (int k = 1; 2 * k < R; ++k) {
        y[0] = y[0] + (x[k] + x[R - k]);
        Complex even = x[0], odd{};
        UQPOT_UNROLL
        for (int j = 1; 2 * j < R; ++j) {
          const Real c = Real(std::cos(2 * math::kPi * j * k / R));
          const Real s = Real(std::sin(2 * math::kPi * j * k / R));
          const Complex sum = x[j] + x[R - j], gap = x[j] - x[R - j];
          even = even + Complex{sum.re * c, sum.im * c},
          odd = odd + Complex{gap.re * s, gap.im * s};
        }
        cross(even, odd, y[k], y[R - k]);
      }
    }
  }

  template <int R>
  int pass(int done, Parts<V*> in, Parts<V*> out) const {
    const int step = size_ / R;
    for (int first = 0; first < step; first += done) {
      Parts<Real> turns[R];
      for (int k = 1; k < R; ++k) turns[k] = turns_[first * k];
      for (int q = 0; q < done; ++q) {
        Complex x[R], y[R];
        UQPOT_UNROLL
        for (int k = 0; k < R; ++k)
          x[k] = {in.re[first + q + k * step], in.im[first + q + k * step]};
        butterfly<R>(x, y);
        const int to = R * first + q;
        out.re[to] = y[0].re, out.im[to] = y[0].im;
        UQPOT_UNROLL
        for (int k = 1; k < R; ++k) {
          out.re[to + k * done] = y[k].re * turns[k].re - y[k].im * turns[k].im;
          out.im[to + k * done] = y[k].re * turns[k].im + y[k].im * turns[k].re;
        }
      }
    }
    return R;
  }

  int size_ = 0;
  std::vector<Parts<Real>> turns_;
};

}  // namespace
}  // namespace uqpot::cpu
