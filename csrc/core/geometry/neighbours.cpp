#include "core/geometry/neighbours.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <stdexcept>

#include "cpu/kernels.hpp"

namespace uqpot {
namespace {

// Sites in order of their cubic bin. Empty bins cost nothing, so vacuum is free.
struct Bins {
  static constexpr int kBits = 21;
  std::vector<std::uint64_t> keys;
  std::vector<int> sites;
  std::array<std::vector<double>, 3> axes;

  Bins(const std::vector<Vec3>& positions, double width) {
    constexpr double middle = 1 << (kBits - 1);
    const double rate = 1 / width;
    const std::size_t n = positions.size();
    std::vector<std::uint64_t> unsorted(n);
    for (std::size_t site = 0; site < n; ++site) {
      for (int axis = 2; axis >= 0; --axis) {
        const double bin = std::clamp(positions[site][axis] * rate + middle, 1.0, 2 * middle - 3);
        unsorted[site] = unsorted[site] << kBits | std::uint64_t(int(bin));
      }
    }
    sites.resize(n);
    std::iota(sites.begin(), sites.end(), 0);
    for (int axis = 0; axis < 3 && n > 0; ++axis) sort_along(axis, unsorted);
    keys.resize(n);
    for (std::vector<double>& axis : axes) axis.resize(n + cpu::Columns::kPadding);
    for (std::size_t rank = 0; rank < n; ++rank) {
      keys[rank] = unsorted[sites[rank]];
      for (int axis = 0; axis < 3; ++axis) axes[axis][rank] = positions[sites[rank]][axis];
    }
    sites.resize(n + cpu::Columns::kPadding);
  }

  // A stable counting sort, unless a few far sites make the bins outnumber them.
  void sort_along(int axis, const std::vector<std::uint64_t>& unsorted) {
    const auto bin = [&](int site) {
      return int(unsorted[site] >> axis * kBits) & ((1 << kBits) - 1);
    };
    const auto before = [&](int a, int b) { return bin(a) < bin(b); };
    int low = bin(0), high = low;
    for (int site : sites) low = std::min(low, bin(site)), high = std::max(high, bin(site));
    if (std::size_t(high - low) > sites.size()) {
      return std::stable_sort(sites.begin(), sites.end(), before);
    }
    std::vector<int> starts(high - low + 2), sorted(sites.size());
    for (int site : sites) ++starts[bin(site) - low + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int site : sites) sorted[starts[bin(site) - low]++] = site;
    sites.swap(sorted);
  }

  // The 27 bins around one, as nine runs of the sorted sites.
  std::array<std::pair<int, int>, 9> around(std::uint64_t key) const {
    const auto first_from = [&](std::uint64_t bin) {
      return int(std::lower_bound(keys.begin(), keys.end(), bin) - keys.begin());
    };
    std::array<std::pair<int, int>, 9> runs;
    for (std::int64_t run = 0; run < 9; ++run) {
      const std::uint64_t row = key + ((run / 3 - 1) * (1 << kBits) + run % 3 - 1) * (1 << kBits);
      runs[run] = {first_from(row - 1), first_from(row + 2)};
    }
    return runs;
  }
};

}  // namespace

void NeighbourList::update(int n_atoms, const double* coordinates, const int* elements,
                           const Mat3& given_cell, const std::array<bool, 3>& periodic) {
  const Vec3* positions = reinterpret_cast<const Vec3*>(coordinates);
  for (int atom = 0; atom < n_atoms; ++atom) {
    if (!std::isfinite(dot(positions[atom], positions[atom]))) {
      throw GeometryError(GeometryError::kNotFinite, atom);
    }
  }
  const Mat3 cell = completed(given_cell, periodic);
  const bool near = periodic == periodic_ && within_skin(n_atoms, positions, cell);
  if (near && radius_ == cutoff_ + skin_) {
    place_sites(positions, elements, cell);
    reused_ = true;
    return;
  }
  // A skin is wasted on a series of unrelated structures.
  radius_ = cutoff_ + (near || reused_ || searches_ == 0 ? skin_ : 0);
  reused_ = false;
  searched_positions_.clear();
  sites_ = {};
  first_atoms_ = {0, 0};
  periodic_ = periodic;
  searched_inverse_ = inverted(cell);
  add_images(n_atoms, positions, cell);
  place_sites(positions, elements, cell);
  search(n_atoms);
  searched_positions_.assign(positions, positions + n_atoms);
  first_atoms_ = {0, n_atoms};
  publish(n_atoms);
}

void NeighbourList::join(const std::vector<const NeighbourList*>& parts) {
  searched_positions_.clear();
  first_atoms_ = {0};
  std::size_t n_sites = 0;
  for (const NeighbourList* part : parts) {
    n_sites += part->sites_.n_sites;
    if (n_sites > kMaxSites) throw std::invalid_argument("too many atoms for one batch");
    first_atoms_.push_back(first_atoms_.back() + part->sites_.n_centres);
  }
  const int n_atoms = first_atoms_.back();
  shifts_.resize(n_sites), positions_.resize(n_sites);
  owners_.resize(n_sites), elements_.resize(n_sites);
  centres_.clear(), counts_.clear(), entries_.clear(), first_entry_.clear();
  int first_atom = 0, first_ghost = n_atoms;
  for (const NeighbourList* part : parts) {
    const Sites& own = part->sites_;
    const auto moved = [&](int site) {
      return site + (site < own.n_centres ? first_atom : first_ghost - own.n_centres);
    };
    for (int site = 0; site < own.n_sites; ++site) {
      shifts_[moved(site)] = part->shifts_[site], positions_[moved(site)] = part->positions_[site];
      owners_[moved(site)] = moved(part->owners_[site]),
      elements_[moved(site)] = own.elements[site];
    }
    for (int atom = 0; atom < own.n_centres; ++atom) {
      centres_.push_back(moved(own.centres[atom]));
      counts_.push_back(own.counts[atom]);
      first_entry_.push_back(entries_.size());
      for (int k = 0; k < own.counts[atom]; ++k) entries_.push_back(moved(own.candidates[atom][k]));
    }
    first_atom += own.n_centres, first_ghost += own.n_sites - own.n_centres;
  }
  publish(n_atoms);
}

void NeighbourList::publish(int n_atoms) {
  rows_.resize(n_atoms);
  for (int atom = 0; atom < n_atoms; ++atom) rows_[atom] = entries_.data() + first_entry_[atom];
  sites_ = {int(owners_.size()), reinterpret_cast<const double*>(positions_.data()),
            elements_.data(),    n_atoms,
            centres_.data(),     counts_.data(),
            rows_.data()};
  static std::atomic<long> stamps{0};
  sites_.list_stamp = ++stamps;
  ++searches_;
}

bool NeighbourList::within_skin(int n_atoms, const Vec3* positions, const Mat3& cell) const {
  if (n_atoms == 0 || n_atoms != int(searched_positions_.size())) return false;
  const auto [deformation, allowed] = Leeway(searched_inverse_, cell, cutoff_, skin_);
  double moved = 0;
  for (int atom = 0; atom < n_atoms; ++atom) {
    const Vec3 step = difference(positions[atom], times(searched_positions_[atom], deformation));
    moved = std::max(moved, dot(step, step));
  }
  return std::sqrt(moved) <= allowed;
}

void NeighbourList::add_images(int n_atoms, const Vec3* positions, const Mat3& cell) {
  const Vec3 margin = margins(cell, searched_inverse_, periodic_, n_atoms, cutoff_, radius_);
  owners_.resize(n_atoms);
  std::iota(owners_.begin(), owners_.end(), 0);
  shifts_.assign(n_atoms, Vec3{});
  for (int atom = 0; atom < n_atoms; ++atom) {
    const Vec3 fraction = times(positions[atom], searched_inverse_);
    Vec3 wrap{};
    std::array<int, 3> low{}, high{};
    for (int axis = 0; axis < 3; ++axis) {
      if (!periodic_[axis]) continue;
      wrap[axis] = -std::floor(fraction[axis]);
      const double inside = fraction[axis] + wrap[axis];
      low[axis] = int(std::ceil(-margin[axis] - inside));
      high[axis] = int(std::floor(1 + margin[axis] - inside));
    }
    shifts_[atom] = wrap;
    for (int a = low[0]; a <= high[0]; ++a) {
      for (int b = low[1]; b <= high[1]; ++b) {
        for (int c = low[2]; c <= high[2]; ++c) {
          if (a == 0 && b == 0 && c == 0) continue;
          owners_.push_back(atom);
          shifts_.push_back({wrap[0] + a, wrap[1] + b, wrap[2] + c});
        }
      }
    }
  }
}

void NeighbourList::place_sites(const Vec3* positions, const int* elements, const Mat3& cell) {
  positions_.resize(owners_.size());
  elements_.resize(owners_.size());
  for (std::size_t site = 0; site < owners_.size(); ++site) {
    const Vec3 &owner = positions[owners_[site]], shift = times(shifts_[site], cell);
    positions_[site] = {owner[0] + shift[0], owner[1] + shift[1], owner[2] + shift[2]};
    elements_[site] = elements[owners_[site]];
  }
}

void NeighbourList::search(int n_atoms) {
  const double radius = radius_;
  const double most = kMaxNeighbours * std::pow(radius / cutoff_, 3);
  const Bins bins(positions_, radius);
  centres_.clear();
  entries_.clear();
  counts_.resize(n_atoms);
  first_entry_.resize(n_atoms);
  const cpu::Columns sorted{bins.axes[0].data(), bins.axes[1].data(), bins.axes[2].data(),
                            bins.sites.data()};
  const auto select_near = cpu::chosen_backend().select_near;
  std::vector<int> found(bins.sites.size());
  std::array<std::pair<int, int>, 9> runs{};
  std::uint64_t runs_key = 0;
  for (int rank = 0; rank < int(bins.keys.size()); ++rank) {
    const int atom = bins.sites[rank];
    if (atom >= n_atoms) continue;
    if (bins.keys[rank] != runs_key) runs = bins.around(runs_key = bins.keys[rank]);
    int* last = found.data();
    for (const auto& [begin, end] : runs)
      last = select_near(sorted, rank, begin, end, radius, last);
    const int count = int(last - found.data());
    if (count > most) throw GeometryError(GeometryError::kCrowded, atom);
    centres_.push_back(atom);
    counts_[atom] = count;
    first_entry_[atom] = entries_.size();
    entries_.insert(entries_.end(), found.begin(), found.begin() + count);
  }
}

void NeighbourList::copy_to_ghosts(double* rows, int width) const {
  for (std::size_t site = sites_.n_centres; site < std::size_t(sites_.n_sites); ++site) {
    std::copy_n(rows + std::size_t(owners_[site]) * width, width, rows + site * width);
  }
}

void NeighbourList::sum_onto_owners(double* rows, int width) const {
  for (std::size_t site = sites_.n_centres; site < owners_.size(); ++site) {
    double* owner = rows + std::size_t(owners_[site]) * width;
    for (int k = 0; k < width; ++k) owner[k] += rows[site * width + k];
  }
}

}  // namespace uqpot
