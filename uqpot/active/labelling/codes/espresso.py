"""Labels from Quantum ESPRESSO's pw.x."""

import io
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import write

from uqpot.active.labelling.codes import sssp
from uqpot.active.labelling.codes.programs import boxed, mesh_of, run_code
from uqpot.active.labelling.electrons import charge_of, multiplicity_of, polarised, spin_kinds
from uqpot.errors import InputError, unknown_name
from uqpot.files import write_whole
from uqpot.structures.labels import Frame

try:
    from ase.io.espresso_namelist.keys import pw_keys
except ImportError:  # ASE 3.22, which KLIFF pins
    from ase.io.espresso import KEYS

    pw_keys = {section.lower(): names for section, names in KEYS.items()}

INPUT, OUTPUT = "espresso.pwi", "espresso.pwo"
_OWN = ("command", "kspacing", "kpts", "koffset", "pseudopotentials", "additional_cards")
_KEYWORDS = [name for names in pw_keys.values() for name in names]
_DEFAULTS = {"tprnfor": True, "disk_io": "none", "electron_maxstep": 150}
_DEFAULTS |= {"occupations": "smearing", "smearing": "cold", "degauss": 0.01}
_THRESHOLD = 1e-9  # Ry for each atom
_MOST_SPECIES = 10  # that pw.x is compiled for
# Every pw.x reads starting_magnetization as a fraction of the valence, if all are under 1 in size.
_LARGEST_FRACTION = 0.99
_FRACTION = re.compile(r"starting_magnetization\( *(\d+) *\)")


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
    keywords = {k: v for k, v in options.items() if k not in _OWN and not _FRACTION.fullmatch(k)}
    atoms = boxed(atoms)
    state: dict[str, Any] = {"conv_thr": _THRESHOLD * len(atoms), "tstress": bool(atoms.pbc.all())}
    if charge := charge_of(atoms):
        state["tot_charge"] = charge
    if not atoms.pbc.any():
        state["assume_isolated"] = "martyna-tuckerman"
    atoms.arrays["initial_magmoms"] = fractions = _fractions(options, atoms)
    if fractions.any():
        state["mixing_beta"] = 0.4
        if "multiplicity" in atoms.info:
            state["tot_magnetization"] = multiplicity_of(atoms) - 1
    mesh, shift = mesh_of(atoms, options), options.get("koffset", 0)
    write(
        text := io.StringIO(),
        atoms,
        format="espresso-in",
        input_data=_DEFAULTS | state | keywords,
        pseudopotentials=options["pseudopotentials"],
        kpts=mesh if max(mesh) > 1 or np.any(shift) else None,
        koffset=shift,
    )
    # Some releases of ASE scale the moments. All number the species in order of appearance.
    species = list(dict.fromkeys(zip(atoms.symbols, fractions, strict=True)))
    written = re.sub(
        rf"{_FRACTION.pattern} *=.*",
        lambda found: f"starting_magnetization({found[1]}) = {species[int(found[1]) - 1][1]}",
        text.getvalue(),
    )
    cards = _for_all_species(options.get("additional_cards", ""), atoms)
    write_whole(folder / INPUT, "\n".join([written, *cards, ""]))


def _fractions(options: dict[str, Any], atoms: Atoms) -> np.ndarray:
    """Each atom's starting_magnetization."""
    if options.get("nspin") == 1:
        return np.zeros(len(atoms))
    given = {int(m[1]): value for k, value in options.items() if (m := _FRACTION.fullmatch(k))}
    if given and not atoms.get_initial_magnetic_moments().any():
        species = list(dict.fromkeys(atoms.symbols))
        return np.array([given.get(species.index(each) + 1, 0.0) for each in atoms.symbols])
    if not (moments := spin_kinds(polarised(atoms), _MOST_SPECIES)).any():
        return moments
    files = options["pseudopotentials"]
    valences = {e: sssp.valence(Path(options["pseudo_dir"], files[e])) for e in set(atoms.symbols)}
    fractions = moments / [valences[symbol] for symbol in atoms.symbols]
    return fractions.clip(-_LARGEST_FRACTION, _LARGEST_FRACTION).round(4)


def _for_all_species(cards: str | list[str], atoms: Atoms) -> list[str]:
    """ASE names an element's further moments Fe1, Fe2 and so on, and each needs the Hubbard
    parameters of Fe. pw.x refuses those of an element that a frame lacks."""
    text, lines = cards if isinstance(cards, str) else "\n".join(cards), []
    for line in text.splitlines():
        if not (found := re.fullmatch(r"(\s*\w+\s+)([A-Z][a-z]?)(-\d[spdf]\s+\S+\s*)", line)):
            lines.append(line)
            continue
        before, element, after = found.groups()
        count = len(set(atoms.get_initial_magnetic_moments()[atoms.symbols == element]))
        names = (f"{element}{k or ''}" for k in range(count))
        lines += [before + n + after for n in names if n == element or f"{n}-" not in text]
    return lines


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
