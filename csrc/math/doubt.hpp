// The second pass, from the kernels' raw results to calibrated force variances and doubt, for the
// CPU and the GPU alike.
#pragma once

#include "core/doubt.hpp"
#include "math/ranges.hpp"
#include "math/spread.hpp"

namespace uqpot::math {

// What training and calibration found for one element.
struct ElementTrust {
  double force_scale = 1;  // multiplies the raw force sigma
  double sigma_limit = 0;  // the calibrated one, in eV/Angstrom, at which doubt reaches 1
  double slope = 0;        // the distance allowed from a landmark grows by this times the forces
  double knee = 0, ceiling = 0, rise = 0;  // shape the raw epistemic sigma
  int first_box = 0, n_boxes = 0;
};

struct TrustLayout {
  SpreadLayout spread;
  double cutoff = 0;
  Distances of_sigma, of_doubt;  // The second includes the first.
  bool shapes_sigma = false;
  double exponent = 1;       // of the raw sigma, above the knee
  double novelty_limit = 0;  // 0 where novelty is no part of doubt

  // Of each box, or 0 without any. The last two are 0, for all elements that are not in use.
  int n_measures = 0;
};

// What an atom finds by itself, and its neighbours then read.
struct Local {
  static constexpr int kColumns = 4;
  double difference = 0;  // the square of a twin's
  double force = 0;       // its length
  double rise = 0;        // the raw variance that the excess adds
  double excess = 0;      // over the nearest box
};

// A maximum would pass over a NaN, and an infinity breaks LAMMPS's variables.
UQPOT_INLINE double finite_or_huge(double signal) { return signal < 1e30 ? signal : 1e30; }

// Its two steps run over all centres, and between them the host copies `locals` to the ghosts.
// for_each_neighbour(visit) calls visit(site, element, squared distance).
struct SecondPass {
  TrustLayout layout;
  const ElementTrust* elements;
  const Bounds* boxes;  // (boxes, measures)
  Outputs outputs;      // with the ghosts' forces and channel forces summed onto their owners
  Local* locals;        // by site
  Variance* variances;  // (centres, 3)
  Doubt* doubts;        // may be null

  constexpr bool reads_forces() const { return doubts && layout.of_doubt.remoteness; }
  constexpr bool reads_neighbours() const {
    return layout.spread.twin || layout.shapes_sigma || reads_forces();
  }

  // `scratch` has room for the measures.
  template <class ForEach, class Array>
  UQPOT_MEMBER void set_local(std::size_t centre, int element, ForEach for_each_neighbour,
                              Array scratch) const {
    const ElementTrust& own = elements[element];
    Local local;
    if (layout.spread.twin) local.difference = square(outputs.channel_forces + 3 * centre);
    if (reads_forces()) local.force = std::sqrt(square(outputs.forces + 3 * centre));
    if (layout.n_measures > 0 && (doubts || layout.shapes_sigma)) {
      local.excess = excess(own, for_each_neighbour, scratch);
      // Sigma returns to the size of the material's forces, as a Gaussian process does to its
      // prior.
      const double x = own.rise * local.excess * local.excess;
      local.rise = own.ceiling * own.ceiling * x * x / (1 + x * x);
    }
    locals[centre] = local;
  }

  template <class ForEach>
  UQPOT_MEMBER void finish(std::size_t centre, int element, ForEach for_each_neighbour) const {
    const Local& own = locals[centre];
    const double inverse = 1 / (layout.cutoff * layout.cutoff);
    Local sums;
    double count = 0;
    if (reads_neighbours()) {
      for_each_neighbour([&](std::size_t site, int, double distance_square) {
        const double weight = neighbour_weight(distance_square, inverse);
        sums.difference += weight * locals[site].difference;
        sums.force += weight * locals[site].force, sums.rise += weight * locals[site].rise;
        count += weight;
      });
    }
    // An atom's force depends on its neighbours' energies, so it shares in their rise.
    const double rise = larger(own.rise, (own.rise + sums.rise) / (1 + count));
    const double twin = twin_variance(own.difference, sums.difference, count);
    const double sigma = set_variances(centre, elements[element], twin, rise);
    if (!doubts) return;
    doubts[centre] =
        doubt(centre, elements[element], sigma, (own.force + sums.force) / (1 + count));
  }

  UQPOT_MEMBER static double square(const double* v) {
    return v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
  }

  template <class ForEach, class Array>
  UQPOT_MEMBER double excess(const ElementTrust& own, ForEach for_each_neighbour,
                             Array measures) const {
    const int n = layout.n_measures;
    double least = 1e30;
    set_measures(layout.cutoff, (n - kFirstShare) / 2, for_each_neighbour, measures);
    for (int box = own.first_box; box < own.first_box + own.n_boxes; ++box) {
      least = smaller(least, excess_over(boxes + box * n, n, measures));
    }
    return least;
  }

  // Errors grow more slowly than a large raw variance does, so it is bent down above the knee. One
  // as large as the forces, as inside the core, counts in full.
  UQPOT_MEMBER double bend(const ElementTrust& own, double variance) const {
    if (!layout.shapes_sigma || variance <= own.knee * own.knee) return 1;
    return larger(std::pow(variance / (own.knee * own.knee), layout.exponent - 1),
                  smaller(1.0, variance / (own.ceiling * own.ceiling)));
  }

  // Returns the whole force sigma. `twin` is the raw variance of each axis, if the model is a twin.
  UQPOT_MEMBER double set_variances(std::size_t centre, const ElementTrust& own, double twin,
                                    double rise) const {
    const SpreadLayout& spread = layout.spread;
    const double* record = outputs.spreads + centre * spread.size();
    const double* forces = outputs.channel_forces + 3 * centre * spread.force_channels();
    // Where sigma reads novelty, a value above 1 multiplies its epistemic part.
    const double widening = layout.of_sigma.novelty ? larger(1.0, outputs.novelty[centre]) : 1;
    Variance* const axes = variances + 3 * centre;
    double epistemic = 0, total = 0;
    for (int axis = 0; axis < 3; ++axis) {
      axes[axis] =
          spread.twin ? Variance{twin, 0} : channel_variance(spread, record, forces + axis);
      epistemic += axes[axis].epistemic *= widening * widening;
      axes[axis].aleatoric += record[SpreadLayout::kForceVariance + axis];
    }
    const double bent = bend(own, epistemic), scale = own.force_scale * own.force_scale;
    for (int axis = 0; axis < 3; ++axis) {
      axes[axis] = {(axes[axis].epistemic * bent + rise / 3) * scale, axes[axis].aleatoric * scale};
      total += axes[axis].epistemic + axes[axis].aleatoric;
    }
    return std::sqrt(total);
  }

  // `forces` is their mean length around the atom.
  UQPOT_MEMBER Doubt doubt(std::size_t centre, const ElementTrust& own, double sigma,
                           double forces) const {
    // At rest an atom may be this far from a landmark, in Angstrom, and thermal motion adds to
    // that.
    constexpr double kReach = 0.15;
    // Remoteness has a heavy tail in healthy collisions, so alone it never counts as far above 1.
    constexpr double kMostRemote = 1.5;
    const double of_sigma = finite_or_huge(sigma / own.sigma_limit);
    double of_distance = locals[centre].excess;
    if (layout.of_doubt.remoteness) {
      const double remoteness = outputs.remoteness[centre] / (kReach + own.slope * forces);
      of_distance = larger(of_distance, smaller(remoteness, kMostRemote));
    }
    if (layout.novelty_limit > 0) {
      of_distance =
          larger(of_distance, finite_or_huge(outputs.novelty[centre] / layout.novelty_limit));
    }
    return {larger(of_sigma, of_distance), of_sigma, of_distance};
  }
};

}  // namespace uqpot::math
