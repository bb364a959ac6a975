"""Labels from Quantum ESPRESSO's pw.x."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import write
from ase.io.espresso_namelist.keys import pw_keys

from uqpot.active.labelling import sssp
from uqpot.active.labelling.calculators import boxed, charge_of
from uqpot.active.labelling.codes import KSPACING, mesh_of, run_code
from uqpot.errors import InputError, unknown_name
from uqpot.structures.labels import Frame

INPUT, OUTPUT = "espresso.pwi", "espresso.pwo"
_OWN = ("command", "kspacing", "kpts", "koffset", "pseudopotentials", "additional_cards")
_KEYWORDS = [name for names in pw_keys.values() for name in names]
_DEFAULTS = {"tprnfor": True, "disk_io": "none", "electron_maxstep": 150}
_DEFAULTS |= {"occupations": "smearing", "smearing": "cold", "degauss": 0.01}
_THRESHOLD = 1e-9  # Ry for each atom


def completed(options: dict[str, Any], home: Path, elements: Sequence[str]) -> dict[str, Any]:
    """With flat keywords, the pseudopotentials and the cutoffs."""
    given = _flat(options)
    known = [*_OWN, *_KEYWORDS]
    for name in given:
        if name.partition("(")[0] not in known:
            raise unknown_name("option of espresso", name, known)
    folder = given["pseudo_dir"] = _pseudo_folder(given.get("pseudo_dir"), home)
    files = given.get("pseudopotentials", {})
    files = {e: files.get(e) or sssp.pseudopotential(Path(folder), e) for e in elements}
    if "ecutwfc" not in given:
        given = sssp.cutoffs(Path(folder), elements) | given
    return {"ecutrho": 8 * given["ecutwfc"]} | given | {"pseudopotentials": files}


def write_espresso(options: dict[str, Any], atoms: Atoms, folder: Path) -> None:
    atoms, keywords = boxed(atoms), {k: v for k, v in options.items() if k not in _OWN}
    state: dict[str, Any] = {"conv_thr": _THRESHOLD * len(atoms), "tstress": bool(atoms.pbc.all())}
    if charge := charge_of(atoms):
        state["tot_charge"] = charge
    if (moments := atoms.get_initial_magnetic_moments()).ndim == 1 and moments.any():
        # Each distinct moment becomes a species, and pw.x allows few of those.
        kinds = np.unique(atoms.numbers * 3 + np.sign(moments), return_inverse=True)[1]
        means = np.bincount(kinds, moments) / np.bincount(kinds)
        atoms.set_initial_magnetic_moments(means[kinds].round(2))
        state["mixing_beta"] = 0.4
    mesh = options.get("kpts") or mesh_of(atoms, options.get("kspacing", KSPACING))
    cards = {k: options[k] for k in _OWN[3:] if k in options}
    folder.mkdir(parents=True, exist_ok=True)
    write(
        folder / INPUT,
        atoms,
        format="espresso-in",
        input_data=_DEFAULTS | state | keywords,
        kpts=tuple(mesh) if max(mesh) > 1 else None,
        **cards,
    )


def by_espresso(options: dict[str, Any], atoms: Atoms) -> Frame:
    write_espresso(options, atoms, Path())
    return run_code(f"{options.get('command', 'pw.x')} -in {INPUT}", OUTPUT, OUTPUT, atoms)


def _flat(options: dict[str, Any]) -> dict[str, Any]:
    """Keywords may also stand under ``input_data`` or a namelist's name, as in ASE."""
    found: dict[str, Any] = {}
    for name, value in options.items():
        nested = isinstance(value, dict) and name.lower() in ("input_data", *pw_keys)
        found |= _flat(value) if nested else {name.lower(): value}
    return found


def _pseudo_folder(given: str | None, home: Path) -> str:
    """By default, where pw.x would look, or else where conda's `sssp` lies beside conda's `qe`."""
    program = shutil.which("pw.x")
    beside = program and Path(program).resolve().parents[1] / "share/sssp/efficiency"
    named = given or os.environ.get("ESPRESSO_PSEUDO") or beside
    if not (named and (folder := home / Path(named).expanduser()).is_dir()):
        raise InputError(
            f"There is no folder of pseudopotentials{f' at {given}' if given else ''}. Name one "
            "of SSSP as `pseudo_dir` in labeller_options."
        )
    return str(folder)
