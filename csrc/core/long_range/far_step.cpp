#include "core/long_range/far_step.hpp"

#include "math/spread.hpp"

namespace uqpot {
namespace {

template <class Visit>
void for_each_centre(const Far& far, Visit visit) {
  for (int structure = 0; structure < far.n_structures; ++structure) {
    const Members& atoms = far.structures[structure].atoms;
    for (int k = 0; k < atoms.count; ++k) visit(structure, atoms[k]);
  }
}

}  // namespace

// Monte Carlo changes elements and counts without notice, so the sums are never kept.
void FarStep::to_charges(const Given& given, int fit, double* gains) {
  given.host.sum_onto_owners(gains, 1);
  const std::vector<double>& fixed = given.terms.fits[fit].fixed;
  for (int index = 0; index < given.far.n_structures; ++index) {
    const auto& [lattice, atoms, total] = given.far.structures[index];
    struct Sums {
      double charge, atoms;
    } own{0, double(atoms.count)}, all{};
    for (int k = 0; k < atoms.count; ++k)
      own.charge += gains[atoms[k]] += fixed[given.elements[atoms[k]]];
    for (const Sums& each : of_all(given.far.ranks, std::vector{own})) {
      all.charge += each.charge, all.atoms += each.atoms;
    }
    const double missing = total.value_or(given.terms.total_charge) - all.charge;
    const double shift = missing / std::max(all.atoms, 1.0);
    for (int k = 0; k < atoms.count; ++k) gains[atoms[k]] += shift;
  }
}

void FarStep::run(const Given& given, const FarSums& sums) {
  const auto& [terms, far, elements, host, fine, threads] = given;
  n_fits_ = sums.n_fits;
  virials_.assign(9 * std::size_t(far.n_structures) * n_fits_, 0.0);
  sources_.resize(sums.n_sites + 1);
  for (int fit = sums.first_fit; fit < n_fits_; ++fit) {
    FarSums::Fit own = sums[fit];
    const LongRange::Fit& term = terms.fits[fit];
    if (term.share.weight == 0) own.virials = own.offsets = nullptr;
    if (terms.coulomb) {
      to_charges(given, fit, own.potentials);
      double* const charges = far.charges;
      for_each_centre(far, [&](int, std::size_t site) {
        sources_[site] = own.potentials[site];
        if (charges) charges[site] += term.share.weight * sources_[site];
      });
      add_term(given, *terms.coulomb, fit, own);
      host.copy_to_ghosts(own.potentials, 1);
      if (own.offsets) host.copy_to_ghosts(own.offsets, 3);
    }
    if (terms.dispersion) {
      for_each_centre(
          far, [&](int, std::size_t site) { sources_[site] = term.roots[given.elements[site]]; });
      potentials_.resize(sources_.size());
      own.potentials = potentials_.data(), own.offsets = nullptr;  // Its sources never change.
      add_term(given, *terms.dispersion, fit, own);
    }
  }
}

void FarStep::add_term(const Given& given, PairLaw law, int fit, const FarSums::Fit& sums) {
  const Far& far = given.far;
  for (int index = 0; index < far.n_structures; ++index) {
    const WholeStructure& own = far.structures[index];
    solver_.solve({own.lattice, own.atoms, far.positions, sources_.data(), law, given.fine,
                   given.threads, far.ranks},
                  {sums.potentials, sums.forces, wants_virial ? virial_of(index, fit) : nullptr,
                   sums.virials, sums.offsets});
  }
  for_each_centre(far, [&](int, std::size_t site) {
    sums.energies[site] += sources_[site] * sums.potentials[site] / 2;
  });
}

void FarStep::leave_out_moments(const Far& far, const FarSums& sums) {
  for (int fit = 0; fit < n_fits_; ++fit) {
    const double* const forces = sums[fit].forces;
    for_each_centre(far, [&](int structure, std::size_t site) {
      double* const virial = virial_of(structure, fit);
      for (int a = 0; a < 9; ++a)
        virial[a] -= far.positions[3 * site + a / 3] * forces[3 * site + a % 3];
    });
  }
}

std::vector<double> FarStep::virial(const LongRange& terms, int structure) const {
  std::vector<double> total(9);
  for (int k = 0; k < 9 * n_fits_; ++k) {
    total[k % 9] += terms.fits[k / 9].share.weight * virials_[9 * structure * n_fits_ + k];
  }
  return total;
}

std::vector<double> FarStep::channel_virials(const LongRange& terms, int structure,
                                             int n_channels) const {
  std::vector<double> found(9 * n_channels);
  int n_networks = 0;
  for (int fit = 0; fit < n_fits_; ++fit) {
    for (; terms.fits[fit].share.channels.has(n_networks); ++n_networks) {
      std::copy_n(&virials_[9 * (structure * n_fits_ + fit)], 9, &found[9 * n_networks]);
    }
  }
  for (int a = 0; n_networks > 0 && a < 9; ++a) math::to_departures(&found[a], n_networks, 9);
  return found;
}

double FarStep::bytes() const {
  return solver_.bytes() + double(sources_.capacity() + potentials_.capacity()) * sizeof(double);
}

}  // namespace uqpot
