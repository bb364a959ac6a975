// A descriptor's plans and a model's networks, copied to the device as plain arrays.
#pragma once

#include <vector>

#include "core/model.hpp"
#include "cuda/runtime.hpp"
#include "math/heads.hpp"
#include "math/radial.hpp"

namespace uqpot::cuda {

template <class T>
struct Span {
  const T* items;
  int size;

  constexpr const T& operator[](int index) const { return items[index]; }
  constexpr const T* begin() const { return items; }
  constexpr const T* end() const { return items + size; }
};

// These mirror the types in core/descriptor.hpp and core/model.hpp.
template <class Real>
struct Tables {
  struct Radial {
    uqpot::Radial::Form form;
    int channel, cutoff;
    int density;  // -1 when it is not expanded in harmonics
    Real eta, shift, boost;
    const Real* weights;  // by the neighbour's element, or null
  };
  struct Sum {
    int column, radial;
    Real coefficient;
  };
  struct Product {
    int column, degree, a, b;  // see ElementPlan::factor_index
    Real coefficient;
  };
  struct Envelope {
    Real eta, shift, boost;
    Span<int> angulars, columns;
  };
  struct Group {
    int channel_a, channel_b, cutoff;
    bool closed;
    Span<TripletGroup::Angular> angulars;
    Span<Envelope> envelopes;
  };
  struct Plan {
    int size, n_densities;
    double reach;
    Span<math::Cutoff<Real>> cutoffs;
    Span<Radial> radials;
    Span<Sum> sums;
    Span<Product> products;
    Span<Group> groups;
  };
  struct Fit {
    const Real *table, *mix;
  };
  struct Learned {
    LearnedShape shape;
    const CubicTerm<Real>* terms;
    const int* ends;
    Span<Fit> fits;
  };
  struct Matrix {
    int n_outputs, n_inputs;
    const Real* rows;
  };
  struct Network {
    Span<Matrix> layers;
    Span<Activation> activations;
    Matrix readout;
  };
  struct Element {
    double reference_energy;
    Span<Real> shift;
    Span<Network> networks;
    Matrix novelty;
  };
};

// Owns what it uploads.
template <class Real>
class Uploader {
 public:
  using T = Tables<Real>;

  template <class Item>
  Span<Item> upload(const std::vector<Item>& items) {
    const char* bytes = reinterpret_cast<const char*>(items.data());
    char* copy = buffers_.emplace_back().upload(bytes, items.size() * sizeof(Item), Stream{});
    return {reinterpret_cast<const Item*>(copy), int(items.size())};
  }

  template <class Item, class Convert>
  auto upload(const std::vector<Item>& items, Convert convert) {
    std::vector<decltype(convert(items[0]))> converted;
    for (const Item& item : items) converted.push_back(convert(item));
    return upload(converted);
  }

  Span<typename T::Plan> plans(const Descriptor& descriptor) {
    const Real* weights = reals(descriptor.weights).items;
    return upload(descriptor.plans,
                  [&](const ElementPlan& own) { return plan(descriptor, own, weights); });
  }

  typename T::Learned learned(const Learned& own) {
    const auto fits = upload(own.fits, [&](const LearnedFit& fit) {
      return typename T::Fit{reals(fit.table).items, reals(fit.mix).items};
    });
    return {own.shape, upload(own.gaunt.terms_as<Real>()).items, upload(own.gaunt.ends).items,
            fits};
  }

  Span<typename T::Element> elements(const Model& model) {
    return upload(model.elements, [&](const ElementModel& element) {
      const auto networks = upload(element.networks, [&](const Network& network) {
        const auto layers = upload(network.layers, [&](const Affine& map) { return matrix(map); });
        return typename T::Network{layers, upload(network.activations), matrix(network.readout)};
      });
      return typename T::Element{element.reference_energy, reals(element.shift), networks,
                                 matrix(element.novelty)};
    });
  }

 private:
  Span<Real> reals(const std::vector<double>& values) {
    return upload(values, [](double value) { return Real(value); });
  }

  typename T::Matrix matrix(const Affine& map) {
    return {map.n_outputs, map.n_inputs, reals(map.rows).items};
  }

  typename T::Plan plan(const Descriptor& descriptor, const ElementPlan& own, const Real* weights) {
    std::vector<typename T::Radial> radials;
    for (int c = 0; c < int(own.channels.size()); ++c) {
      const Channel& channel = own.channels[c];
      for (int k = 0; k < int(channel.radials.size()); ++k) {
        const Radial& radial = channel.radials[k];
        const int density =
            k < channel.n_densities && own.degree > 0 ? channel.first_density + k : -1;
        const Real* row =
            radial.weighting < 0 ? nullptr : weights + radial.weighting * descriptor.plans.size();
        radials.push_back({radial.form, c, radial.cutoff, density, Real(radial.eta),
                           Real(radial.shift), Real(radial.boost), row});
      }
    }
    const auto cutoff = [&](double radius) {
      return math::Cutoff<Real>(descriptor.cutoff_shape, radius, descriptor.cutoff_alpha);
    };
    const auto sum = [&](const SumTerm& term) {
      return typename T::Sum{term.column, own.factor_index(0, term.channel, term.radial),
                             Real(term.coefficient)};
    };
    const auto product = [&](const ProductTerm& term) {
      return typename T::Product{
          term.column, term.degree, own.factor_index(term.degree, term.channel_a, term.radial_a),
          own.factor_index(term.degree, term.channel_b, term.radial_b), Real(term.coefficient)};
    };
    return {own.size,
            own.n_densities,
            own.reach,
            upload(own.cutoffs, cutoff),
            upload(radials),
            upload(own.sums, sum),
            upload(own.products, product),
            upload(own.triplets, [&](const TripletGroup& each) { return group(each); })};
  }

  typename T::Group group(const TripletGroup& own) {
    const int* columns = upload(own.columns).items;
    const auto envelopes = upload(own.envelopes, [&](const TripletGroup::Envelope& each) {
      const Span<int> angulars = upload(each.angulars);
      return typename T::Envelope{Real(each.eta),
                                  Real(each.shift),
                                  Real(each.boost),
                                  angulars,
                                  {std::exchange(columns, columns + angulars.size), angulars.size}};
    });
    return {own.channel_a, own.channel_b, own.cutoff, own.closed, upload(own.angulars), envelopes};
  }

  std::vector<Buffer<char>> buffers_;
};

}  // namespace uqpot::cuda
