#include "core/model/descriptor.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

namespace uqpot {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("symmetry functions: ") + message);
}

// The index of the first item that `matches`, after appending `fresh` if none does.
template <class Item, class Matches>
int find_or_add(std::vector<Item>& items, const Item& fresh, Matches matches) {
  const int index = int(std::find_if(items.begin(), items.end(), matches) - items.begin());
  if (index == int(items.size())) items.push_back(fresh);
  return index;
}

int cutoff_index(ElementPlan& plan, double cutoff) {
  return find_or_add(plan.cutoffs, cutoff, [&](double known) { return known == cutoff; });
}

int radial_index(ElementPlan& plan, double channel, int weighting, Radial::Form form, double cutoff,
                 double eta, double shift, double boost = 0) {
  const Radial radial{form, cutoff_index(plan, cutoff), weighting, eta, shift, boost};
  return find_or_add(plan.channels[int(channel)].radials, radial, [&](const Radial& known) {
    return known.form == form && known.cutoff == radial.cutoff && known.weighting == weighting &&
           known.eta == eta && known.shift == shift && known.boost == boost;
  });
}

int gaussian_index(ElementPlan& plan, double channel, const FunctionRow& row) {
  return radial_index(plan, channel, row.weighting, Radial::kGaussian, row.cutoff, row.eta,
                      row.shift);
}

bool is_radial(const FunctionRow& row) {
  return row.kind <= FunctionRow::kG3 || row.kind == FunctionRow::kCompact;
}

void validate_windows(const FunctionRow& row) {
  checked_index(row.eta - int(CutoffShape::kExponential), 5, "a compact shape's code, less 4,");
  checked_index(row.second_eta, 2, "the asymmetry");
  require(row.cutoff - row.shift >= 1e-3, "a compact function must start below its cutoff");
  if (is_radial(row)) return;
  const double left = row.zeta, right = row.lambda, centre = (left + right) / 2;
  require(right - left >= 1e-3 && right - left <= 360, "angles must rise, by at most 360 degrees");
  require((left >= 0 || std::abs(centre) < 1e-9) && (right <= 180 || std::abs(centre - 180) < 1e-9),
          "angles that reach beyond 0 or 180 degrees must be centred there");
}

void validate(const FunctionRow& row, int n_elements, int n_channels) {
  checked_index(row.centre, n_elements, "centre element");
  checked_index(row.kind - 1, FunctionRow::kCompactWide, "function kind");
  checked_index(row.channel, n_channels, "neighbour element");
  checked_index(row.second_channel, n_channels, "neighbour element");
  require(row.cutoff > 0 && row.cutoff <= kMaxCutoff, "a cutoff must lie in (0, 50] Angstrom");
  for (double eta : {row.eta, row.second_eta}) {
    require(eta >= 0 && eta <= 1e6, "eta and kappa must lie in [0, 1e6]");
  }
  for (double shift : {row.shift, row.second_shift}) {
    require(std::abs(shift) <= kMaxCutoff, "a shift must lie in [-50, 50] Angstrom");
  }
  if (row.kind == FunctionRow::kLegendre) checked_index(row.zeta, kMaxDegree + 1, "degree");
  if (row.kind == FunctionRow::kG4 || row.kind == FunctionRow::kG5) {
    require(row.zeta >= 1 && row.zeta <= 1024, "zeta must lie in [1, 1024]");
    require(std::abs(row.lambda) <= 1, "lambda must lie in [-1, 1]");
  }
  if (row.kind >= FunctionRow::kCompact) validate_windows(row);
}

void name_weightings(FunctionRow& row) {
  require(row.kind <= FunctionRow::kG3 || row.kind == FunctionRow::kLegendre,
          "G4 and G5 take no element weights, nor do compact functions; use Legendre functions");
  row.weighting = int(std::exchange(row.channel, 0));
  row.second_weighting = int(std::exchange(row.second_channel, 0));
}

bool is_separable(const FunctionRow& row) {
  return row.kind == FunctionRow::kLegendre ||
         (row.kind == FunctionRow::kG5 && row.zeta == std::floor(row.zeta) &&
          row.zeta <= kMaxDegree && row.boost == 0);
}

// Coefficients of 2 ((1 + lambda x) / 2)^zeta in the Legendre polynomials of x.
std::vector<double> legendre_expansion(int zeta, double lambda) {
  std::vector<double> series{2.0};
  for (int power = 1; power <= zeta; ++power) {
    std::vector<double> next(power + 1);
    for (int l = 0; l < power; ++l) {  // (2l + 1) x P_l = (l + 1) P_(l+1) + l P_(l-1)
      const double half = series[l] / 2, carried = half * lambda / (2 * l + 1);
      next[l] += half;
      next[l + 1] += carried * (l + 1);
      if (l > 0) next[l - 1] += carried * l;
    }
    series = next;
  }
  return series;
}

void add_products(ElementPlan& plan, const FunctionRow& row, int column) {
  const int a = int(row.channel), b = int(row.second_channel), degree = int(row.zeta);
  const int first = gaussian_index(plan, a, row);
  plan.degree = std::max(plan.degree, degree);
  if (row.kind == FunctionRow::kLegendre) {
    const int second = radial_index(plan, b, row.second_weighting, Radial::kGaussian, row.cutoff,
                                    row.second_eta, row.second_shift);
    plan.products.push_back({column, a, first, b, second, degree, 1.0});
    return;
  }
  const int second = gaussian_index(plan, b, row);
  const std::vector<double> series = legendre_expansion(degree, row.lambda);
  for (int l = 0; l <= degree; ++l) {
    plan.products.push_back({column, a, first, b, second, l, series[l] / (a == b ? 2 : 1)});
  }
}

// Products within one channel include j = k, which G5 leaves out.
void remove_self_term(ElementPlan& plan, const FunctionRow& row, int column) {
  if (row.kind != FunctionRow::kG5 || row.channel != row.second_channel) return;
  const int square =
      radial_index(plan, row.channel, -1, Radial::kSquaredGaussian, row.cutoff, row.eta, row.shift);
  plan.sums.push_back(
      {column, int(row.channel), square, -std::pow((1 + row.lambda) / 2, row.zeta)});
}

Window window_between(const FunctionRow& row, double left, double right, bool asymmetric) {
  return {CutoffShape(int(row.eta)), asymmetric, (left + right) / 2, 2 / (right - left)};
}

int window_index(ElementPlan& plan, int channel, const FunctionRow& row) {
  const Window window = window_between(row, row.shift, row.cutoff, row.second_eta != 0);
  const Radial radial{Radial::kWindow, cutoff_index(plan, row.cutoff), -1, 0, 0, 0, window};
  return find_or_add(plan.channels[channel].radials, radial,
                     [&](const Radial& known) { return known.window == window; });
}

void add_compact(ElementPlan& plan, const FunctionRow& row, int column) {
  const int a = int(std::min(row.channel, row.second_channel));
  const int b = int(std::max(row.channel, row.second_channel));
  const CompactGroup wanted{a, b, row.kind == FunctionRow::kCompactNarrow, {}, {}};
  CompactGroup& group = plan.compact[find_or_add(plan.compact, wanted, [&](const auto& known) {
    return known.channel_a == a && known.channel_b == b && known.closed == wanted.closed;
  })];
  constexpr double kDegree = M_PI / 180;
  const Window angles = window_between(row, row.zeta * kDegree, row.lambda * kDegree, false);
  const int angular =
      find_or_add(group.angulars, angles, [&](const Window& known) { return known == angles; });
  const int first = window_index(plan, a, row), second = window_index(plan, b, row);
  const CompactGroup::Shell shell{plan.channels[a].radials[first].window, first, second, {}};
  const int index =
      find_or_add(group.shells, shell, [&](const auto& known) { return known.radial_a == first; });
  group.shells[index].terms.push_back({angular, column, row.factor});
}

void add_sum(ElementPlan& plan, const FunctionRow& row, int column) {
  if (row.kind == FunctionRow::kCompact) {
    const int channel = int(row.channel);
    plan.sums.push_back({column, channel, window_index(plan, channel, row), row.factor});
    return;
  }
  const Radial::Form form = row.kind == FunctionRow::kG3 ? Radial::kWave : Radial::kGaussian;
  const double eta = row.kind == FunctionRow::kG1 ? 0.0 : row.eta;
  const int radial =
      radial_index(plan, row.channel, row.weighting, form, row.cutoff, eta, row.shift, row.boost);
  plan.sums.push_back({column, int(row.channel), radial, row.factor});
}

TripletGroup::Angular plan_power(const FunctionRow& row, const TripletGroup::Angular* previous) {
  TripletGroup::Angular angular{row.lambda, row.zeta, row.zeta == std::floor(row.zeta),
                                false,      0,        0};
  if (!angular.integer) return angular;
  angular.continues = previous && previous->integer && previous->lambda == row.lambda;
  int reached = angular.continues ? int(previous->zeta) : 1;
  for (; 2 * reached <= row.zeta; reached *= 2) ++angular.doublings;
  angular.increments = int(row.zeta) - reached;
  return angular;
}

// Rows must arrive in order of lambda, then zeta, so that each power can build on the last.
void add_triplet(ElementPlan& plan, const FunctionRow& row, int column) {
  const int a = int(std::min(row.channel, row.second_channel));
  const int b = int(std::max(row.channel, row.second_channel));
  const TripletGroup wanted{a,  b, cutoff_index(plan, row.cutoff), row.kind == FunctionRow::kG4, {},
                            {}, {}};
  TripletGroup& group = plan.triplets[find_or_add(plan.triplets, wanted, [&](const auto& known) {
    return known.channel_a == a && known.channel_b == b && known.cutoff == wanted.cutoff &&
           known.closed == wanted.closed;
  })];
  const auto power = plan_power(row, group.angulars.empty() ? nullptr : &group.angulars.back());
  const int angular = find_or_add(group.angulars, power, [&](const auto& known) {
    return known.lambda == row.lambda && known.zeta == row.zeta;
  });
  const TripletGroup::Envelope envelope{row.eta, row.shift, row.boost + std::log(row.factor), {}};
  const int index = find_or_add(group.envelopes, envelope, [&](const auto& known) {
    return known.eta == row.eta && known.shift == row.shift && known.boost == envelope.boost;
  });
  group.envelopes[index].angulars.push_back(angular);
  int n_terms = 0;
  for (int e = 0; e <= index; ++e) n_terms += int(group.envelopes[e].angulars.size());
  group.columns.insert(group.columns.begin() + n_terms - 1, column);
}

void list_factors(ElementPlan& plan) {
  std::map<std::pair<int, int>, std::vector<Factor::Partner>> partners;
  for (const ProductTerm& term : plan.products) {
    const int a = plan.factor_index(term.degree, term.channel_a, term.radial_a);
    const int b = plan.factor_index(term.degree, term.channel_b, term.radial_b);
    partners[{term.degree, a}].push_back({b, term.column, term.coefficient * (a == b ? 2 : 1)});
    if (a != b) partners[{term.degree, b}].push_back({a, term.column, term.coefficient});
  }
  for (const auto& [key, own] : partners) plan.factors.push_back({key.first, key.second, own});
}

void list_bands(ElementPlan& plan) {
  for (int degree = 1; degree <= plan.degree; ++degree) {
    std::vector<int> counts(plan.channels.size());
    for (const ProductTerm& term : plan.products) {
      if (term.degree < degree) continue;
      counts[term.channel_a] = std::max(counts[term.channel_a], term.radial_a + 1);
      counts[term.channel_b] = std::max(counts[term.channel_b], term.radial_b + 1);
    }
    for (std::size_t c = 0; c < counts.size(); ++c) {
      std::vector<Band>& bands = plan.channels[c].bands;
      if (!bands.empty() && bands.back().n_densities == counts[c]) {
        bands.back().end = padded_harmonics(degree);
      } else if (counts[c] > 0) {
        bands.push_back({padded_harmonics(degree - 1), padded_harmonics(degree), counts[c]});
      }
    }
  }
}

// A function that pools elements is a sum of one for each element, or each pair of them.
std::vector<FunctionRow> parts_of(FunctionRow row, int n_channels,
                                  const std::vector<double>& weights) {
  if (row.channel < n_channels && row.second_channel < n_channels) return {row};
  require(row.channel == n_channels && (is_radial(row) || row.second_channel == n_channels),
          "a function pools the elements of both neighbours, or of neither");
  std::vector<FunctionRow> parts;
  for (int a = 0; a < n_channels; ++a) {
    for (int b = a; b < (is_radial(row) ? a + 1 : n_channels); ++b) {
      row.channel = a, row.second_channel = b;
      row.factor = weights[a] * (is_radial(row) ? 1 : weights[b]);
      parts.push_back(row);
    }
  }
  return parts;
}

ElementPlan plan_element(const std::vector<FunctionRow>& rows, int n_channels,
                         const std::vector<double>& pooled_weights) {
  require(!rows.empty(), "every element needs at least one function");
  ElementPlan plan;
  plan.size = int(rows.size());
  plan.channels.resize(n_channels);

  // Separable functions go first, so that their radials lead each channel's list.
  for (int column = 0; column < plan.size; ++column) {
    if (is_separable(rows[column])) add_products(plan, rows[column], column);
  }
  for (Channel& channel : plan.channels) channel.n_densities = int(channel.radials.size());

  std::vector<int> triplet_columns;
  for (int column = 0; column < plan.size; ++column) {
    const FunctionRow& row = rows[column];
    if (is_separable(row)) {
      remove_self_term(plan, row, column);
    } else if (is_radial(row) || row.kind > FunctionRow::kCompact) {
      for (const FunctionRow& part : parts_of(row, n_channels, pooled_weights)) {
        (is_radial(row) ? add_sum : add_compact)(plan, part, column);
      }
    } else {
      triplet_columns.push_back(column);
    }
  }
  std::stable_sort(triplet_columns.begin(), triplet_columns.end(), [&](int a, int b) {
    return std::tie(rows[a].lambda, rows[a].zeta) < std::tie(rows[b].lambda, rows[b].zeta);
  });
  for (int column : triplet_columns) {
    for (const FunctionRow& part : parts_of(rows[column], n_channels, pooled_weights)) {
      add_triplet(plan, part, column);
    }
  }

  for (Channel& channel : plan.channels) {
    channel.first_radial = plan.n_radials;
    channel.first_density = plan.n_densities;
    plan.n_radials += int(channel.radials.size());
    plan.n_densities += channel.n_densities;
    plan.widest_channel = std::max(plan.widest_channel, int(channel.radials.size()));
  }
  list_factors(plan);
  list_bands(plan);
  plan.reach = *std::max_element(plan.cutoffs.begin(), plan.cutoffs.end());
  return plan;
}

}  // namespace

int checked_index(double value, int count, const char* what) {
  if (!(value >= 0 && value < count && value == std::floor(value))) {
    throw std::invalid_argument(std::string(what) + " must be a whole number from 0 to " +
                                std::to_string(count - 1));
  }
  return int(value);
}

Descriptor::Descriptor(int n_elements, int size, double cutoff)
    : cutoff_shape(CutoffShape::kHard),
      cutoff_alpha(0),
      channel_of_element(n_elements),
      plans(n_elements),
      reach(cutoff),
      width(size) {
  for (ElementPlan& plan : plans) plan.size = size, plan.reach = cutoff, plan.channels.resize(1);
}

Descriptor::Descriptor(const double* table, int n_rows, int n_elements, bool element_blind,
                       int shape, double alpha, std::vector<double> element_weights)
    : cutoff_shape(CutoffShape(checked_index(shape, int(CutoffShape::kCount), "cutoff shape"))),
      cutoff_alpha(alpha),
      weights(std::move(element_weights)) {
  require(n_elements >= 1 && n_elements <= kMaxElements, "there must be 1 to 118 elements");
  require(n_rows <= kMaxFunctions, "there must be at most 20000 functions");
  require(alpha >= 0 && alpha < 1, "the cutoff's alpha must lie in [0, 1)");
  if (cutoff_shape == CutoffShape::kTanh || cutoff_shape == CutoffShape::kTanhNormalised) {
    cutoff_alpha = 0;  // These shapes have no flat inner part.
  }
  if (!element_blind && !weights.empty()) {
    pooled_weights_ = std::exchange(weights, {});
    require(int(pooled_weights_.size()) == n_elements, "pooled elements need one weight each");
    for (double weight : pooled_weights_) {
      require(weight > 0 && weight <= 1e3, "a pooled element's weight must lie in (0, 1000]");
    }
  }
  n_weightings = int(weights.size() / n_elements);
  require(weights.size() % n_elements == 0 && n_weightings <= kMaxElements,
          "there must be at most 118 weightings, each with a weight for every element");
  for (double weight : weights) require(std::abs(weight) <= 1e3, "a weight must lie within 1000");
  const int n_channels = element_blind ? 1 : n_elements;
  rows_.resize(n_elements);
  for (int index = 0; index < n_rows; ++index) {
    FunctionRow row;
    constexpr std::size_t size = FunctionRow::kColumns * sizeof(double);
    static_assert(offsetof(FunctionRow, boost) == size);
    std::memcpy(static_cast<void*>(&row), table + index * FunctionRow::kColumns, size);
    const bool may_pool = !pooled_weights_.empty() && row.kind != FunctionRow::kG5 &&
                          row.kind != FunctionRow::kLegendre;
    validate(row, n_elements, std::max(n_channels + may_pool, n_weightings));
    if (n_weightings > 0) name_weightings(row);
    rows_[int(row.centre)].push_back(row);
  }
  for (int element = 0; element < n_elements; ++element) {
    channel_of_element.push_back(element_blind ? 0 : element);
    plans.push_back(plan_element(rows_[element], n_channels, pooled_weights_));
    reach = std::max(reach, plans.back().reach);
    width = std::max(width, plans.back().size);
  }
}

std::vector<double> Descriptor::boost(int element, const std::vector<double>& gains) {
  constexpr double kHugeWeight = 1e12;
  std::vector<FunctionRow>& rows = rows_[element];
  // Functions with one envelope keep sharing it, so all take the smallest of their factors.
  std::map<std::tuple<double, double, double>, double> smallest;
  const auto envelope = [&](int k) { return std::tuple(rows[k].kind, rows[k].eta, rows[k].shift); };
  std::vector<int> boosted;
  for (int k = 0; k < int(rows.size()); ++k) {
    const double kind = rows[k].kind;
    const bool gaussian =
        kind == FunctionRow::kG2 || kind == FunctionRow::kG4 || kind == FunctionRow::kG5;
    if (!gaussian || gains[k] < kHugeWeight) continue;
    boosted.push_back(k);
    double& factor = smallest.try_emplace(envelope(k), gains[k]).first->second;
    factor = std::min(factor, gains[k]);
  }
  std::vector<double> factors(rows.size(), 1.0);
  for (int k : boosted) {
    const double shared = smallest[envelope(k)];
    rows[k].boost = std::floor(std::log(gains[k] < shared * kHugeWeight ? shared : gains[k]));
    factors[k] = std::exp(rows[k].boost);
  }
  plans[element] = plan_element(rows, int(plans[element].channels.size()), pooled_weights_);
  return factors;
}

}  // namespace uqpot
