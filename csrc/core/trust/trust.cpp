#include "core/trust/trust.hpp"

#include <algorithm>
#include <cmath>

#include "core/model/factors.hpp"

namespace uqpot {
namespace {

// A file's tails are power laws fitted to the top 2% of a signal on healthy atoms. Their limit is
// what one atom passes in 10,000 checks of 1,000 atoms.
constexpr double kTopShare = 0.02, kHealthyAtoms = 1e7;
constexpr double kTwinsMargin = 6;  // Long healthy runs pass the tail of novelty up to fivefold.

// The highest over the file's elements, or 0 if one has no tail.
double tail_limit(const TensorFile& file, const std::string& signal) {
  double limit = 0;
  for (const std::string& symbol : stored_symbols(file)) {
    const std::vector<double> tail = file.recorded({"calibration", "tails", signal, symbol});
    if (tail.size() != 2) return 0;
    const double scale = signal == "force_sigma" ? file.positive(symbol + ".force_scale") : 1;
    limit = std::max(limit, scale * tail[0] * std::pow(kTopShare * kHealthyAtoms, tail[1]));
  }
  return limit;
}

// Landmarks without radii measure remoteness in Angstrom.
double remoteness_limit(const TensorFile& file, const std::string& symbol, double sigma_limit) {
  const std::string name = "landmarks." + symbol;
  if (file.has(name + ".radii") || !file.has(name + ".slope")) return 1;
  return 1.5 * (0.15 + file.number(name + ".slope") * 1.5 * sigma_limit);
}

}  // namespace

Trust::Trust(const TensorFile& file, const Model& model, const std::vector<int>& used) {
  const double margin = model.spread.twin ? kTwinsMargin : 1;
  const std::vector<double> limits = file.recorded({"calibration", "limits"});
  const double sigma = limits.size() == 2 ? limits[1] : margin * tail_limit(file, "force_sigma");
  const double novelty = margin * tail_limit(file, "novelty");
  std::vector<math::ElementTrust> stored;
  for (const std::string& symbol : stored_symbols(file)) {
    stored.push_back({file.positive(symbol + ".force_scale"), sigma, novelty,
                      remoteness_limit(file, symbol, sigma)});
  }
  for (int index : used) elements.push_back(stored[index]);

  const ElementModel& first = model.elements[0];
  has_doubt = (model.spread.members > 0 || model.spread.has_variance) && sigma > 0 && novelty > 0;
  of_doubt = {first.novelty.n_outputs > 0, first.landmarks.size() > 0};
  of_sigma.novelty = of_doubt.novelty && file.number("novelty_widens") != 0;
}

}  // namespace uqpot
