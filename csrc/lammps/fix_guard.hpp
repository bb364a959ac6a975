// fix uqpot/guard
#pragma once

#include <string>
#include <vector>

#include "core/guard/policy.hpp"
#include "fix.h"
#include "frame_file.hpp"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

// Every rank holds the same policy, and gives it the same survey of all the atoms.
class FixUqpotGuard : public Fix, public SignalWatcher {
 public:
  FixUqpotGuard(LAMMPS* lmp, int n_words, char** words);

  int setmask() override;
  void init() override;
  void setup(int) override { check(); }
  void min_setup(int) override { check(); }
  void end_of_step() override { check(); }
  void min_post_force(int) override;
  void post_run() override;
  double compute_scalar() override { return largest_doubt_; }
  double compute_vector(int index) override;

  Signals due(bigint step) const override;

 private:
  enum class OnStop { kHard, kSoft, kContinue };  // as for fix halt

  void read_options(int n_words, char** words);
  double limit_from(const std::string& word) const;
  Signals signals() const;
  void check();
  uqpot::guard::Survey survey();
  std::string frame(const std::string& info);
  std::string cause_of(const uqpot::guard::Stop& stop);
  void halt(const uqpot::guard::Stop& stop);
  [[noreturn]] void end_input() const;
  void on_first_rank(const std::function<void()>& work);

  uqpot::guard::Policy policy_;
  std::string save_path_, last_path_, sample_path_;
  bool skips_core_ = false;
  OnStop on_stop_ = OnStop::kHard;

  bigint checked_step_ = -1, n_saved_ = 0, next_sample_ = 0;
  double largest_doubt_ = 0;
  bool is_saved_ = false;  // the frame of the last check
  bool stopped_ = false;   // by the last check
  bool halting_ = false;   // from then until the run has ended
  std::string stop_message_;
};

}  // namespace LAMMPS_NS
