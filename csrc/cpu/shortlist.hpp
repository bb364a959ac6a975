// One thread's centres' neighbours inside the cutoff, kept from one pass of a step to the next.
#pragma once

#include <algorithm>
#include <vector>

#include "core/sites.hpp"

namespace uqpot::cpu {

class Shortlist {
 public:
  // The arrays go by site.
  void restart(int* counts, const int** rows) {
    counts_ = counts, rows_ = rows, page_ = 0, used_ = 0;
  }

  // The memory comes in pages, so earlier rows stay where they are.
  void add(int centre, const int* begin, const int* end) {
    if (used_ + (end - begin) > kPage) ++page_, used_ = 0;
    if (page_ == pages_.size()) pages_.emplace_back(kPage);
    int* const row = pages_[page_].data() + used_;
    std::copy(begin, end, row);
    rows_[centre] = row, used_ += counts_[centre] = int(end - begin);
  }

  double bytes() const { return double(pages_.size()) * kPage * sizeof(int); }

 private:
  static constexpr int kPage = kMaxNeighbours;
  std::vector<std::vector<int>> pages_;
  std::size_t page_ = 0;
  int used_ = 0, *counts_ = nullptr;
  const int** rows_ = nullptr;
};

}  // namespace uqpot::cpu
