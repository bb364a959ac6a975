// Fixed symmetry functions, as kernels in which a thread takes a centre.
#pragma once

#include "cuda/fixed/moments.hpp"
#include "cuda/fixed/triplets.hpp"
#include "cuda/scatter.hpp"

namespace uqpot::cuda {

template <class Real>
struct FixedArrays {
  Span<typename Tables<Real>::Plan> plans;
  const int* channel_of_element;
  const Point* points;
  int n_radials, n_harmonics;
  Rows<Polar<Real>> pulls;
  Rows<math::Sloped<Real>> tapers;
  Rows<Real> own, other, powers;

  UQPOT_MEMBER Environment<Real> environment(const Tile<Real>& tile, int row) const {
    const int element = points[tile.first + row].element;
    return {&plans[element],  tile.sizes[row], element * plans.size, channel_of_element,
            tile.polars[row], pulls[row],      tile.links[row],      tapers[row]};
  }
  UQPOT_MEMBER Moments<Real> moments(int row) const {
    return {{own[row], own[row] + n_radials, n_harmonics},
            {other[row], other[row] + n_radials, n_harmonics}};
  }
  UQPOT_MEMBER Triplets<Real> triplets(int row) const {
    return {powers[row], powers[row] + powers.width / 2};
  }
};

enum class Pass { kValues, kPulls, kChanges };

// A pass runs for the moments, which starts it, and then for any triplets.
template <class Real, Pass P, bool OfTriplets>
struct FixedPass {
  Tile<Real> tile;
  FixedArrays<Real> arrays;
  Rows<Real> values;  // or their seeds, or their changes
  const Position* tangents;

  UQPOT_MEMBER void operator()(Thread thread) const {
    const int row = thread.index;
    if (tile.sizes[row] < 0) return;
    const Environment<Real> around = arrays.environment(tile, row);
    if constexpr (OfTriplets) {
      add(arrays.triplets(row), around, values[row]);
    } else {
      start(around, row);
      add(arrays.moments(row), around, values[row]);
    }
  }

  UQPOT_MEMBER void start(const Environment<Real>& around, int row) const {
    if (P == Pass::kValues) around.set_tapers();
    for (int k = 0; P != Pass::kPulls && k < values.width; ++k) values[row][k] = 0;
    for (int slot = 0; P != Pass::kValues && slot < around.n_slots; ++slot) {
      around.pulls[slot] = {};
      if (P != Pass::kChanges) continue;
      const Position step = tangents[around.links[slot].site] - tangents[tile.first + row];
      around.pulls[slot] = around.slots[slot].change(step.as<Real>());
    }
  }

  template <class Part>
  UQPOT_MEMBER static void add(const Part& part, const Environment<Real>& around, Lane<Real> own) {
    if constexpr (P == Pass::kValues) part.add_values(around, own);
    if constexpr (P == Pass::kPulls) part.add_pulls(around, own);
    if constexpr (P == Pass::kChanges) part.add_changes(around, own);
  }
};

// Left to itself, the compiler would spill a few numbers to fit more blocks.
template <Pass P>
constexpr int kResidentBlocks<FixedPass<float, P, true>> = 4;

// Scatter's source.
template <class Real>
struct StoredPulls {
  Rows<Polar<Real>> pulls;

  UQPOT_MEMBER int stage(Thread thread) const { return thread.index / kTeam; }
  UQPOT_MEMBER Polar<Real> pull(int row, int slot, const Polar<Real>&, int) const {
    return pulls[row][slot];
  }
};

template <class Real>
class FixedStages final : public Stages<Real> {
 public:
  FixedStages(const Descriptor& descriptor, Uploader& uploader) {
    arrays_.plans = PlanUploader<Real>{uploader}.plans(descriptor);
    arrays_.channel_of_element = uploader(descriptor.channel_of_element).items;
    for (const ElementPlan& plan : descriptor.plans) {
      arrays_.n_radials = std::max(arrays_.n_radials, plan.n_radials);
      arrays_.n_harmonics = std::max(arrays_.n_harmonics, plan.degree * (plan.degree + 2));
      n_densities_ = std::max(n_densities_, plan.n_densities);
      n_cutoffs_ = std::max(n_cutoffs_, int(plan.cutoffs.size()));
      for (const TripletGroup& group : plan.triplets) {
        n_angulars_ = std::max(n_angulars_, int(group.angulars.size()));
      }
    }
  }

  void deal(Dealer& dealer, int capacity) override {
    const int size = arrays_.n_radials + n_densities_ * arrays_.n_harmonics;
    arrays_.pulls = dealer.rows<Polar<Real>>(capacity);
    arrays_.tapers = dealer.rows<math::Sloped<Real>>(capacity * n_cutoffs_);
    arrays_.own = dealer.rows<Real>(size), arrays_.other = dealer.rows<Real>(size);
    arrays_.powers = dealer.rows<Real>(2 * n_angulars_);
  }

  void set_values(const Tile<Real>& tile, const List& list, int, Rows<Real> values,
                  Stream stream) override {
    arrays_.points = list.points;
    run<Pass::kValues>(tile, values, nullptr, stream);
  }

  void scatter(const Tile<Real>& tile, Rows<Real> seeds, const Sinks& sinks,
               Stream stream) override {
    run<Pass::kPulls>(tile, seeds, nullptr, stream);
    launch(Scatter<Real, StoredPulls<Real>>{tile, {arrays_.pulls}, sinks}, {tile.count * kTeam},
           stream);
  }

  // After set_values, replaces them by their changes along the sites' tangents.
  void set_changes(const Tile<Real>& tile, const double* tangents, Rows<Real> values,
                   Stream stream) {
    run<Pass::kChanges>(tile, values, reinterpret_cast<const Position*>(tangents), stream);
  }

 private:
  template <Pass P>
  void run(const Tile<Real>& tile, Rows<Real> values, const Position* tangents, Stream stream) {
    launch(FixedPass<Real, P, false>{tile, arrays_, values, tangents}, {tile.count}, stream);
    if (n_angulars_ == 0) return;
    launch(FixedPass<Real, P, true>{tile, arrays_, values, tangents}, {tile.count}, stream);
  }

  FixedArrays<Real> arrays_{};
  int n_densities_ = 0, n_cutoffs_ = 0, n_angulars_ = 0;
};

}  // namespace uqpot::cuda
