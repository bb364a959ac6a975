"""The keys and values on the second line of an extended XYZ frame.

ASE gives the values their types. Its own splitting of the line lets an empty value or an
apostrophe swallow the next key.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from ase.geometry import cellpar_to_cell
from ase.io.extxyz import key_val_str_to_dict

from uqpot.structures.formats.findings import Malformed
from uqpot.structures.formats.numerals import with_e_exponents
from uqpot.structures.formats.units.unit_names import factor, quantity_of_unit
from uqpot.structures.formats.units.unit_words import FOREIGN, units_in_words

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_VALUE = rf"{_QUOTED}|'[^']*'|\{{[^}}]*\}}|\[(?:[^][]|\[[^][]*\])*\]|\S*"
# After "key= ", a word that has its own equals sign is the next key.
_PAIR = re.compile(rf"({_QUOTED}|[^\s=]+)(\s*=(?:(?=\s+[^\s=\"']+\s*=)|\s*({_VALUE})))?")
_SPELLINGS = {"lattice": "Lattice", "properties": "Properties", "pbc": "pbc"}  # ASE knows no other
_COLUMNS = {"species": "species", "element": "species", "pos": "pos", "positions": "pos", "z": "Z"}
_CELL = re.compile(r"(unit_?|sim(ulation)?_)?(cell|box|lattice)(_?(vectors|matrix|par))?")
_MEANINGFUL = re.compile("energ|stress|virial|lattice|properties|pbc|weight|units?$", re.IGNORECASE)


def parse_comment(line: str) -> dict[str, Any]:
    texts: dict[str, str] = {}
    line, worded = units_in_words(line)
    for key, text in [*_pairs(line), *worded]:
        if texts.setdefault(key, text) != text and _MEANINGFUL.search(key):
            raise Malformed(f"'{key}' is given twice, with different values")
        texts[key] = text
    info = {key: _typed(key, text) for key, text in texts.items()}
    if "Properties" in info:
        info["Properties"] = _properties(str(info["Properties"]))
    for key in ("stress", "virial"):
        if np.shape(info.get(key, ())) == (9,):
            info[key] = np.reshape(info[key], (3, 3), order="F")
        elif key in info and np.shape(info[key]) != (6,):
            raise Malformed(f"'{key}' must be 6 or 9 numbers, in quotes")
    _settle_cell(info)
    return info


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """A key with an empty value is absent, and a bare word is true."""
    previous, value, units = "", "", []
    pairs = _PAIR.findall(line)
    for (key, equals, text), (following, *_) in zip(pairs, [*pairs[1:], ("",)], strict=False):
        key = _SPELLINGS.get(key.lower(), key.strip('"'))
        if not equals and previous.lower().endswith("energy") and factor("energy", key.strip(",")):
            yield "energy_unit", key.strip(",")  # as in "energy=-76.4 Ha"
        elif (
            not equals and re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d+)?", value) and quantity_of_unit(key)
        ):
            yield f"{previous}_unit", key  # as in "barrier=3 kcal/mol"
        elif not equals and FOREIGN.fullmatch(key) and following.lower() != "fock":
            units.append(key.strip("()[]{},.;:"))
        elif not equals:
            yield key, "T"
        elif text.startswith('"') and not re.fullmatch(_QUOTED, text):
            raise Malformed(f"the quotes after '{key}' are never closed")
        elif text.strip("\"'{}[] \t"):
            yield key, text
        previous, value = (key, text) if equals else ("", "")
    if units:
        yield "units", f'"{" ".join(units)}"'


def _typed(key: str, text: str) -> Any:
    quoted = text[0] in "\"'" and text[-1] == text[0]
    bare = re.sub(r"\\(.)", r"\1", text[1:-1] if quoted else text)
    if key.lower() in ("config_type", "uid") or re.fullmatch(r"0\d+", bare):
        return bare  # The facet 001 is not the number 1.
    if re.fullmatch(r"[][{}\d\s,.eEdD+-]+", bare) and not re.fullmatch(r"\d+[dD]\d{2,}", bare):
        bare = with_e_exponents(re.sub(r"[][{}]", " ", bare))
    elif text[0] in "[{":
        bare = bare[1:-1]
    escaped = re.sub(r'(["\\])', r"\\\1", bare)
    return key_val_str_to_dict(f'value="{escaped}"')["value"]


def _properties(text: str) -> str:
    """GPUMD takes them in any letter case, where ASE would put every atom at the origin."""
    words = text.replace(" ", "").strip(":").split(":")
    if len(words) % 3 or not all(count.isdecimal() for count in words[2::3]):
        raise Malformed("Properties must be triples of name:type:columns")
    words[::3] = [_COLUMNS.get(name.lower(), name) for name in words[::3]]
    words[1::3] = [kind.upper() for kind in words[1::3]]
    if "pos" not in words or not {"species", "Z", "symbols", "numbers"}.intersection(words):
        raise Malformed("Properties must name the columns 'species' and 'pos'")
    return ":".join(words)


def _settle_cell(info: dict[str, Any]) -> None:
    """Leaves it under Lattice, with a vector in each column, as ASE expects."""
    names = (key for key in info if _CELL.fullmatch(key.lower()) and _cell(info[key]) is not None)
    if (key := "Lattice" if "Lattice" in info else next(names, None)) is None:
        return
    if (cell := _cell(info.pop(key))) is None:
        raise Malformed("Lattice must be 9 numbers, in quotes")
    if cell.any():
        info["Lattice"] = cell.T


def _cell(value: Any) -> np.ndarray | None:
    """From three vectors, three lengths, or three lengths and three angles."""
    given = np.asarray(value)
    if given.dtype.kind not in "if":
        return None
    if given.size == 9:
        return given.reshape(3, 3).astype(float)
    is_parameters = given.size == 3 or (given.size == 6 and (given[3:] > 10).all())
    return cellpar_to_cell(given) if is_parameters else None
