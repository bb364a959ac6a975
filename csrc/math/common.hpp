// Vocabulary of the formulas in this folder. They are templates on T, a scalar or a vector of
// scalars. A back end defines exp, log, sqrt and nearest for its T before it includes them.
#pragma once

#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define UQPOT_MEMBER __host__ __device__ __forceinline__
#define UQPOT_UNROLL _Pragma("unroll")
#else
#define UQPOT_MEMBER inline __attribute__((always_inline))
#define UQPOT_UNROLL _Pragma("GCC unroll 16")
#endif
#define UQPOT_LAMBDA __attribute__((always_inline))
// Internal linkage keeps code built for one instruction set out of the others at link time.
#define UQPOT_INLINE static UQPOT_MEMBER

namespace uqpot::math {

constexpr double kPi = 3.14159265358979323846;

template <class T, class = void>
struct ScalarOf {
  using type = T;
};
template <class T>
struct ScalarOf<T, std::void_t<decltype(std::declval<T>()[0])>> {
  using type = std::decay_t<decltype(std::declval<T>()[0])>;
};
template <class T>
using Scalar = typename ScalarOf<T>::type;

template <class T>
constexpr bool kSingle = sizeof(Scalar<T>) == 4;

// A function's value and its first derivative.
template <class T>
struct Sloped {
  T value, slope;
};

template <class T>
UQPOT_INLINE T constant(double value) {
  return Scalar<T>(value) - T{};
}

template <class T>
UQPOT_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
UQPOT_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
UQPOT_INLINE Sloped<T> product(Sloped<T> a, Sloped<T> b) {
  return {a.value * b.value, a.slope * b.value + a.value * b.slope};
}

// Sum of Series::coefficient(n) x^(n - First) for n from First to Last, by Horner's rule.
template <class Series, int First, int Last, class T>
UQPOT_INLINE T horner(T x) {
  constexpr double coefficient = Series::coefficient(First);
  if constexpr (First == Last) {
    return constant<T>(coefficient);
  } else {
    return horner<Series, First + 1, Last>(x) * x + Scalar<T>(coefficient);
  }
}

}  // namespace uqpot::math
