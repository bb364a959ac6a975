// compute uqpot/atom
#pragma once

#include <string>
#include <vector>

#include "compute.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

// Which part of the variance a keyword such as force_sigma_epistemic names.
struct SigmaPart {
  bool epistemic = false, aleatoric = false;

  // Neither part, if `keyword` is not `stem` alone or with a part's name.
  SigmaPart(const std::string& keyword, const std::string& stem);

  void require_of(const uqpot::Engine& engine, Error* error) const;

  // `compute reduce max` would pass over a NaN, and an infinity breaks variable substitution.
  static double reportable(double signal);
  double variance(const uqpot::Variance& parts) const;
};

class ComputeUqpotAtom : public Compute {
 public:
  ComputeUqpotAtom(LAMMPS* lmp, int n_words, char** words);

  void init() override;
  void compute_peratom() override;
  double memory_usage() override { return values_.capacity() * sizeof(double); }

  Signals signals() const { return signals_; }

  // For compute uqpot/energy alone: each atom's whole spread record.
  static constexpr const char* kSpreadKeyword = "_spread";

 private:
  struct Field {
    enum Kind { kSigma, kSigmaXyz, kNovelty, kDoubt, kCharge, kSpread } kind;
    SigmaPart part;
  };

  void check_model(const PairUqpot& pair) const;
  void fill_row(const PairUqpot& pair, const uqpot::Doubt* doubts, int site, double* row) const;

  std::vector<Field> fields_;
  Signals signals_;
  int n_columns_ = 0;
  bool skips_core_ = false;
  std::vector<double> values_;
  std::vector<double*> rows_;
};

}  // namespace LAMMPS_NS
