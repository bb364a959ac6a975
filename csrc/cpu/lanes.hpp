// Operations that move numbers between lanes.
#pragma once

#include "cpu/simd.hpp"

namespace uqpot::cpu {
namespace {

template <class V>
UQPOT_INLINE V load(const math::Scalar<V>* unaligned) {
  V vector;
  std::memcpy(&vector, unaligned, sizeof vector);
  return vector;
}

// These two touch memory for only so many lanes, and the others load as zeros.
template <class V>
UQPOT_INLINE V load_first(const math::Scalar<V>* unaligned, int count) {
  if (count >= kLanes<V>) return load<V>(unaligned);
#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
  return V(_mm512_maskz_loadu_ps((1 << count * sizeof *unaligned / 4) - 1, unaligned));
#else
  V vector{};
  for (int lane = 0; lane < count; ++lane) vector[lane] = unaligned[lane];
  return vector;
#endif
}

template <class V>
UQPOT_INLINE void store_first(math::Scalar<V>* unaligned, V vector, int count) {
  if (count >= kLanes<V>) return void(std::memcpy(unaligned, &vector, sizeof vector));
#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
  _mm512_mask_storeu_ps(unaligned, (1 << count * sizeof *unaligned / 4) - 1, __m512(vector));
#else
  for (int lane = 0; lane < count; ++lane) unaligned[lane] = vector[lane];
#endif
}

// Stops the compiler from loading a value again for each use.
template <class V>
UQPOT_INLINE void keep_in_register([[maybe_unused]] V& vector) {
#if defined(UQPOT_X86_INTRINSICS)
  asm("" : "+v"(vector));
#endif
}

// Bit n is set where a < b in lane n.
template <class V>
UQPOT_INLINE unsigned lanes_less(V a, V b) {
#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
  if constexpr (math::kSingle<V>) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
  }
#elif defined(UQPOT_X86_INTRINSICS)
  if constexpr (math::kSingle<V>) {
    return _mm256_movemask_ps(__m256(a < b));
  } else {
    return _mm256_movemask_pd(__m256d(a < b));
  }
#else
  unsigned mask = 0;
  for (int lane = 0; lane < kLanes<V>; ++lane) mask |= unsigned(a[lane] < b[lane]) << lane;
  return mask;
#endif
}

// For each mask of `Lanes` lanes, the 32-bit words of its set lanes, in order.
template <int Lanes>
struct KeptWords {
  std::uint8_t of_mask[1 << Lanes][8] = {};

  constexpr KeptWords() {
    for (int mask = 0; mask < 1 << Lanes; ++mask) {
      for (int word = 0, count = 0; word < 8; ++word) {
        if (mask >> (word * Lanes / 8) & 1) of_mask[mask][count++] = std::uint8_t(word);
      }
    }
  }
};

// Stores the lanes of `mask` side by side. It may write a whole vector.
template <class V>
UQPOT_INLINE void store_kept(math::Scalar<V>* out, V vector, unsigned mask) {
#if defined(UQPOT_X86_INTRINSICS) && UQPOT_VECTOR_BYTES == 64
  // Compressing straight to memory is microcoded on Zen 4, and merging avoids a false dependency.
  if constexpr (math::kSingle<V>) {
    _mm512_storeu_ps(out, _mm512_mask_compress_ps(vector, mask, vector));
  } else {
    _mm512_storeu_pd(out, _mm512_mask_compress_pd(vector, mask, vector));
  }
#elif defined(UQPOT_X86_INTRINSICS)
  static constexpr KeptWords<kLanes<V> > kept;
  const __m256i words = _mm256_cvtepu8_epi32(_mm_loadu_si64(kept.of_mask[mask]));
  _mm256_storeu_ps(reinterpret_cast<float*>(out), _mm256_permutevar8x32_ps(__m256(vector), words));
#else
  for (int lane = 0; lane < kLanes<V>; ++lane) {
    *out = vector[lane];
    out += mask >> lane & 1;
  }
#endif
}

template <class V>
UQPOT_INLINE math::Scalar<V> sum_of_lanes(V vector) {
  math::Bits<V> lanes{};
  for (int lane = 0; lane < kLanes<V>; ++lane) lanes[lane] = lane;
#pragma GCC unroll 4
  for (int half = kLanes<V> / 2; half > 0; half /= 2) {
    vector += __builtin_shuffle(vector, lanes ^ half);
  }
  return vector[0];
}

// Rearranges R vectors, for R a power of two, so that memory holds [lane][row].
template <int R, class V>
UQPOT_INLINE void interleave(V* rows) {
  constexpr int W = kLanes<V>;
  math::Bits<V> low{};
  for (int lane = 0; lane < W; ++lane) low[lane] = lane / 2 + lane % 2 * W;
#pragma GCC unroll 4
  for (int round = 1; round < R; round *= 2) {
    V zipped[R];
    for (int k = 0; k < R / 2; ++k) {
      zipped[2 * k] = __builtin_shuffle(rows[k], rows[k + R / 2], low);
      zipped[2 * k + 1] = __builtin_shuffle(rows[k], rows[k + R / 2], low + W / 2);
    }
    for (int k = 0; k < R; ++k) rows[k] = zipped[k];
  }
}

// One lane of a vector that lies in memory, from where a broadcast costs no shuffle.
template <class V>
UQPOT_INLINE math::Scalar<V> in_lane(const V& vector, int lane) {
  return reinterpret_cast<const volatile math::Scalar<V>*>(&vector)[lane];
}

// Swaps the off-diagonal blocks of side D in a square of vectors, and then those of twice the side.
template <int D, class V>
UQPOT_INLINE void swap_blocks(V* rows) {
  constexpr int W = kLanes<V>;
  math::Bits<V> low{};
  for (int lane = 0; lane < W; ++lane) low[lane] = lane & D ? W + lane - D : lane;
  UQPOT_UNROLL
  for (int k = 0; k < W; ++k) {
    if (k & D) continue;
    const V a = rows[k], b = rows[k + D];
    rows[k] = __builtin_shuffle(a, b, low);
    rows[k + D] = __builtin_shuffle(a, b, low + D);
  }
  if constexpr (2 * D < W) swap_blocks<2 * D>(rows);
}

// Of a square of vectors. Every step is a shuffle that x86 does in one instruction.
template <class V>
UQPOT_INLINE void transpose(const V* in, V* out) {
  constexpr int W = kLanes<V>;
  V rows[W];
  if constexpr (math::kSingle<V>) {
    math::Bits<V> low{};
    for (int lane = 0; lane < W; ++lane) low[lane] = lane / 4 * 4 + lane % 4 / 2 + lane % 2 * W;
    UQPOT_UNROLL
    for (int k = 0; k < W; k += 2) {
      rows[k] = __builtin_shuffle(in[k], in[k + 1], low);
      rows[k + 1] = __builtin_shuffle(in[k], in[k + 1], low + 2);
    }
    swap_blocks<2>(rows);
    UQPOT_UNROLL
    for (int k = 0; k < W; ++k) out[k / 4 * 4 + k % 2 * 2 + k % 4 / 2] = rows[k];
  } else {
    UQPOT_UNROLL
    for (int k = 0; k < W; ++k) rows[k] = in[k];
    swap_blocks<1>(rows);
    UQPOT_UNROLL
    for (int k = 0; k < W; ++k) out[k] = rows[k];
  }
}

template <class Real, int R>
struct Short {
  typedef Real type __attribute__((vector_size(R * sizeof(Real))));
};

// Transposes a table whose columns are column(k), for k from `first` to `end`. It calls
// visit(lane, k, doubles) with a short vector of each lane's entries from column k on.
template <class V, int R = 8, class Column, class Visit>
UQPOT_INLINE void for_each_row(int n_lanes, int first, int end, Column column, Visit visit) {
  using Real = math::Scalar<V>;
  for (; first + R <= end; first += R) {
    V rows[R];
    for (int k = 0; k < R; ++k) rows[k] = column(first + k);
    interleave<R>(rows);
    for (int lane = 0; lane < n_lanes; ++lane) {
      constexpr int S = std::min(R, kLanes<Doubles>);
      for (int k = 0; k < R; k += S) {
        typename Short<Real, S>::type part;
        std::memcpy(&part, reinterpret_cast<const Real*>(rows) + lane * R + k, sizeof part);
        visit(lane, first + k, __builtin_convertvector(part, typename Short<double, S>::type));
      }
    }
  }
  if constexpr (R > 1) for_each_row<V, R / 2>(n_lanes, first, end, column, visit);
}

}  // namespace
}  // namespace uqpot::cpu
