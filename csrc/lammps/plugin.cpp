// The entry point that LAMMPS calls on loading the plugin.
#include <dlfcn.h>

#include <cstdio>

#include "compute_energy.hpp"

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

}  // namespace

extern "C" __attribute__((visibility("default"))) void lammpsplugin_init(void* lmp, void* library,
                                                                         void* registrar) {
  if (!host_matches(lmp)) return;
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
}
