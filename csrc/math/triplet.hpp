// A G4 or G5 term is 2 f(r_ij) f(r_ik) [f(r_jk)] times an envelope and an angular power. The
// envelope is exp(boost - eta sum (r - shift)^2), summed over the same two or three sides.
#pragma once

#include "math/radial.hpp"

namespace uqpot::math {

template <class T>
UQPOT_INLINE T third_side_squared(T first, T second, T cos) {
  return first * first + second * (second - (first + first) * cos);
}

// Over terms with weight w, envelope g and power A: the sums of w g A, of w g dA/dcos, and of
// w g A times the two coefficients of the envelope's logarithmic slope, rate r + offset.
template <class T>
struct TermSums {
  T value, cos, rate, offset;

  UQPOT_MEMBER void add(Scalar<T> eta, Scalar<T> shift, T envelope, T power, T power_slope) {
    const T term = envelope * power;
    value += term;
    cos += envelope * power_slope;
    rate += term * (-2 * eta);
    offset += term * (2 * eta * shift);
  }
};

// Derivatives with respect to r_ij, r_ik and the cosine between them.
template <class T>
struct TripletSlopes {
  T first, second, cos;
};

// What all of a triplet's terms share.
template <class T>
struct Triangle {
  T first, second, third, squares;  // an open triangle's third side is 0
  T weight;                         // twice the product of the cutoff functions
  T weight_first, weight_second, weight_third;  // its derivatives along each side
  TripletSlopes<T> third_slopes;

  // `tapers` is f(r_ij) f(r_ik). G4 closes the triangle.
  UQPOT_MEMBER static Triangle of(T first, T second, T cos, T tapers, T tapers_first,
                                  T tapers_second, bool closed, const Cutoff<Scalar<T>>& cutoff) {
    T third{}, squares = first * first + second * second;
    Sloped<T> f{constant<T>(2), T{}};
    TripletSlopes<T> slopes{};
    if (closed) {
      const T square = larger(third_side_squared(first, second, cos), constant<T>(1e-12));
      third = sqrt(square);
      squares += square;
      f = cutoff_function(cutoff, third);
      f = {f.value + f.value, f.slope + f.slope};
      const T inverse = Scalar<T>(1) / third;
      slopes = {(first - second * cos) * inverse, (second - first * cos) * inverse,
                -first * second * inverse};
    }
    return {first, second, third, squares, tapers * f.value, tapers_first * f.value,
            tapers_second * f.value, tapers * f.slope, slopes};
  }

  UQPOT_MEMBER T envelope(Scalar<T> eta, Scalar<T> shift, Scalar<T> boost, bool closed) const {
    T total = squares;
    if (shift != 0) {
      const T a = first - shift, b = second - shift, c = closed ? third - shift : T{};
      total = a * a + b * b + c * c;
    }
    return boosted_exp(boost - total * eta);
  }

  UQPOT_MEMBER TripletSlopes<T> slopes(const TermSums<T>& sums) const {
    const T rate = weight * sums.rate, offset = weight * sums.offset;
    const T along_third = weight_third * sums.value + (rate * third + offset);
    return {weight_first * sums.value + (rate * first + offset) + along_third * third_slopes.first,
            weight_second * sums.value + (rate * second + offset) +
                along_third * third_slopes.second,
            weight * sums.cos + along_third * third_slopes.cos};
  }
};

}  // namespace uqpot::math
