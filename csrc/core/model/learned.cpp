#include "core/model/learned.hpp"

#include <stdexcept>
#include <string>

#include "core/model/descriptor.hpp"
#include "core/model/sphere.hpp"

namespace uqpot {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("learned descriptor: ") + message);
}

}  // namespace

void LearnedShape::check() const {
  const auto within = [](int value, int least, int most) {
    return least <= value && value <= most;
  };
  require(within(n_elements, 1, kMaxElements), "it needs from 1 to 118 elements");
  require(cutoff > 0 && cutoff <= kMaxCutoff, "the cutoff must lie in (0, 50] Angstrom");
  require(within(n_intervals, 1, kMostIntervals), "a spline has from 1 to 1024 intervals");
  require(within(degree, kLeastLearnedDegree, kMostLearnedDegree), "the degree must be 2 to 6");
  require(within(n_radial, 0, kMostLearnedChannels) && within(n_angular, 2, kMostLearnedChannels) &&
              within(n_cubic, 2, kMostLearnedChannels) && n_channels() <= kMostLearnedChannels,
          "it has at most 64 channels, and at least two angular and two cubic ones");
  require((n_radial | n_angular | n_cubic) % 2 == 0, "channels of each kind come in pairs");
}

Gaunt::Gaunt(const LearnedShape& shape) {
  for (int triple = 0, n = shape.n_cubic; triple < GauntTable::kTriples; ++triple) {
    if (kGaunt.highest_degrees[triple] > shape.degree) continue;
    for (int k = kGaunt.firsts[triple]; k < kGaunt.firsts[triple + 1]; ++k) {
      const auto [a, b, c, coefficient] = kGaunt.terms[k];
      terms.push_back({a * n, b * n, c * n, coefficient});
    }
    ends.push_back(int(terms.size()));
  }
}

}  // namespace uqpot
