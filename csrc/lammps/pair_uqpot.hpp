// pair_style uqpot. pair_setup.cpp reads its commands, pair_neighbours.cpp decides what the model
// sees, pair_precision.cpp chooses the precision, pair_gpu.cpp runs it on a GPU, pair_scaling.cpp
// follows fix adapt and hybrid/scaled, pair_monte_carlo.cpp serves fix gcmc and fix sgcmc,
// pair_long_range.cpp serves charges and dispersion, and pair_exchange.cpp passes rows between
// atoms and ghosts.
#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/engine.hpp"
#include "far_field.hpp"
#include "local_energies.hpp"
#include "pair.h"

namespace LAMMPS_NS {

struct Signals {
  bool sigma = false, novelty = false;
  bool spreads = false;  // the records that sigma comes from, which a GPU otherwise keeps
  bool doubt = false;    // which brings sigma with it

  void operator|=(const Signals& other) {
    sigma |= other.sigma, novelty |= other.novelty, spreads |= other.spreads, doubt |= other.doubt;
  }
};

// A fix that derives from this gets its signals from the pass that makes the forces.
struct SignalWatcher {
  virtual Signals due(bigint step) const = 0;

 protected:
  ~SignalWatcher() = default;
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
  void finish() override;
  void* extract(const char* name, int& dimensions) override;
  double single(int, int, int, int, double, double, double, double& force_factor) override;
  double memory_usage() override;
  int pack_forward_comm(int count, int* sites, double* buffer, int, int*) override;
  void unpack_forward_comm(int count, int first, double* buffer) override;
  int pack_reverse_comm(int count, int first, double* buffer) override;
  void unpack_reverse_comm(int count, int* owners, double* buffer) override;

  // For fix sgcmc. It overrides a method that LAMMPS has had since 2025.
  double compute_atomic_energy(int site, NeighList* with_ghosts);

  // Makes the signals below those of the last force evaluation, which may have computed them
  // already. Raises a LAMMPS error if the atoms are no longer the ones it saw.
  void update_signals(Signals wanted);

  // See Engine::force_variances. Every rank must call it.
  void form_variances();

  // Raises a LAMMPS error if the model has none.
  void require_doubt() const;

  // By owned atom, for the last force evaluation. It forms the variances too. Every rank must call
  // it.
  const uqpot::Doubt* doubts();

  // After doubts(), on the rank that owns the atom: words to follow its name, such as "is
  // compressed".
  std::string cause(int site);

  // By owned atom, for the last force evaluation: see Engine::mark_cores. Every rank must call it.
  std::vector<double> core_marks();

  // The atoms of each element in use, from a compute count/type. Every rank must call it.
  std::vector<double> element_counts(const std::string& compute_id) const;

  const uqpot::Engine& engine() const { return *engine_; }
  int element(int site) const { return elements_[site]; }  // -1 for a NULL type

  // From the model's sigma to that of the run's forces and energy: its units, and any scaling.
  double sigma_factor() const { return std::abs(factor_ * hybrid_factor_); }
  double energy_unit() const { return energy_unit_; }  // 1 eV in the run's units

  std::optional<double> stated_charge() const { return far_.total_charge; }

  const double* charges = nullptr;  // by owned atom, if the model has them
  double *novelty = nullptr, *spreads = nullptr, *channel_forces = nullptr;
  const uqpot::Variance* variances = nullptr;  // (owned atoms, 3), of the forces, once formed

 private:
  enum class Precision { kAuto, kMixed, kDouble };

  // Of the last force evaluation. The totals are sums that a GPU has made already.
  struct Found : uqpot::Outputs {
    const double *total_energy = nullptr, *strain_gradient = nullptr;
    std::array<double, 9> far_virial{};  // see Far::virial
  };

  class Ghosts final : public uqpot::Exchange {
   public:
    // pair_style hybrid sizes LAMMPS's buffers before the model is read, so wider rows go in parts.
    static constexpr int kMostColumns = 16;

    explicit Ghosts(PairUqpot& pair) : pair_(pair) {}
    void copy_to_ghosts(double* rows, int width) const override;
    void sum_onto_owners(double* rows, int width) const override;

   private:
    template <class Communicate>
    void in_columns(double* rows, int width, Communicate communicate) const;

    PairUqpot& pair_;
  };

  // The part of each site's row that LAMMPS is sending.
  struct Columns {
    double* rows;
    std::size_t stride;
    int width;
  };

  void load(const char* path, char** symbols);
  void map_types(char** symbols);
  void check_masses();
  void widen_ghosts_for_swaps();
  void watch_exchanges();
  void check_exchange();
  void check_heat_flux();
  void init_long_range();
  bool user_excludes_pairs() const;
  void check_hybrid_pairs() const;
  void prepare_long_range();
  uqpot::Far far(bool with_charges);
  bool is_time_step() const;
  void choose_precision();
  bool list_lacks_bonded_pairs() const;
  bool is_left_out(int i, int j) const;
  void list_neighbours();
  bool has_fix_that_excludes() const;
  void warn_of_exclusions();
  double uniform_scale() const;
  double hybrid_factor();
  void choose_centres();
  Signals due_this_step() const;
  bool atoms_unchanged() const;
  uqpot::Sites sites(const NeighList* offered) const;
  Found evaluate(bool with_forces, Signals signals);
  Found evaluate_on_cpu(bool with_forces, Signals signals);
  Found evaluate_on_gpu(bool with_forces, Signals signals);
  bool gpu_can_search() const;
  void reporting_faults(const std::function<void()>& work);
  void tally(const Found& found);

  std::unique_ptr<uqpot::Engine> engine_;
  Precision precision_ = Precision::kAuto;
  bool on_gpu_ = false;
  bool uses_list_ = true;  // LAMMPS's, or else the GPU makes its own
  int threads_ = 0;        // 0 follows LAMMPS
  std::optional<int> member_;
  std::vector<int> element_of_type_;
  bool masses_checked_ = false;
  double energy_unit_ = 1;    // 1 eV in the run's units
  double** scale_ = nullptr;  // by pair of types, for fix adapt
  uqpot::LocalEnergies local_energies_;
  FarField far_{lmp};
  const Ghosts ghosts_{*this};
  Columns in_transit_{};

  // Of Monte Carlo fixes that may change the composition, if the model has open zeros of energy.
  struct Exchanges {
    std::string fix_style;       // empty with no such fix
    bool changes_total = false;  // or else they only turn one element into another
    bool warned = false;
    std::vector<double> counts;  // of each element, at the last evaluation
  } exchanges_;

  // By owned atom. They are empty where LAMMPS's list serves.
  std::vector<int> own_counts_, own_entries_;
  std::vector<const int*> own_rows_;

  // The last force evaluation.
  bool evaluated_ = false;
  int n_owned_ = 0;
  bigint step_ = -1, list_builds_ = 0;
  double factor_ = 1;         // on the model's energy, here
  double hybrid_factor_ = 1;  // and then in hybrid/scaled
  long list_stamp_ = 0;
  Signals computed_;
  std::vector<int> final_elements_;      // of the owned atoms, as the run left them
  std::vector<double> final_positions_;  // empty until it has ended
  std::vector<int> elements_, centres_;
  const double* positions_ = nullptr;  // in copied_positions_, or the GPU's pinned memory
  std::vector<double> copied_positions_, forces_, energies_, virials_, centroid_virials_;
  std::vector<double> novelty_, remoteness_, spreads_, channel_forces_, charges_;
  std::vector<uqpot::Variance> variances_;
  double* model_forces_ = nullptr;  // that came with the signals, by site
  std::vector<uqpot::Doubt> host_doubts_;
  const uqpot::Doubt* doubts_ = nullptr;  // in host_doubts_, or the GPU's pinned memory
};

}  // namespace LAMMPS_NS
