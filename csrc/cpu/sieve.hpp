// Sifts a centre's candidates a vector at a time, and keeps the pair vectors that it finds.
#pragma once

#include "cpu/lanes.hpp"

#if defined(UQPOT_X86_INTRINSICS)
namespace uqpot::cpu {
namespace {

class Sieve {
 public:
  static constexpr int W = kLanes<Floats>;

  // Appends the sites within `reach`, and any at a NaN distance, to `sites_out`, and their vectors
  // to `x` and the two arrays `pitch` after it. Returns how many. It may write W more.
  int sift(const Sites& sites, int centre, double reach, int* sites_out, float* x,
           std::size_t pitch) {
    const int count = sites.counts[centre], padded = (count + W - 1) / W * W;
    const int* const candidates = sites.candidates[centre];
    const double* const positions = sites.positions;
    // A load takes a fourth number, which the last site does not have.
    const double* const end = positions + 3 * std::size_t(sites.n_sites - 1);
    const double spare[] = {end[0], end[1], end[2], 0};
    const auto position = [&](std::size_t site) UQPOT_LAMBDA {
      const double* const at = positions + 3 * site;
      return _mm256_loadu_pd(at == end ? spare : at);
    };
    const __m256d origin = position(centre);
    const unsigned mask = sites.index_mask;
    Floats* const rows = rows_.reserve(4 * padded / W);
    const auto put = [=](int first, int k, std::size_t site) UQPOT_LAMBDA {
      const __m256d vector = position(site) - origin;
      reinterpret_cast<__m128*>(rows)[first + k % 4 * (W / 4) + k / 4] = _mm256_cvtpd_ps(vector);
    };
    int last[W];
    const int whole = count / W * W;
    for (int k = 0; k < W; ++k) last[k] = whole + k < count ? candidates[whole + k] : centre;
    for (int first = 0; first < padded; first += W) {
      const int* const own = first < whole ? candidates + first : last;
      UQPOT_UNROLL
      for (int k = 0; k < W; ++k) put(first, k, own[k] & mask);
    }

    FloatBits low{};    // interleaves the first halves of each four lanes of two vectors
    FloatBits pairs{};  // joins them
    for (int lane = 0; lane < W; ++lane) {
      low[lane] = lane / 4 * 4 + lane % 4 / 2 + lane % 2 * W;
      pairs[lane] = lane / 4 * 4 + lane % 2 + lane % 4 / 2 * W;
    }
    const Floats limit = math::constant<Floats>(reach * reach);
    int kept = 0;
    for (int first = 0; first < padded; first += W) {
      const Floats* const r = rows + 4 * first / W;
      const Floats front = __builtin_shuffle(r[0], r[1], low);
      const Floats back = __builtin_shuffle(r[2], r[3], low);
      const Floats dx = __builtin_shuffle(front, back, pairs);
      const Floats dy = __builtin_shuffle(front, back, pairs + 2);
      const Floats dz = __builtin_shuffle(__builtin_shuffle(r[0], r[1], low + 2),
                                          __builtin_shuffle(r[2], r[3], low + 2), pairs);
      const unsigned inside =
          ~lanes_less(limit, dx * dx + dy * dy + dz * dz) & ~(~0u << std::min(count - first, W));
      FloatBits own;
      std::memcpy(&own, first < whole ? candidates + first : last, sizeof own);
      store_kept(reinterpret_cast<float*>(sites_out + kept), Floats(own & mask), inside);
      store_kept(x + kept, dx, inside), store_kept(x + pitch + kept, dy, inside);
      store_kept(x + 2 * pitch + kept, dz, inside);
      kept += __builtin_popcount(inside);
    }
    return kept;
  }

 private:
  // Each candidate's vector takes four lanes, so placed that shuffles within fours sort them.
  Scratch<Floats> rows_;
};

}  // namespace
}  // namespace uqpot::cpu
#endif
