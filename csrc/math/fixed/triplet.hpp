// A G4 or G5 term is 2 f(r_ij) f(r_ik) [f(r_jk)] times an envelope and an angular power. The
// envelope is exp(boost - eta sum (r - shift)^2), summed over the same two or three sides.
#pragma once

#include "math/fixed/radial.hpp"

namespace uqpot::math {

template <class T>
UQPOT_INLINE T third_side_squared(T first, T second, T cos) {
  return first * first + second * (second - (first + first) * cos);
}

template <class T>
UQPOT_INLINE T third_side(T first, T second, T cos) {
  return sqrt(larger(third_side_squared(first, second, cos), constant<T>(1e-12)));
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

// What all of a triplet's terms share. G4 closes the triangle; an open one's third side is 0.
template <class T>
struct Triangle {
  T first, second, third, cos;
  T weight;                                  // twice the product of the cutoff functions
  T along_first, along_second, along_third;  // its derivatives

  // Completes a weight of f(r_ij) f(r_ik). `taper` is f(r_jk), or 1 for an open triangle.
  UQPOT_MEMBER void include(Sloped<T> taper) {
    const T twice = taper.value + taper.value;
    along_first *= twice;
    along_second *= twice;
    along_third = weight * (taper.slope + taper.slope);
    weight *= twice;
  }

  UQPOT_MEMBER T squares(Scalar<T> shift, bool closed) const {
    const T a = first - shift, b = second - shift, c = third - (closed ? shift : 0);
    return a * a + b * b + c * c;
  }

  // The third side's derivatives, by the law of cosines.
  UQPOT_MEMBER TripletSlopes<T> third_slopes(bool closed) const {
    const T inverse = closed ? Scalar<T>(1) / third : T{};
    return {(first - second * cos) * inverse, (second - first * cos) * inverse,
            -first * second * inverse};
  }

  UQPOT_MEMBER TripletSlopes<T> slopes(const TermSums<T>& sums,
                                       const TripletSlopes<T>& of_third) const {
    const T rate = weight * sums.rate, offset = weight * sums.offset;
    const T through_third = along_third * sums.value + (rate * third + offset);
    return {along_first * sums.value + (rate * first + offset) + through_third * of_third.first,
            along_second * sums.value + (rate * second + offset) + through_third * of_third.second,
            weight * sums.cos + through_third * of_third.cos};
  }
};

}  // namespace uqpot::math
