// Vector types of UQPOT_VECTOR_BYTES, their elementary functions, and aligned storage.
#pragma once

#include "math/common.hpp"

namespace uqpot::cpu {

typedef float Floats __attribute__((vector_size(UQPOT_VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(UQPOT_VECTOR_BYTES)));
typedef std::uint32_t FloatBits __attribute__((vector_size(UQPOT_VECTOR_BYTES)));
typedef std::uint64_t DoubleBits __attribute__((vector_size(UQPOT_VECTOR_BYTES)));

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(math::Scalar<V>);

namespace {

// Uninitialised scratch that only grows. Growing discards the contents.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() { ::operator delete(data_, kAlignment); }

  T* reserve(std::size_t count) {
    if (count > capacity_ || !data_) {
      if (count > kMaxBytes / sizeof(T)) {
        throw std::invalid_argument(
            "this many functions and neighbours need over 2 GB of working memory on each thread");
      }
      void* larger = ::operator new((count + count / 4) * sizeof(T), kAlignment);
      ::operator delete(data_, kAlignment);
      data_ = static_cast<T*>(larger);
      capacity_ = count + count / 4;
    }
    return data_;
  }

  T* zeroed(std::size_t count) {
    std::memset(static_cast<void*>(reserve(count)), 0, count * sizeof(T));
    return data_;
  }

  T* data() const { return data_; }
  T& operator[](std::size_t index) const { return data_[index]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  static constexpr std::size_t kMaxBytes = 2'000'000'000;
  T* data_ = nullptr;
  std::size_t capacity_ = 0;
};

// Subnormal numbers arise in high angular powers, and cost some processors a hundred cycles each.
class FlushSubnormals {
#if defined(__x86_64__)
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace
}  // namespace uqpot::cpu

namespace uqpot::math {

constexpr double kLog2 = 0.69314718055994530942;

template <class V>
using Bits = std::conditional_t<kSingle<V>, cpu::FloatBits, cpu::DoubleBits>;
template <class V>
constexpr int kMantissaBits = kSingle<V> ? 23 : 52;

// Adding this rounds to a whole number, and leaves that number in the lowest bits.
template <class V>
constexpr Scalar<V> kRounder = Scalar<V>(1.5 * double(std::uint64_t(1) << kMantissaBits<V>));

template <class V>
UQPOT_INLINE V nearest(V x) {
  return (x + kRounder<V>)-kRounder<V>;
}

template <class V>
UQPOT_INLINE V sqrt(V x) {
#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
  // For finite x. Newton's steps from a 14-bit estimate take a fraction of the divider's time.
  using S = Scalar<V>;
  V estimate;
  if constexpr (kSingle<V>) {
    estimate = _mm512_maskz_rsqrt14_ps(0xffff, larger(x, constant<V>(1e-37)));
  } else {
    estimate = _mm512_maskz_rsqrt14_pd(0xff, larger(x, constant<V>(1e-300)));
  }
  V root = x * estimate, half_inverse = estimate * S(0.5);
  if constexpr (!kSingle<V>) {
    const V excess = S(0.5) - root * half_inverse;
    root += root * excess;
    half_inverse += half_inverse * excess;
  }
  return root + (x - root * root) * half_inverse;
#elif defined(UQPOT_X86_INTRINSICS)
  if constexpr (kSingle<V>) {
    return _mm256_sqrt_ps(x);
  } else {
    return _mm256_sqrt_pd(x);
  }
#else
  for (int lane = 0; lane < cpu::kLanes<V>; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
#endif
}

struct PowerOfTwo {
  static constexpr double coefficient(int n) { return n == 0 ? 1 : coefficient(n - 1) * kLog2 / n; }
};

#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
// 2^(n / 16) for n from `first`.
template <class V, int... N>
constexpr V sixteenth_octaves(int first, std::integer_sequence<int, N...>) {
  return V{Scalar<V>(__builtin_exp2((first + N) / 16.0))...};
}

// 2^x. A table held in registers gives 2^(n / 16), which leaves a short series.
template <class V>
UQPOT_INLINE V power_of_two(V x) {
  constexpr auto lanes = std::make_integer_sequence<int, cpu::kLanes<V>>();
  constexpr V low = sixteenth_octaves<V>(0, lanes), high = sixteenth_octaves<V>(8, lanes);
  const V shifted = x + kRounder<V> / 16, rounded = shifted - kRounder<V> / 16;
  const V series = horner<PowerOfTwo, 0, kSingle<V> ? 3 : 6>(x - rounded);
  if constexpr (kSingle<V>) {
    const V entry = __builtin_shuffle(low, Bits<V>(shifted));
    return _mm512_maskz_scalef_ps(0xffff, series * entry, rounded);
  } else {
    const V entry = __builtin_shuffle(low, high, Bits<V>(shifted));
    return _mm512_maskz_scalef_pd(0xff, series * entry, rounded);
  }
}
#else
template <class V>
UQPOT_INLINE V power_of_two(V x) {
  const V rounded = x + kRounder<V>;
  const V fraction = horner<PowerOfTwo, 0, kSingle<V> ? 6 : 12>(x - (rounded - kRounder<V>));
  return V(Bits<V>(fraction) + (Bits<V>(rounded) << kMantissaBits<V>));
}
#endif

// The caller keeps x from overflowing. Very negative x gives a tiny positive number.
template <class V>
UQPOT_INLINE V exp(V x) {
  return power_of_two(larger(constant<V>(kSingle<V> ? -125 : -1021), x * Scalar<V>(1 / kLog2)));
}

struct TwiceAtanh {
  static constexpr double coefficient(int n) { return 2.0 / (2 * n + 1); }
};

// For normal x > 0. With x = 2^e m and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
template <class V>
UQPOT_INLINE V log(V x) {
  using S = Scalar<V>;
  const Bits<V> bias = Bits<V>(constant<V>(1)) >> kMantissaBits<V>;
  const Bits<V> e = (Bits<V>(x * S(1.4142135623730951)) >> kMantissaBits<V>)-bias;
  const V m = V(Bits<V>(x) - (e << kMantissaBits<V>));
  const V exponent = V(Bits<V>(constant<V>(kRounder<V>)) + e) - kRounder<V>;
  const V ratio = (m - S(1)) / (m + S(1));
  return exponent * S(kLog2) + ratio * horner<TwiceAtanh, 0, kSingle<V> ? 4 : 10>(ratio * ratio);
}

}  // namespace uqpot::math
