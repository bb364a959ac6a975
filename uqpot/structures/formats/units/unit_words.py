"""Units that the comment line of an XYZ frame states in words, not under a key."""

import re

from uqpot.structures.formats.units.unit_names import QUANTITIES, factor, quantity_named

_NAME = "|".join(names.removesuffix("|for") for names in QUANTITIES.values())
_UNIT = r"atomic[ _]units?|[\wÅå./^*]+"
_BRACKETED = re.compile(rf"(?<![a-z])({_NAME}) ?[(\[{{]({_UNIT})[)\]}}](?=\s*([=:])?)", re.I)
_PHRASE = re.compile(
    rf"(?<![\w=])((?:(?:{_NAME})(?:,? and |, ?| ))+)(?:are |is )?in ({_UNIT})", re.I
)
FOREIGN = re.compile(r"\W*(bohr|hartree|rydberg|kcal|kj)s?(/[\w/^Å]*)?\W*", re.IGNORECASE)


def units_in_words(line: str) -> tuple[str, list[tuple[str, str]]]:
    """The line without "energy in Hartree" and the brackets of "energy(Ha)=", and the keys that
    say the same. Words that stayed would convert the frame again once it is written out."""
    found: list[tuple[str, str]] = []

    def take(match: re.Match[str]) -> str:
        unit = match[2].rstrip(".")
        names = [q for word in re.findall(r"\w+", match[1]) if (q := quantity_named(word))]
        if not all(factor(quantity, unit) for quantity in names):
            return match[0]
        found.extend((f"{quantity}_unit", unit.replace(" ", "_")) for quantity in names)
        return match[1] if match.re is _BRACKETED and match[3] else ""

    line = _PHRASE.sub(take, _BRACKETED.sub(take, line))
    line, count = re.subn(r"(?<![\w={\"'])atomic units\b(?![\"'])", "", line, flags=re.IGNORECASE)
    return line, found + [("units", "atomic")] * bool(count)
