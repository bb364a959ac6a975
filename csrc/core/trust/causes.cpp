#include "core/trust/causes.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/model/factors.hpp"
#include "core/trust/spread.hpp"

namespace uqpot {
namespace {

using math::kContact, math::kDensity, math::kFirstShare;

constexpr double kOutside = math::Bounds::kTrainingExcess;
// Of one-sidedness, which is 0 with neighbours all around, and 0.3 on a close-packed surface.
constexpr double kExposed = 0.2;

// One atom, with elements counted as the file does.
class Surroundings {
 public:
  Surroundings(const TensorFile& file, const std::vector<int>& used, const Near& near)
      : file_(file),
        symbols_(stored_symbols(file)),
        element_(used[near.sites.elements[near.centre]]),
        measures_(kFirstShare + symbols_.size()),
        nearest_(symbols_.size(), near.cutoff) {
    const double *positions = near.sites.positions, inverse = 1 / (near.cutoff * near.cutoff);
    double side[3] = {};
    const auto for_each_neighbour = [&](auto visit) {
      near([&](std::size_t site, int element, double square) {
        if (site == near.centre) return;
        visit(site, used[element], square);
        const double r = std::sqrt(square), weight = math::neighbour_weight(square, inverse);
        nearest_[used[element]] = std::min(nearest_[used[element]], r);
        for (int axis = 0; axis < 3; ++axis) {
          side[axis] +=
              weight * (positions[3 * site + axis] - positions[3 * near.centre + axis]) / r;
        }
      });
    };
    math::set_measures(near.cutoff, int(symbols_.size()), for_each_neighbour, measures_.data());
    one_sidedness_ = std::hypot(side[0], side[1], side[2]) / std::exp(measures_[kDensity]);
  }

  // Empty if the atom is within the ranges, or if the file has none.
  std::string words() const {
    RangeBox nearest;
    for (const RangeBox& box : stored_boxes(file_, element_)) {
      if (excess(box) <= kOutside) return "";
      // An atom that leaves a surface is not a crowded lone atom.
      const bool lone = box[kDensity].high < std::log(2 * math::kLoneCount);
      if (!lone && (nearest.empty() || excess(box) < excess(nearest))) nearest = box;
    }
    return nearest.empty() ? "" : beside(nearest);
  }

 private:
  double excess(const RangeBox& box) const {
    return math::excess_over(box.data(), int(box.size()), measures_.data());
  }

  // A change of volume moves density and contact about equally, and one bond moves contact alone.
  std::string beside(const RangeBox& box) const {
    const auto below = [&](int k) { return box[k].below(measures_[k]); };
    const auto above = [&](int k) { return box[k].above(measures_[k]); };
    const double density = std::max(below(kDensity), above(kDensity));
    const double contact = std::max(below(kContact), above(kContact));
    if (std::max(density, contact) < excess(box)) return composition(box);
    if (below(kContact) > std::max(kOutside, 2 * above(kDensity))) return closest_contact();
    if (above(kDensity) > kOutside) {
      return below(kContact) > 0 ? "is compressed" : "has too many neighbours";
    }
    if (below(kDensity) > kOutside) {
      const bool stretched = above(kContact) > 0 && one_sidedness_ < kExposed &&
                             measures_[kDensity] > std::log(2 * math::kLoneCount);
      return stretched ? "is stretched" : "has too few neighbours";
    }
    return below(kContact) > kOutside ? closest_contact() : "has a stretched or broken bond";
  }

  // One element's gain is another's loss, and the gain says more.
  std::string composition(const RangeBox& box) const {
    for (const bool more : {true, false}) {
      std::vector<double> beyond;
      for (std::size_t k = kFirstShare; k < box.size(); ++k) {
        beyond.push_back(more ? box[k].above(measures_[k]) : box[k].below(measures_[k]));
      }
      const auto worst = std::max_element(beyond.begin(), beyond.end());
      if (*worst <= kOutside) continue;
      return (more ? "has more " : "has fewer ") + symbols_[worst - beyond.begin()] +
             " neighbours than in the training data";
    }
    return "";
  }

  // Several neighbours can be too close together although none is by itself.
  std::string closest_contact() const {
    const int n = int(symbols_.size());
    const double* least = &file_.tensor("trust.contacts", {n, n}).values[element_ * n];
    int worst = 0;
    for (int other = 1; other < n; ++other) {
      if (nearest_[other] < nearest_[worst]) worst = other;
    }
    if (nearest_[worst] > least[worst] - 0.01) return "is too close to its neighbours";
    char lengths[96];
    std::snprintf(lengths, sizeof lengths, "(%.2f Å; the training data has %.2f at least)",
                  nearest_[worst], least[worst]);
    return "is too close to its " + symbols_[worst] + " neighbour " + lengths;
  }

  const TensorFile& file_;
  std::vector<std::string> symbols_;
  int element_;
  std::vector<double> measures_, nearest_;  // The second is by element.
  double one_sidedness_;
};

}  // namespace

std::string cause_of(const TensorFile& file, const std::vector<int>& used, double cutoff,
                     const Sites& sites, int centre, const Doubt& doubt) {
  const std::string words = Surroundings(file, used, {sites, std::size_t(centre), cutoff}).words();
  if (!words.empty()) return words;
  return doubt.of_sigma > doubt.of_distance ? "has too uncertain a force"
                                            : "is in surroundings unlike the training data";
}

}  // namespace uqpot
