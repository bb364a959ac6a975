// pair_style uqpot: rows of numbers between atoms and their ghosts, by LAMMPS's communication.
#include <algorithm>

#include "comm.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

template <class Communicate>
void PairUqpot::Ghosts::in_columns(double* rows, int width, Communicate communicate) const {
  for (int first = 0; first < width; first += kMostColumns) {
    pair_.in_transit_ = {rows + first, std::size_t(width), std::min(kMostColumns, width - first)};
    communicate();
  }
}

void PairUqpot::Ghosts::copy_to_ghosts(double* rows, int width) const {
  in_columns(rows, width, [&] { pair_.comm->forward_comm(&pair_); });
}

void PairUqpot::Ghosts::sum_onto_owners(double* rows, int width) const {
  in_columns(rows, width, [&] { pair_.comm->reverse_comm(&pair_); });
}

int PairUqpot::pack_forward_comm(int count, int* sites, double* buffer, int, int*) {
  const auto [rows, stride, width] = in_transit_;
  for (int k = 0; k < count; ++k) std::copy_n(rows + sites[k] * stride, width, buffer + k * width);
  return count * width;
}

void PairUqpot::unpack_forward_comm(int count, int first, double* buffer) {
  const auto [rows, stride, width] = in_transit_;
  for (int k = 0; k < count; ++k)
    std::copy_n(buffer + k * width, width, rows + (first + k) * stride);
}

int PairUqpot::pack_reverse_comm(int count, int first, double* buffer) {
  const auto [rows, stride, width] = in_transit_;
  for (int k = 0; k < count; ++k)
    std::copy_n(rows + (first + k) * stride, width, buffer + k * width);
  return count * width;
}

void PairUqpot::unpack_reverse_comm(int count, int* owners, double* buffer) {
  const auto [rows, stride, width] = in_transit_;
  for (int k = 0; k < count; ++k) {
    for (int column = 0; column < width; ++column) rows[owners[k] * stride + column] += *buffer++;
  }
}

}  // namespace LAMMPS_NS
