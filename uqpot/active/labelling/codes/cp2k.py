"""Labels from CP2K, through ASE's calculator and its shell."""

from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.calculators.cp2k import CP2K, InputSection, parse_input

from uqpot.active.labelling.codes.calculators import by_calculator
from uqpot.active.labelling.codes.programs import boxed, mesh_of
from uqpot.active.labelling.electrons import charge_of, multiplicity_of, polarised, spin_kinds
from uqpot.active.labelling.matching import as_asked
from uqpot.errors import InputError
from uqpot.structures.labels import Frame

# At ASE's 400 Ry, the forces on transition metals and oxygen depend on their place on the grid.
_DEFAULTS = {"xc": "PBE", "cutoff": 600 * units.Rydberg, "max_scf": 200}
# With k-points, iron's energy still moves by some meV a step where the SCF's measure is 1e-6.
_KEYWORDS = {"MGRID": "REL_CUTOFF 60", "QS": "EPS_DEFAULT 1e-12", "SCF": "EPS_SCF 1e-7"}
_DFT = "FORCE_EVAL/DFT"
_AT_GAMMA_ONLY = "SCF/OT", "LS_SCF", "XC/HF"
_COARSEST_FOR_GAMMA = 2  # A cell whose mesh would be no finer is at least 12.6 Å wide by default.
_MOST_KINDS = 20


class _WithKinds(CP2K):
    """ASE writes one kind of atom for each element, and no moments."""

    def _generate_input(self) -> str:
        root = parse_input(super()._generate_input())
        if self.parameters.uks:
            _add_moments(root.get_subsection("FORCE_EVAL/SUBSYS"), self.atoms)
        return "\n".join(root.write())


def by_cp2k(options: dict[str, Any], asked: Atoms) -> Frame:
    atoms, parameters = prepared(options, asked)
    (log := Path("cp2k.out")).unlink(missing_ok=True)
    try:
        frame = by_calculator(atoms, _WithKinds(**parameters))
    finally:  # ASE sees only that the shell has gone.
        _check(log.read_text(errors="replace") if log.exists() else "")
    return as_asked(frame, asked)


def _check(log: str) -> None:
    if "SCF run NOT converged" in log:
        raise InputError("The SCF did not converge.")
    if "[ABORT]" in log:
        raise InputError(f"CP2K stopped:\n{log[log.index('[ABORT]') :][:800]}")


def prepared(options: dict[str, Any], asked: Atoms) -> tuple[Atoms, dict[str, Any]]:
    """The structure and the parameters for ASE. Whatever the template ``inp`` sets is kept."""
    root = parse_input(options.get("inp", ""))
    atoms = boxed(asked if options.get("uks") is False else polarised(asked))
    atoms.pbc = atoms.pbc.any()  # ASE has a Poisson solver for all directions or for none.
    state = {"charge": charge_of(atoms), "stress_tensor": bool(asked.pbc.all())}
    if atoms.get_initial_magnetic_moments().any() and "uks" not in options:
        state["uks"] = True
    if options.get("uks", state.get("uks")):
        state["multiplicity"] = multiplicity_of(atoms)
    parameters = _DEFAULTS | state
    if options.get("force_eval_method", "Quickstep") == "Quickstep":
        dft = root.get_subsection(_DFT)
        for section, line in _KEYWORDS.items():
            _add(dft, section, line)
        _add_sampling(dft, atoms, options)
        taken = {"uks": "UKS LSD UNRESTRICTED_KOHN_SHAM", "multiplicity": "MULTIPLICITY MULTIP"}
        for name, keywords in (taken | {"charge": "CHARGE"}).items():
            if _has(dft, *keywords.split()):
                parameters.pop(name, None)
    given = {name: value for name, value in options.items() if name not in ("kpts", "kspacing")}
    return atoms, parameters | given | {"inp": "\n".join(root.write())}


def _add_sampling(dft: InputSection, atoms: Atoms, options: dict[str, Any]) -> None:
    """k-points, and the smearing without which a metal's SCF does not converge."""
    mesh = mesh_of(atoms, options)
    if bar := next((path for path in _AT_GAMMA_ONLY if _holds(dft, path)), None):
        if max(mesh) > _COARSEST_FOR_GAMMA and not _holds(dft, "KPOINTS"):
            raise InputError(
                f"This cell needs k-points, which CP2K cannot use with &{bar} in `inp`. Raise "
                "`cell_width` to 13, or accept Γ alone with `kpts: [1, 1, 1]` in labeller_options."
            )
        return
    if max(mesh) > 1 and not _holds(dft, "KPOINTS"):
        _add(dft, "KPOINTS", "SCHEME MONKHORST-PACK {} {} {}".format(*mesh))
    if not _holds(dft, "SCF/MIXING"):
        for line in "METHOD BROYDEN_MIXING", "ALPHA 0.2", "NBUFFER 8":
            _add(dft, "SCF/MIXING", line)
    if atoms.pbc.any():
        _add(dft, "SCF", f"ADDED_MOS {max(20, 3 * len(atoms))}")
        if not _holds(dft, "SCF/SMEAR"):
            for line in "METHOD FERMI_DIRAC", "ELECTRONIC_TEMPERATURE [K] 500":
                _add(dft, "SCF/SMEAR", line)


def _add_moments(subsys: InputSection, atoms: Atoms) -> None:
    """A kind for each element and starting moment, unless the template has set that element's."""
    moments, coordinates = spin_kinds(atoms, _MOST_KINDS), subsys.get_subsection("COORD").keywords
    for kind in [each for each in subsys.subsections if each.name == "KIND"]:
        own = np.array(atoms.symbols) == kind.params
        if _has(kind, "MAGNETIZATION") or _holds(kind, "BS"):
            continue
        for number, moment in enumerate(sorted(set(moments[own]) - {0}), 1):
            split = InputSection("KIND", f"{kind.params}_{number}")
            split.keywords = [*kind.keywords, f"MAGNETIZATION {moment:.4f}"]
            split.subsections = kind.subsections
            if not _has(kind, "ELEMENT"):
                split.keywords.append(f"ELEMENT {kind.params}")
            subsys.subsections.append(split)
            for index in np.flatnonzero(own & (moments == moment)):
                coordinates[index] = coordinates[index].replace(kind.params, split.params, 1)


def _holds(section: InputSection, path: str) -> bool:
    first, _, rest = path.partition("/")
    named = (each for each in section.subsections if each.name == first)
    return any(not rest or _holds(each, rest) for each in named)


def _has(section: InputSection, *keywords: str) -> bool:
    return any(line.split()[0].upper() in keywords for line in section.keywords)


def _add(section: InputSection, path: str, line: str) -> None:
    if not _has(inner := section.get_subsection(path), line.split()[0]):
        inner.keywords.append(line)
