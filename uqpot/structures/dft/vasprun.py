"""VASP's vasprun.xml."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.units import GPa

from uqpot.structures.dft import steps
from uqpot.structures.dft.vasp import Limits
from uqpot.structures.findings import Finding, Malformed, Remark, Step, with_labels
from uqpot.structures.kinds import open_text

_END_OF_INPUT = (3, 5, 6)  # expat's codes: no element, an unclosed token, a partial character
_KILOBAR = 1e-22 / 1.60217733e-19  # in eV/Å³, by VASP's own constant
_BULKY = ("eigenvalues", "dos", "projected")


def read_vasprun(path: Path) -> Iterator[Finding]:
    header, open_tags, calculation = Element("header"), [], Element("calculation")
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
                    yield _step(element, header)
                    element.clear()
                elif place == ["energy"]:  # The force field's steps stand outside calculations.
                    yield steps.PREDICTED
                elif place in (["incar"], ["parameters"], ["atominfo"]) or (
                    place == ["structure"] and element.get("name") == "initialpos"
                ):
                    header.append(element)
                elif len(place) == 1 or element.tag in _BULKY:
                    element.clear()
        except ParseError as error:
            within = open_tags[1:2] == ["calculation"]
            if within and whole:
                yield _step(calculation, header)
            if error.code not in _END_OF_INPUT:
                yield Remark(f"The XML is damaged at line {error.position[0]}, and read to there.")
            elif not begun or (within and not whole):
                yield Step(None, steps.CUT_SHORT)


def _step(calculation: Element, header: Element) -> Finding:
    loop = calculation.findall("scstep/energy")
    if not loop and "T" in header.findtext(".//i[@name='ML_LMLFF']", "").upper():
        return steps.PREDICTED
    forces = _vectors(calculation, "varray[@name='forces']")
    if forces is None or calculation.find("energy") is None:
        return Step(None, steps.NO_FORCES)
    atoms, stress = _structure(calculation, header), _vectors(calculation, "varray[@name='stress']")
    # Only this last energy includes dispersion corrections. It also includes PSTRESS's term PV.
    work = _setting(header, "PSTRESS", 0.0) * _KILOBAR * atoms.get_volume()
    free = _number(calculation, "energy/i[@name='e_fr_energy']") - work
    # VASP 5 misplaces the last energies after the first, so the entropy comes from the loop.
    last = loop[-1] if loop else calculation.findall("energy")[0]
    entropic = _number(last, "i[@name='e_0_energy']") - _number(last, "i[@name='e_fr_energy']")
    if stress is not None:
        stress = (stress * (-0.1 * GPa)).ravel()[[0, 4, 8, 5, 2, 1]]
    with_labels(atoms, forces, free_energy=free, energy=free + entropic, stress=stress)
    limits = Limits(int(_setting(header, "NELM", 60)), _setting(header, "EDIFF", 1e-4))
    ends = [_number(each, "i[@name='e_fr_energy']") for each in loop[-2:]]
    change = abs(ends[1] - ends[0]) if len(ends) == 2 else math.inf
    return Step(atoms, steps.UNCONVERGED if limits.missed(len(loop), change) else None)


def _structure(calculation: Element, header: Element) -> Atoms:
    rows = header.findall("atominfo/array[@name='atoms']/set/rc")
    symbols = [row.findtext("c", "").strip() for row in rows]
    cell = _vectors(calculation, "structure/crystal/varray[@name='basis']")
    scaled = _vectors(calculation, "structure/varray[@name='positions']")
    if cell is None or scaled is None or len(scaled) != len(symbols):
        raise Malformed("this step lacks its cell, or a position for each atom")
    atoms = Atoms(symbols, scaled_positions=scaled, cell=cell, pbc=True)
    flags = header.findall("structure/varray[@name='selective']/v")
    if fixed := [k for k, own in enumerate(flags) if "T" not in (own.text or "")]:
        atoms.set_constraint(FixAtoms(fixed))
    return atoms


def _setting(header: Element, name: str, default: float) -> float:
    """The response functions have a NELM and an EDIFF of their own."""
    sections = header.findall("parameters/*") + header.findall("incar")
    for section in sections:
        if section.get("name") != "response functions":
            for item in section.iter("i"):
                if item.get("name") == name:
                    return _value(item.text or "")
    return default


def _number(parent: Element, path: str) -> float:
    return _value(parent.findtext(path, "nan"))


def _vectors(parent: Element, path: str) -> np.ndarray | None:
    rows = [list(map(_value, (row.text or "").split())) for row in parent.findall(f"{path}/v")]
    if rows and any(len(row) != 3 for row in rows):
        return np.full((len(rows), 3), math.nan)
    return np.array(rows) if rows else None


def _value(text: str) -> float:
    """A number too large for its column is printed as stars."""
    return math.nan if "*" in text else float(text)
