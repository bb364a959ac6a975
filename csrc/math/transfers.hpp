// The charge that an atom takes from its neighbours. potentials/terms/long_range.py describes it.
#pragma once

#include "math/common.hpp"

namespace uqpot::math {

template <class T>
struct Triple {
  T x, y, z;

  UQPOT_MEMBER T dot(const Triple& v) const { return x * v.x + y * v.y + z * v.z; }
  UQPOT_MEMBER Triple operator+(const Triple& v) const { return {x + v.x, y + v.y, z + v.z}; }
  UQPOT_MEMBER Triple operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
};

// Each interval of the squared distance has a cubic for each of f, u and v.
constexpr int kTransferCoefficients = 12;

template <class T>
struct Bond {
  Triple<T> d;        // to the neighbour
  Sloped<T> f, u, v;  // with slopes in the square of the distance

  // `rate` is the number of intervals in a square Angstrom.
  UQPOT_INLINE Bond of(Triple<T> d, const T* coefficients, T fraction, Scalar<T> rate) {
    const auto cubic = [&](const T* c) UQPOT_LAMBDA -> Sloped<T> {
      const T top = c[3] * fraction, square = top + c[2], linear = square * fraction + c[1];
      return {linear * fraction + c[0], ((top + square) * fraction + linear) * rate};
    };
    return {d, cubic(coefficients), cubic(coefficients + 4), cubic(coefficients + 8)};
  }

  // The centre's dipole is the sum of these.
  UQPOT_MEMBER Triple<T> dipole() const { return d * v.value; }
  UQPOT_MEMBER T taken(const Triple<T>& dipole) const { return f.value + u.value * d.dot(dipole); }

  // `drop` is the centre's potential less the neighbour's. The energy's derivative in the centre's
  // dipole is the sum of these.
  UQPOT_MEMBER Triple<T> field(T drop) const { return d * (drop * u.value); }

  // Of the energy, in d.
  UQPOT_MEMBER Triple<T> gradient(T drop, const Triple<T>& dipole, const Triple<T>& field) const {
    const T stretch = drop * (f.slope + u.slope * d.dot(dipole)) + v.slope * d.dot(field);
    return d * (stretch + stretch) + dipole * (drop * u.value) + field * v.value;
  }
};

}  // namespace uqpot::math
