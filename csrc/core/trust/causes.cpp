#include "core/trust/causes.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "core/model/factors.hpp"
#include "core/trust/spread.hpp"

namespace uqpot {
namespace {

using math::kContact, math::kDensity;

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
        measures_(math::count_measures(int(symbols_.size()))),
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
      if (nearest.empty() || rank(box) < rank(nearest)) nearest = box;
    }
    return nearest.empty() ? "" : beside(nearest);
  }

 private:
  // An atom that leaves a surface is not a crowded molecule, so a box with fewer neighbours comes
  // last unless the atom is a squeezed one of its kind. Then density and contact decide.
  std::pair<bool, double> rank(const RangeBox& box) const {
    const bool squeezed = box[kContact].below(measures_[kContact]) > 0 &&
                          box[kDensity].high > std::log(2 * math::kLoneCount);
    return {box[kDensity].above(measures_[kDensity]) > kOutside && !squeezed,
            math::excess_over(box.data(), math::kFirstShare, measures_.data())};
  }

  double excess(const RangeBox& box) const {
    return math::excess_over(box.data(), int(box.size()), measures_.data());
  }

  // A change of volume moves density and contact about equally, and one bond moves contact alone.
  std::string beside(const RangeBox& box) const {
    const auto below = [&](int k) { return box[k].below(measures_[k]); };
    const auto above = [&](int k) { return box[k].above(measures_[k]); };
    const double density = std::max(below(kDensity), above(kDensity));
    const double contact = std::max(below(kContact), above(kContact));
    const bool uniform = std::min(density, contact) > kOutside;
    if (!uniform && std::max(density, contact) < excess(box)) return by_element(box);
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

  // A gain says more than the loss that goes with it, and a composition more than a distance.
  std::string by_element(const RangeBox& box) const {
    const auto worst = [&](int (*measure)(int), bool high) {
      int found = -1;
      double largest = std::max(kOutside, excess(box) / 3);
      for (int element = 0; element < int(symbols_.size()); ++element) {
        const int k = measure(element);
        const double beyond = high ? box[k].above(measures_[k]) : box[k].below(measures_[k]);
        if (beyond > largest) largest = beyond, found = element;
      }
      return found;
    };
    for (const bool more : {true, false}) {
      if (const int element = worst(math::share_of, more); element >= 0) {
        return (more ? "has more " : "has fewer ") + symbols_[element] +
               " neighbours than in the training data";
      }
      if (const int element = worst(math::nearness_of, more); element >= 0) {
        return more ? too_close_to(element)
                    : "is farther from " + symbols_[element] + " than in the training data";
      }
    }
    return "";
  }

  std::string closest_contact() const {
    return too_close_to(int(std::min_element(nearest_.begin(), nearest_.end()) - nearest_.begin()));
  }

  // Several neighbours can be too close together although none is by itself.
  std::string too_close_to(int other) const {
    const int n = int(symbols_.size());
    const double least = file_.tensor("trust.contacts", {n, n}).values[element_ * n + other];
    if (nearest_[other] > least - 0.01) return "is too close to its neighbours";
    char lengths[96];
    std::snprintf(lengths, sizeof lengths, "(%.2f Å; the training data has %.2f at least)",
                  nearest_[other], least);
    return "is too close to its " + symbols_[other] + " neighbour " + lengths;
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
  if (doubt.value <= kOutside) return "is like the training atoms";
  return doubt.of_sigma > doubt.of_distance ? "has too uncertain a force"
                                            : "is in surroundings unlike the training data";
}

}  // namespace uqpot
