// The entry point that LAMMPS calls on loading the plugin.
#include <dlfcn.h>

#include <cstdio>
#include <new>

#include "compute_energy.hpp"
#include "fix_guard.hpp"

namespace {

using namespace LAMMPS_NS;

// LAMMPS's record of one style. Binary distributions do not ship its declaration.
struct StyleRecord {
  const char *version, *kind, *name, *description, *author;
  void *factory, *library;
};

Pair* make_pair(LAMMPS* lmp) { return new PairUqpot(lmp); }

template <class Style>
Compute* make_compute(LAMMPS* lmp, int n_words, char** words) {
  return new Style(lmp, n_words, words);
}

Fix* make_guard(LAMMPS* lmp, int n_words, char** words) {
  return new FixUqpotGuard(lmp, n_words, words);
}

// Asks through the C interface, which does not depend on the layout of any class.
bool host_matches(void* lmp) {
  const auto version = reinterpret_cast<int (*)(void*)>(dlsym(RTLD_DEFAULT, "lammps_version"));
  const auto setting =
      reinterpret_cast<int (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "lammps_extract_setting"));
  if (!version || !setting) return true;  // A static build may have dropped the C interface.
  if (version(lmp) == UQPOT_LAMMPS_DATE && setting(lmp, "tagint") == int(sizeof(tagint)))
    return true;
  std::fprintf(stderr,
               "uqpot: not loading. This plugin is for LAMMPS %d with %d-byte atom IDs, and the "
               "host is %d with %d-byte IDs. Build one with: uqpot plugin --lmp PATH\n",
               UQPOT_LAMMPS_DATE, int(sizeof(tagint)), version(lmp), setting(lmp, "tagint"));
  return false;
}

// Updates of one release differ in the layout of Pair, and LAMMPS does not say which it is. So the
// host's constructor fills a Pair, with room to spare, and its defaults are looked for.
bool layout_matches(LAMMPS* lmp) {
  struct Probe : Pair {
    using Pair::Pair;
    void compute(int, int) override {}
    void settings(int, char**) override {}
    void coeff(int, char**) override {}
    bool has_defaults() const {
      return restartinfo == 1 && reinitflag == 1 && ncoultablebits == 12 && ndisptablebits == 12 &&
             compute_flag == 1 && tabinner > 1.414 && tabinner < 1.415;
    }
  };
  alignas(Probe) static unsigned char room[4 * sizeof(Probe)];
  if ((new (room) Probe(lmp))->has_defaults()) return true;
  std::fprintf(stderr,
               "uqpot: not loading. This plugin is for another update of LAMMPS %s. Build one "
               "with: uqpot plugin --lmp PATH\n",
               UQPOT_LAMMPS_VERSION);
  return false;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void lammpsplugin_init(void* lmp, void* library,
                                                                         void* registrar) {
  if (!host_matches(lmp) || !layout_matches(static_cast<LAMMPS*>(lmp))) return;
  const auto add = [&](const char* kind, const char* name, const char* description, auto factory) {
    StyleRecord record{UQPOT_LAMMPS_VERSION,
                       kind,
                       name,
                       description,
                       "The uqpot developers",
                       reinterpret_cast<void*>(factory),
                       library};
    reinterpret_cast<void (*)(StyleRecord*, void*)>(registrar)(&record, lmp);
  };
  add("pair", "uqpot", "Neural-network potential with uncertainty", make_pair);
  add("compute", "uqpot/atom", "Force uncertainty and novelty", make_compute<ComputeUqpotAtom>);
  add("compute", "uqpot/energy", "Uncertainty of the energy", make_compute<ComputeUqpotEnergy>);
  add("fix", "uqpot/guard", "Saves doubtful frames, and halts", make_guard);
}
