"""VASP's vasprun.xml."""

import math
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.units import GPa

from uqpot.structures.formats.dft import steps
from uqpot.structures.formats.dft.vasp_files import vasp
from uqpot.structures.formats.findings import Finding, Malformed, Remark, Step, with_labels
from uqpot.structures.formats.kinds import open_text

_END_OF_INPUT = (3, 5, 6)  # expat's codes: no element, an unclosed token, a partial character
_KILOBAR = 1e-22 / 1.60217733e-19  # in eV/Å³, by VASP's own constant
_RESPONSE = "response functions"
_MOST_ATOMS = 10**6  # bounds the memory that a wrong count can ask for
_BULKY = ("eigenvalues", "dos", "projected")


def read_vasprun(path: Path) -> Iterator[Finding]:
    header = Element("header")
    run, ground = None, None
    for found in _calculations(path, header):
        if isinstance(found, Remark):
            yield found
            continue
        if not run or not run.symbols:
            run = _Run(header)
        if run.fault:
            yield Step(None, run.fault)
            return
        step = Step(None, steps.CUT_SHORT) if found is None else _step(found, run)
        if isinstance(step, Step) and run.is_response:
            if ground is not None and step.atoms in (None, ground):
                continue
            ground = step.atoms if ground is None else ground
        yield step
    if run is None and (fault := _Run(header).fault):
        yield Step(None, fault)


class _Run:
    """What the file states before its first step."""

    def __init__(self, header: Element) -> None:
        # The response functions have a NELM and an EDIFF of their own.
        sections = [s for s in header.findall("parameters/*") if s.get("name") != _RESPONSE]
        tags: dict[str, str] = {}
        for section in sections + header.findall("incar"):
            for item in section.iter():
                tags.setdefault(item.get("name", ""), (item.text or "").strip().upper())
        self.fault, self.is_response = vasp.fault_of(tags), vasp.is_response(tags)
        if header.find("kpoints/generation[@param='listgenerated']") is not None:
            self.fault = self.fault or vasp.ALONG_LINES
        self.learns = "T" in tags.get("ML_LMLFF", "")
        self.pstress = _value(tags.get("PSTRESS", "0"))
        self.limits = vasp.Limits(int(tags.get("NELM", 60)), _value(tags.get("EDIFF", "1e-4")))
        self.symbols, valences = _atoms(header)
        is_known = valences.size > 0 and "NELECT" in tags
        self.charge = steps.net_charge(valences, float(tags["NELECT"])) if is_known else None
        flags = header.findall("structure/varray[@name='selective']/v")
        self.fixed = [k for k, own in enumerate(flags) if "T" not in (own.text or "")]


def _atoms(header: Element) -> tuple[list[str], np.ndarray]:
    """Symbols and valences. The potential's title decides, as VASP names Zr "r" and Xe "X"."""
    symbols, valences = [], []
    for row in header.findall("atominfo/array[@name='atomtypes']/set/rc"):
        count, name, *_, valence, title = [(cell.text or "").strip() for cell in row]
        if not (symbol := vasp.element_of(title) or vasp.element_of(name)):
            raise Malformed(f"neither {name!r:.9} nor its potential {title!r:.40} names an element")
        symbols += [symbol] * min(int(count), _MOST_ATOMS)
        valences += [float(valence)] * min(int(count), _MOST_ATOMS)
    rows = header.findall("atominfo/array[@name='atoms']/set/rc")
    return symbols or [row.findtext("c", "").strip() for row in rows], np.array(valences)


def _calculations(path: Path, header: Element) -> Iterator[Element | Remark | None]:
    """None for one that the file ends within. ``header`` gathers what comes before them."""
    open_tags, calculation = [], Element("calculation")
    begun = whole = False  # of a step
    with open_text(path) as file:
        try:
            for event, element in iterparse(file, ("start", "end")):
                if event == "start":
                    open_tags.append(element.tag)
                    if open_tags[1:] == ["calculation"]:
                        calculation, begun, whole = element, True, False
                    continue
                place = open_tags[1:]
                open_tags.pop()
                whole = whole or place == ["calculation", "energy"]
                if place == ["calculation"]:
                    yield element
                    element.clear()
                elif place == ["energy"]:  # The force field's steps stand outside calculations.
                    yield steps.PREDICTED
                elif place in (["incar"], ["kpoints"], ["parameters"], ["atominfo"]) or (
                    place == ["structure"] and element.get("name") == "initialpos"
                ):
                    header.append(element)
                elif len(place) == 1 or element.tag in _BULKY:
                    element.clear()
        except ParseError as error:
            within = open_tags[1:2] == ["calculation"]
            if within and whole:
                yield calculation
            if error.code not in _END_OF_INPUT:
                yield Remark(
                    f"It is not valid XML at line {error.position[0]}, and is read to there."
                )
            elif not begun or (within and not whole):
                yield None


def _step(calculation: Element, run: _Run) -> Finding:
    # The loops of a response come after the ground state's structure, in the same calculation.
    own = takewhile(lambda child: child.tag != "structure", calculation)
    loop = [energy for child in own if child.tag == "scstep" for energy in child.iter("energy")]
    if not loop and run.learns:
        return steps.PREDICTED
    forces = _vectors(calculation, "varray[@name='forces']")
    if forces is None or calculation.find("energy") is None:
        return Step(None, steps.NO_FORCES)
    atoms, stress = _structure(calculation, run), _vectors(calculation, "varray[@name='stress']")
    # Only this last energy includes dispersion corrections. It also includes PSTRESS's term PV.
    work = run.pstress * _KILOBAR * atoms.get_volume()
    free = _number(calculation, "energy/i[@name='e_fr_energy']") - work
    # VASP 5 misplaces the last energies after the first, so the entropy comes from the loop.
    last = loop[-1] if loop else calculation.findall("energy")[0]
    entropic = _number(last, "i[@name='e_0_energy']") - _number(last, "i[@name='e_fr_energy']")
    if stress is not None:
        stress = (stress * (-0.1 * GPa)).ravel()[[0, 4, 8, 5, 2, 1]]
    with_labels(atoms, forces, free_energy=free, energy=free + entropic, stress=stress)
    with_labels(atoms, total_charge=run.charge)
    ends = [_number(each, "i[@name='e_fr_energy']") for each in loop[-2:]]
    change = abs(ends[1] - ends[0]) if len(ends) == 2 else math.inf
    return Step(atoms, steps.UNCONVERGED if run.limits.missed(len(loop), change) else None)


def _structure(calculation: Element, run: _Run) -> Atoms:
    cell = _vectors(calculation, "structure/crystal/varray[@name='basis']")
    scaled = _vectors(calculation, "structure/varray[@name='positions']")
    if cell is None or scaled is None or len(scaled) != len(run.symbols):
        raise Malformed("this step lacks its cell, or a position for each atom")
    atoms = Atoms(run.symbols, scaled_positions=scaled, cell=cell, pbc=True)
    if run.fixed:
        atoms.set_constraint(FixAtoms(run.fixed))
    return atoms


def _number(parent: Element, path: str) -> float:
    return _value(parent.findtext(path, "nan"))


def _vectors(parent: Element, path: str) -> np.ndarray | None:
    """Of the first such array: later ones belong to a response."""
    array = parent.find(path)
    rows = [] if array is None else [list(map(_value, (v.text or "").split())) for v in array]
    if rows and any(len(row) != 3 for row in rows):
        return np.full((len(rows), 3), math.nan)
    return np.array(rows) if rows else None


def _value(text: str) -> float:
    """A number too large for its column is printed as stars."""
    return math.nan if "*" in text else float(text)
