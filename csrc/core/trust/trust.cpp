#include "core/trust/trust.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/model/factors.hpp"

namespace uqpot {
namespace {

// The tails in earlier files are power laws, fitted to the top 2% of a signal on healthy atoms.
// Their limit is what one atom passes in 10,000 checks of 1,000 atoms.
constexpr double kTopShare = 0.02, kHealthyAtoms = 1e7;
constexpr double kTwinsMargin = 6;  // Long healthy runs pass the tail of novelty up to fivefold.
constexpr double kEarlierSlope =
    1.5;  // Earlier files' landmarks allow too little for single atoms.

// The highest over the file's elements, or 0 if one has no tail.
double tail_limit(const TensorFile& file, const std::string& signal, bool twin) {
  double limit = 0;
  for (const std::string& symbol : stored_symbols(file)) {
    const std::vector<double> tail = file.recorded({"calibration", "tails", signal, symbol});
    if (tail.size() != 2) return 0;
    const double scale = signal == "force_sigma" ? file.positive(symbol + ".force_scale") : 1;
    limit = std::max(limit, scale * tail[0] * std::pow(kTopShare * kHealthyAtoms, tail[1]));
  }
  return twin ? kTwinsMargin * limit : limit;
}

// By stored element, and 0 if the model is not calibrated.
std::vector<double> sigma_limits(const TensorFile& file, int n_stored, bool twin) {
  if (file.has("trust.sigma_limits")) return file.tensor("trust.sigma_limits", {n_stored}).values;
  const std::vector<double> limits = file.recorded({"calibration", "limits"});
  return std::vector(n_stored,
                     limits.size() == 2 ? limits[1] : tail_limit(file, "force_sigma", twin));
}

// The other elements' measures are all 0, so the bounds that are farthest from that stand for them.
RangeBox for_elements(const RangeBox& box, const std::vector<int>& used) {
  RangeBox kept(box.begin(), box.begin() + math::kFirstShare);
  math::Bounds absent{0, 0, 1, 1};
  for (int k = math::kFirstShare; k < int(box.size()); ++k) {
    if (std::binary_search(used.begin(), used.end(), (k - math::kFirstShare) / 2)) {
      kept.push_back(box[k]);
    } else if (box[k].below(0) > absent.below(0)) {
      absent = box[k];
    }
  }
  kept.insert(kept.end(), 2, absent);
  return kept;
}

}  // namespace

std::vector<RangeBox> stored_boxes(const TensorFile& file, int element) {
  if (!file.has("trust.boxes")) return {};
  const int n_measures = math::count_measures(int(stored_symbols(file).size()));
  const Tensor& all = file.tensor("trust.boxes", {TensorFile::kAnyLength, n_measures, 4});
  const Tensor& owners = file.tensor("trust.box_elements", {int(all.shape[0])});
  std::vector<RangeBox> boxes;
  for (std::size_t index = 0; index < all.shape[0]; ++index) {
    if (owners.values[index] != element) continue;
    RangeBox& box = boxes.emplace_back();
    for (int k = 0; k < n_measures; ++k) {
      const double* row = &all.values[4 * (index * n_measures + k)];
      if (row[2] <= 0 || row[3] <= 0) throw std::invalid_argument("its ranges have no width");
      box.push_back({row[0], row[1], row[2], row[3]});
    }
  }
  return boxes;
}

Trust::Trust(const TensorFile& file, const Model& model, const std::vector<int>& used) {
  const std::vector<std::string> symbols = stored_symbols(file);
  const int n_stored = int(symbols.size());
  const bool has_ranges = file.has("trust.boxes"), twin = model.spread.twin;
  const bool has_novelty = model.elements[0].novelty.n_outputs > 0;
  layout.spread = model.spread, layout.cutoff = model.descriptor.reach;
  if (has_ranges) layout.n_measures = math::count_measures(int(used.size()) + 1);
  if (has_novelty && !has_ranges) layout.novelty_limit = tail_limit(file, "novelty", twin);
  layout.of_sigma.novelty = has_novelty && file.number("novelty_widens") != 0;
  layout.of_doubt.novelty = layout.of_sigma.novelty || layout.novelty_limit > 0;
  layout.of_doubt.remoteness = model.elements[0].landmarks.size() > 0;
  layout.shapes_sigma = file.has("trust.knees");
  if (layout.shapes_sigma) layout.exponent = file.positive("trust.exponent");

  const std::vector<double> limits = sigma_limits(file, n_stored, twin);
  has_doubt = (model.spread.members > 0 || model.spread.has_variance) &&
              *std::min_element(limits.begin(), limits.end()) > 0;
  for (int index : used) {
    math::ElementTrust& own = elements.emplace_back();
    own.force_scale = file.positive(symbols[index] + ".force_scale");
    own.sigma_limit = limits[index];
    if (layout.of_doubt.remoteness) {
      own.slope = file.number("landmarks." + symbols[index] + ".slope");
      if (!has_ranges) own.slope *= kEarlierSlope;
    }
    if (layout.shapes_sigma) {
      own.knee = file.tensor("trust.knees", {n_stored}).values[index];
      own.ceiling = file.tensor("trust.ceilings", {n_stored}).values[index];
      own.rise = file.tensor("trust.rises", {n_stored}).values[index];
    }
    own.first_box = has_ranges ? int(boxes.size()) / layout.n_measures : 0;
    for (const RangeBox& box : stored_boxes(file, index)) {
      const RangeBox kept = for_elements(box, used);
      boxes.insert(boxes.end(), kept.begin(), kept.end());
      ++own.n_boxes;
    }
  }
}

}  // namespace uqpot
