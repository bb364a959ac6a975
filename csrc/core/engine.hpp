// The one entry point that ASE, batch prediction and LAMMPS all call.
//
// No std::string crosses this header, so a host may be built with either libstdc++ string ABI.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "core/device_potential.hpp"
#include "core/exchange.hpp"
#include "core/long_range/far.hpp"

namespace uqpot {

// One evaluation at a time; it runs on several threads by itself.
class Engine {
 public:
  // Reads a model file's bytes. Throws std::invalid_argument, saying what is wrong with them.
  // `threads` 0 means OpenMP's default. A `member` moves the atoms in the model's place.
  Engine(const char* bytes, std::size_t size, bool double_precision, int threads,
         std::optional<int> member = {});
  ~Engine();

  // Evaluates the structure stored in the file, and throws if the results are not as stored.
  void verify();

  // The file's elements. Only those in use are expanded, which at first is the first.
  int n_stored() const;
  const char* stored_symbol(int index) const;

  // Expands these of the file's elements, or all if the descriptor needs that, and forgets the
  // others. Every other method counts elements among those in use, in the file's order.
  void use_elements(const int* indices, int count);

  // For later evaluations. Each precision keeps its kernels, so switching costs nothing.
  void set_double_precision(bool double_precision);
  bool double_precision() const;

  // Puts the model on a GPU. With `wrap`, `index` is taken modulo the number of GPUs. `library` is
  // the CUDA back end's path. Throws DeviceError.
  void use_gpu(const char* library, int index, bool wrap);
  DevicePotential* gpu() const;  // null until then

  // A step of a model with charges or dispersion needs a Far. It calls the host, so under MPI every
  // rank must take it.
  bool has_long_range() const;
  bool has_charges() const;

  // Whether an atom's energy depends only on the atoms within the cutoff. If not, a step calls the
  // host.
  bool is_local() const;

  // One step on the CPU. Throws GeometryError.
  void evaluate(const Sites& sites, const Outputs& outputs, const Exchange& host,
                const Far& far = {});

  // One step on the GPU, whose gradients in strain are whole. Throws as DevicePotential::run does.
  Downloads evaluate(const Structures& structures, const Request& request, const Exchange& host,
                     const Far& far = {});

  // Adds to each centre's row of `born` (sites, 3, 3) the dipole's derivatives in its position.
  void born_charges(const Sites& sites, const Exchange& host, const Far& far, double* born);

  // The energies of a few centres, by site: on one CPU thread, in a time that does not depend on
  // the number of sites. Throws std::invalid_argument unless is_local().
  void local_energies(const Sites& sites, double* energies);

  // Adds 1 to the mark of each centre with a neighbour inside the repulsive core, and to those of
  // all its neighbours. The host sums ghosts onto their owners.
  void mark_cores(const Sites& sites, double* marks) const;

  // The second pass. It sets each centre's row of `axes` (sites, 3), and its doubt unless `doubts`
  // is null. It reads the spread records, the channel forces and what reads() names, and remoteness
  // needs the forces too. The host must have summed the ghosts' forces of both kinds onto their
  // owners.
  void force_variances(const Sites& sites, const Outputs& outputs, const Exchange& host,
                       Variance* axes, Doubt* doubts);
  Distances reads(bool with_doubt) const;

  // What a centre with this doubt has met: see cause_of. The text lasts until the next call.
  const char* cause(const Sites& sites, int centre, const Doubt& doubt);

  // From spread records summed over the atoms.
  Variance energy_variance(const double* summed_spread) const;

  // A further epistemic variance, from the elements' zeros of energy that the compositions of the
  // training frames leave open. `counts` are of the atoms of each element, or of a change in them.
  double open_variance(const double* counts) const;
  bool has_open_zeros() const;

  int n_elements() const;
  const char* symbol(int element) const;
  double cutoff() const;
  bool has_core() const;
  bool has_novelty() const;
  bool has_doubt() const;
  bool has_kinks() const;  // an activation whose slope jumps
  const SpreadLayout& spread() const;
  const char* instruction_set() const;
  double term_bytes() const;  // that the terms hold between steps

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace uqpot
