// The LAMMPS command `couple`, which adds a BondCoupling to the model of pair_style uqpot.
#include "atom.h"
#include "bond_coupling.hpp"
#include "command.h"
#include "force.h"
#include "pair_uqpot.hpp"

namespace LAMMPS_NS {

struct Couple : Command {
  using Command::Command;

  void command(int, char**) override {
    const auto atoms = [lmp = lmp] {
      return BondCoupling::Atoms{lmp->atom->nlocal, lmp->atom->x[0]};
    };
    const uqpot::Engine& engine = static_cast<PairUqpot*>(force->pair)->engine();
    const_cast<uqpot::Engine&>(engine).add_coupling(std::make_unique<BondCoupling>(2, atoms));
  }
};

}  // namespace LAMMPS_NS

extern "C" __attribute__((visibility("default"))) void lammpsplugin_init(void* lmp, void* handle,
                                                                         void* add) {
  using namespace LAMMPS_NS;
  Command* (*const make)(LAMMPS*) = [](LAMMPS* host) -> Command* { return new Couple(host); };
  struct {
    const char *version, *kind, *name, *description, *author;
    void *factory, *library;
  } record{static_cast<LAMMPS*>(lmp)->version, "command", "couple", "", "",
           reinterpret_cast<void*>(make),      handle};
  reinterpret_cast<void (*)(void*, void*)>(add)(&record, lmp);
}
