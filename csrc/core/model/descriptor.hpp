// Turns a table of symmetry functions into a plan in which they share their work.
#pragma once

#include <vector>

#include "math/kinds.hpp"

namespace uqpot {

constexpr int kMaxDegree = 8;  // of the harmonics; a G5 with a larger zeta loops over triplets
constexpr int kMaxElements = 118, kMaxFunctions = 20000;
constexpr double kMaxCutoff = 50.0;

// One row of the function table. Neighbours are grouped in channels: one per element, or one in
// all. In an element-blind table with element weights, the two channel columns name weightings
// instead. In any other, the channel after the last pools all elements, each with its weight.
//
// A compact function's radial window reaches from shift to cutoff, and its angular one from zeta to
// lambda degrees. eta holds their shape, and second_eta 1 if the radial one is asymmetric.
struct FunctionRow {
  enum Kind { kG1 = 1, kG2, kG3, kG4, kG5, kLegendre, kCompact, kCompactNarrow, kCompactWide };
  static constexpr int kColumns = 11;
  double centre, kind, channel, second_channel, cutoff;
  double eta, shift;                // G3 keeps kappa in eta
  double zeta, lambda;              // a Legendre function keeps its degree in zeta
  double second_eta, second_shift;  // Legendre only
  // These are not columns of the table.
  double boost = 0;   // the logarithm of a factor on the function
  double factor = 1;  // another, from the weights of pooled elements
  int weighting = -1, second_weighting = -1;
};

// A function of one neighbour's distance.
struct Radial {
  enum Form { kGaussian, kWave, kSquaredGaussian, kWindow } form;
  int cutoff;     // index into ElementPlan::cutoffs
  int weighting;  // a row of Descriptor::weights, or -1
  double eta, shift, boost;
  Window window{};
};

// Harmonics of degree 1 and up, rounded up to a whole number of the kernels' steps.
constexpr int kHarmonicStep = 4;
constexpr int padded_harmonics(int degree) {
  return (degree * (degree + 2) + kHarmonicStep - 1) / kHarmonicStep * kHarmonicStep;
}

// A range of harmonics that only a channel's first n_densities are expanded in.
struct Band {
  int begin, end, n_densities;
};

struct Channel {
  std::vector<Radial> radials;  // the first n_densities are expanded in harmonics
  std::vector<Band> bands;
  int n_densities = 0;
  int first_radial = 0;  // of this channel, when all channels' radials are numbered in a row
  int first_density = 0;
};

// column += coefficient * sum_j radial(r_j)
struct SumTerm {
  int column, channel, radial;
  double coefficient;
};

// column += coefficient * sum_jk a(r_j) b(r_k) P_degree(cos_jk), which includes j = k.
struct ProductTerm {
  int column, channel_a, radial_a, channel_b, radial_b, degree;
  double coefficient;
};

// The products again, by factor: the derivative with respect to one is a sum over its partners.
struct Factor {
  struct Partner {
    int index, column;
    double coefficient;
  };
  int degree, index;  // see ElementPlan::factor_index
  std::vector<Partner> partners;
};

// Functions that share one loop over pairs of neighbours.
struct TripletGroup {
  struct Angular {
    double lambda, zeta;
    bool integer;
    bool continues;             // from the previous power, and not from the base itself
    int doublings, increments;  // of the exponent, to reach zeta
  };
  struct Envelope {
    double eta, shift, boost;
    std::vector<int> angulars;  // one for each function
  };
  int channel_a, channel_b, cutoff;
  bool closed;  // G4: the distance between the two neighbours counts too
  std::vector<Angular> angulars;
  std::vector<Envelope> envelopes;
  std::vector<int> columns;  // of the functions, envelope by envelope
};

// The compact angular functions of one pair of channels.
struct CompactGroup {
  struct Term {
    int angular, column;
    double factor;
  };
  // The functions with one radial window, which is among the radials of both channels.
  struct Shell {
    Window window;
    int radial_a, radial_b;
    std::vector<Term> terms;
  };
  int channel_a, channel_b;
  bool closed;  // narrow: the distance between the two neighbours has the window too
  std::vector<Window> angulars;
  std::vector<Shell> shells;
};

struct ElementPlan {
  int size = 0;
  double reach = 0;  // the longest cutoff
  std::vector<double> cutoffs;
  std::vector<Channel> channels;
  int n_radials = 0, widest_channel = 0, n_densities = 0, degree = 0;
  std::vector<SumTerm> sums;
  std::vector<ProductTerm> products;
  std::vector<Factor> factors;
  std::vector<TripletGroup> triplets;
  std::vector<CompactGroup> compact;

  // Among all radials for degree 0, and otherwise among the densities.
  int factor_index(int of_degree, int channel, int radial) const {
    const Channel& own = channels[channel];
    return (of_degree == 0 ? own.first_radial : own.first_density) + radial;
  }
};

struct Descriptor {
  // `table` has n_rows rows of FunctionRow::kColumns. Throws std::invalid_argument.
  Descriptor(const double* table, int n_rows, int n_elements, bool element_blind, int cutoff_shape,
             double cutoff_alpha, std::vector<double> element_weights);

  // No functions: only the neighbourhood and the size of a descriptor that is computed elsewhere.
  Descriptor(int n_elements, int size, double cutoff);

  // Plans an element again, with each G2, G4 and G5 that is read with a huge weight multiplied by
  // about that weight. Returns the factors. `gains` holds the largest weight on each function.
  std::vector<double> boost(int element, const std::vector<double>& gains);

  CutoffShape cutoff_shape;
  double cutoff_alpha;
  std::vector<int> channel_of_element;
  std::vector<double> weights;  // (n_weightings, elements): factors on a neighbour's terms
  int n_weightings = 0;
  std::vector<ElementPlan> plans;  // by centre element
  double reach = 0;
  int width = 0;  // the largest plan's size

 private:
  std::vector<std::vector<FunctionRow>> rows_;  // by centre element
  std::vector<double> pooled_weights_;          // by element
};

// `value` as an index below `count`. Throws std::invalid_argument, naming `what`.
int checked_index(double value, int count, const char* what);

}  // namespace uqpot
