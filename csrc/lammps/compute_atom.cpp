#include "compute_atom.hpp"

#include <algorithm>
#include <cmath>

#include "atom.h"
#include "error.h"
#include "update.h"

namespace LAMMPS_NS {

SigmaPart::SigmaPart(const std::string& keyword, const std::string& stem)
    : epistemic(keyword == stem || keyword == stem + "_epistemic"),
      aleatoric(keyword == stem || keyword == stem + "_aleatoric") {}

void SigmaPart::require_of(const uqpot::Engine& engine, Error* error) const {
  const bool has_members = engine.spread().members > 0, has_variance = engine.spread().has_variance;
  if (!has_members && !has_variance) {
    error->all(FLERR, "This uqpot model has no uncertainty. Add it with 'uqpot calibrate'");
  }
  if (!aleatoric && !has_members) {
    error->all(FLERR,
               "This uqpot model has no epistemic part. These methods have one: twin, laplace, "
               "ensemble, dropout, bnn, variational, shallow");
  }
  if (!epistemic && !has_variance) {
    error->all(
        FLERR,
        "This uqpot model has no aleatoric part. These methods have one: twin, laplace, mve, "
        "mdn, bnn, variational");
  }
}

double SigmaPart::reportable(double signal) { return signal < 1e30 ? signal : 1e30; }

double SigmaPart::variance(const uqpot::Variance& parts) const {
  return (epistemic ? parts.epistemic : 0) + (aleatoric ? parts.aleatoric : 0);
}

ComputeUqpotAtom::ComputeUqpotAtom(LAMMPS* lmp, int n_words, char** words)
    : Compute(lmp, n_words, words) {
  constexpr const char* usage =
      "compute uqpot/atom takes one or more of: doubt force_sigma force_sigma_xyz "
      "force_sigma_epistemic force_sigma_aleatoric novelty charge, and then perhaps skip_core";
  skips_core_ = std::string(words[n_words - 1]) == "skip_core" && n_words > 3;
  n_words -= skips_core_;
  if (n_words < 4) error->all(FLERR, usage);
  for (int k = 3; k < n_words; ++k) {
    const std::string keyword = words[k];
    Field field{Field::kSigma, {keyword, "force_sigma"}};
    int width = 1;
    if (keyword == "novelty") {
      field.kind = Field::kNovelty;
    } else if (keyword == "charge") {
      field.kind = Field::kCharge;
    } else if (keyword == "doubt") {
      field.kind = Field::kDoubt;
      signals_.doubt = true;
    } else if (keyword == "force_sigma_xyz") {
      field = {Field::kSigmaXyz, {keyword, keyword}};
      width = 3;
    } else if (keyword == kSpreadKeyword && n_words == 4) {
      field = {Field::kSpread, {keyword, keyword}};
      signals_.spreads = true;
      width = PairUqpot::find(lmp).engine().spread().size();
    } else if (!field.part.epistemic && !field.part.aleatoric) {
      error->all(FLERR, "Unknown keyword '{}': {}", keyword, usage);
    }
    signals_.novelty |= field.kind == Field::kNovelty;
    signals_.sigma |= field.kind != Field::kNovelty && field.kind != Field::kCharge;
    fields_.push_back(field);
    n_columns_ += width;
  }
  peratom_flag = 1;
  size_peratom_cols = n_columns_ > 1 ? n_columns_ : 0;
  timeflag = 1;  // LAMMPS then announces the steps on which this compute is due.
}

void ComputeUqpotAtom::init() {
  if (fields_[0].kind == Field::kSpread) return;  // It may outlive its compute uqpot/energy.
  check_model(PairUqpot::find(lmp));
}

void ComputeUqpotAtom::check_model(const PairUqpot& pair) const {
  if (skips_core_ && !pair.engine().has_core()) {
    error->all(FLERR, "This uqpot model has no repulsive core to skip. Train it with --zbl");
  }
  for (const Field& field : fields_) {
    if (field.kind == Field::kDoubt) {
      pair.require_doubt();
    } else if (field.kind == Field::kCharge) {
      if (pair.engine().has_charges()) continue;
      error->all(FLERR, "This uqpot model has no charges. Train it with --charges");
    } else if (field.kind != Field::kNovelty) {
      field.part.require_of(pair.engine(), error);
    } else if (!pair.engine().has_novelty()) {
      error->all(FLERR, "This uqpot model has no novelty. Add it with 'uqpot calibrate'");
    }
    if (field.kind == Field::kSpread && n_columns_ != pair.engine().spread().size()) {
      error->all(FLERR, "The uqpot model has changed: define compute uqpot/energy again");
    }
  }
}

void ComputeUqpotAtom::compute_peratom() {
  if (!is_initialized()) error->all(FLERR, "compute uqpot/atom needs a run first: add 'run 0'");
  invoked_peratom = update->ntimestep;
  PairUqpot& pair = PairUqpot::find(lmp);
  pair.update_signals(signals_);
  check_model(pair);
  if (signals_.sigma && fields_[0].kind != Field::kSpread && !pair.variances) {
    pair.form_variances();
  }
  const uqpot::Doubt* doubts = signals_.doubt ? pair.doubts() : nullptr;
  const std::vector<double> marks = skips_core_ ? pair.core_marks() : std::vector<double>();
  // Library callers read as many rows as LAMMPS has room for.
  const std::size_t n_rows = std::max(atom->nmax, 1);
  values_.assign(n_rows * n_columns_, 0.0);
  rows_.resize(n_columns_ > 1 ? n_rows : 0);
  for (std::size_t row = 0; row < rows_.size(); ++row) rows_[row] = &values_[row * n_columns_];
  vector_atom = values_.data();
  array_atom = rows_.data();
  for (int site = 0; site < atom->nlocal; ++site) {
    if (skips_core_ && marks[site] > 0) continue;
    if ((atom->mask[site] & groupbit) && pair.element(site) >= 0) {
      fill_row(pair, doubts, site, &values_[std::size_t(site) * n_columns_]);
    }
  }
}

void ComputeUqpotAtom::fill_row(const PairUqpot& pair, const uqpot::Doubt* doubts, int site,
                                double* row) const {
  if (fields_[0].kind == Field::kSpread) {
    std::copy_n(&pair.spreads[std::size_t(site) * n_columns_], n_columns_, row);
    return;
  }
  uqpot::Variance axes[3];
  if (signals_.sigma) std::copy_n(&pair.variances[3 * std::size_t(site)], 3, axes);
  const auto put_sigma = [&](double variance) {
    *row++ = SigmaPart::reportable(std::sqrt(variance) * pair.sigma_factor());
  };
  for (const auto& [kind, part] : fields_) {
    if (kind == Field::kNovelty) {
      *row++ = SigmaPart::reportable(pair.novelty[site]);
    } else if (kind == Field::kCharge) {
      *row++ = pair.charges[site];
    } else if (kind == Field::kDoubt) {
      *row++ = doubts[site].value;
    } else if (kind == Field::kSigmaXyz) {
      for (const uqpot::Variance& axis : axes) put_sigma(part.variance(axis));
    } else {
      put_sigma(part.variance(axes[0]) + part.variance(axes[1]) + part.variance(axes[2]));
    }
  }
}

}  // namespace LAMMPS_NS
