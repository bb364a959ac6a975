"""A small file of each format that uqpot parses itself."""

import numpy as np

from support.formats import molecular_outputs as molecular
from support.formats import outputs
from support.formats import periodic_outputs as periodic

_STEPS, _MOLECULES = outputs.STEPS[:2], molecular.MOLECULES[:2]
_TEXTS = {
    "OUTCAR": outputs.outcar(_STEPS),
    "vasprun.xml": outputs.vasprun(_STEPS),
    "ML_AB": outputs.ml_ab(_STEPS),
    "pw.out": outputs.espresso(_STEPS),
    "sp.out": outputs.cp2k_log(_STEPS[:1], "ENERGY_FORCE"),
    "a.cfg": outputs.mtp(_STEPS),
    "a.json": outputs.fitsnap(_STEPS[0]),
    "g16.log": molecular.gaussian(_MOLECULES, own_axes=False),
    "orca.out": molecular.orca(_MOLECULES),
    "a.engrad": molecular.engrad(_MOLECULES),
    "aims.out": periodic.aims(_STEPS),
    "a.castep": periodic.castep(_STEPS),
    "b.md": periodic.castep_md(_STEPS),
    "running_md.log": periodic.abacus(_STEPS, dynamics=True),
    "MD_dump": periodic.md_dump(_STEPS),
}
# Each file that write_samples makes, and what to read so that it is used.
SAMPLES = {name: name for name in (*_TEXTS, "a.xyz")} | {
    "ox-frc-1.xyz": "ox-pos-1.xyz",
    "force.raw": "type.raw",
}


def write_samples(folder):
    for name, text in _TEXTS.items():
        (folder / name).write_text(text)
    outputs.extxyz(folder / "a.xyz", _STEPS)
    outputs.write_cp2k_md(folder, _STEPS)
    (folder / "type.raw").write_text("1\n1\n0\n")
    (folder / "type_map.raw").write_text("O\nLi\n")
    for name, values in outputs.deepmd_arrays(_STEPS).items():
        np.savetxt(folder / f"{name}.raw", values)
