"""Text for LAMMPS inputs."""

import re
from collections.abc import Sequence

from uqpot.errors import InputError
from uqpot.files import PathLike


def quoted(text: PathLike) -> str:
    """As one word of a LAMMPS command, in which $, # and spaces mean nothing."""
    word = str(text)
    if re.fullmatch(r"[\w./+-]+", word, re.ASCII):
        return word
    for quote in ('"', "'"):
        if quote not in word and word.isprintable():
            return quote + word + quote
    raise InputError(f"LAMMPS cannot take the name {word!r}. Rename the file.")


def pair_lines(model: PathLike, elements: Sequence[str]) -> list[str]:
    return ["pair_style  uqpot", f"pair_coeff  * * {quoted(model)} {' '.join(elements)}"]
