// pair_style uqpot
#pragma once

#include <memory>
#include <vector>

#include "core/engine.hpp"
#include "pair.h"

namespace LAMMPS_NS {

struct Signals {
  bool sigma = false, novelty = false;
};

class PairUqpot : public Pair {
 public:
  explicit PairUqpot(LAMMPS* lmp);
  ~PairUqpot() override;

  // The one uqpot pair style, with its model loaded. Raises a LAMMPS error otherwise.
  static PairUqpot& find(LAMMPS* lmp);

  void settings(int n_words, char** words) override;
  void coeff(int n_words, char** words) override;
  void init_style() override;
  double init_one(int i, int j) override;
  void compute(int eflag, int vflag) override;
  double memory_usage() override;

  // Makes the signals below those of the last force evaluation, which may have computed them
  // already. Raises a LAMMPS error if the atoms are no longer the ones it saw.
  void update_signals(Signals wanted);

  // Once a compute has exchanged the ghosts' channel forces: see Engine::force_variances.
  void form_variances();

  const uqpot::Engine& engine() const { return *engine_; }
  int element(int site) const { return elements_[site]; }  // -1 for a NULL type

  double energy_unit = 1;  // 1 eV in the run's units
  std::vector<double> novelty, spreads, channel_forces;
  std::vector<uqpot::Variance> variances;  // (owned atoms, 3), of the forces
  bool has_variances = false;

 private:
  void load(const char* path);
  void map_types(char** symbols);
  Signals due_this_step() const;
  bool atoms_unchanged() const;
  uqpot::Sites sites() const;
  void evaluate(uqpot::Outputs outputs, Signals signals);
  void tally(const uqpot::Outputs& outputs);

  std::unique_ptr<uqpot::Engine> engine_;
  bool double_precision_ = false, on_gpu_ = false;
  int threads_ = 0;  // 0 follows LAMMPS
  std::vector<int> element_of_type_;

  // The last force evaluation.
  bool evaluated_ = false;
  int n_owned_ = 0;
  bigint list_builds_ = 0;
  long list_stamp_ = 0;
  Signals computed_;
  std::vector<int> elements_;
  std::vector<double> positions_, forces_, energies_, virials_, centroid_virials_;
};

}  // namespace LAMMPS_NS
