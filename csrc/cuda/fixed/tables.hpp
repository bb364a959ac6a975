// The plans of fixed functions, copied to the device as plain arrays.
#pragma once

#include "core/model/descriptor.hpp"
#include "cuda/runtime.hpp"
#include "math/fixed/radial.hpp"

namespace uqpot::cuda {

// These mirror the types in core/model/descriptor.hpp.
template <class Real>
struct Tables {
  struct Radial {
    uqpot::Radial::Form form;
    int channel, cutoff;
    int density, degree;  // The degree is 0 when it is not expanded in harmonics.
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
    Span<math::Cutoff<Real>> cutoffs;
    Span<Radial> radials;
    Span<Sum> sums;
    Span<Product> products;
    Span<Group> groups;
  };
};

template <class Real>
struct PlanUploader {
  using T = Tables<Real>;
  Uploader& upload;

  Span<typename T::Plan> plans(const Descriptor& descriptor) {
    const Real* weights = upload.as<Real>(descriptor.weights);
    return upload(descriptor.plans,
                  [&](const ElementPlan& own) { return plan(descriptor, own, weights); });
  }

  // The highest that any product takes of one radial function.
  static int degree_of(const ElementPlan& plan, int channel, int radial) {
    int degree = 0;
    for (const ProductTerm& term : plan.products) {
      const bool takes = (term.channel_a == channel && term.radial_a == radial) ||
                         (term.channel_b == channel && term.radial_b == radial);
      if (takes) degree = std::max(degree, term.degree);
    }
    return degree;
  }

  typename T::Plan plan(const Descriptor& descriptor, const ElementPlan& own, const Real* weights) {
    std::vector<typename T::Radial> radials;
    for (int c = 0; c < int(own.channels.size()); ++c) {
      const Channel& channel = own.channels[c];
      for (int k = 0; k < int(channel.radials.size()); ++k) {
        const Radial& radial = channel.radials[k];
        if (radial.form == Radial::kWindow) {
          throw DeviceError("Compact symmetry functions do not run on a GPU. Use device cpu");
        }
        const int density = channel.first_density + k;
        const Real* row =
            radial.weighting < 0 ? nullptr : weights + radial.weighting * descriptor.plans.size();
        radials.push_back({radial.form, c, radial.cutoff, density, degree_of(own, c, k),
                           Real(radial.eta), Real(radial.shift), Real(radial.boost), row});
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
};

}  // namespace uqpot::cuda
