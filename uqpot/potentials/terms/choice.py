"""Whether a material is polar, and which ions it may have, judged from its elements alone."""

from collections.abc import Iterable, Sequence

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.symbols import symbols2numbers

# Pauling's scale as Allred revised it, by period. Pb and Tl are in their lower oxidation states.
# A noble gas has its period's halogen's, and an element that is not listed an actinide's.
_PAULING = """
2.20 2.20
0.98 1.57 2.04 2.55 3.04 3.44 3.98 3.98
0.93 1.31 1.61 1.90 2.19 2.58 3.16 3.16
0.82 1.00 1.36 1.54 1.63 1.66 1.55 1.83 1.88 1.91 1.90 1.65 1.81 2.01 2.18 2.55 2.96 2.96
0.82 0.95 1.22 1.33 1.60 2.16 1.90 2.20 2.28 2.20 1.93 1.69 1.78 1.80 2.05 2.10 2.66 2.66
0.79 0.89 1.10 1.12 1.13 1.14 1.13 1.17 1.20 1.20 1.10 1.22 1.23 1.24 1.25 1.10 1.27
1.30 1.50 2.36 1.90 2.20 2.20 2.28 2.54 2.00 1.62 1.87 2.02 2.00 2.20 2.20
0.79 0.90 1.10 1.30 1.50 1.38 1.36 1.28
"""
_LISTED = np.array(["nan", *_PAULING.split()], float)
_ELECTRONEGATIVITY = np.append(_LISTED, [1.3] * (len(chemical_symbols) - len(_LISTED)))
_NON_METALS = symbols2numbers("HBCNOFSiPSClGeAsSeBrSbTeI")
_NOBLE_GASES = symbols2numbers("HeNeArKrXeRn")
# Li3N has a quarter of non-metal atoms. With fewer, as with an adsorbate, a metal screens them.
_LEAST_NON_METAL = 0.24
_LEAST_SPREAD = 0.08  # of the atoms' electronegativities: PbTe has 0.12, and SiGe 0.06
_LEAST_SHARE = 0.1  # of all atoms lie in polar structures


def formal_charges(elements: Sequence[str], shares: np.ndarray) -> np.ndarray:
    """Elements nearer to the most electronegative than to the average atom fill their shell. The
    others empty theirs, all by the one fraction that leaves a material with these ``shares``
    neutral."""
    numbers = np.array(symbols2numbers(elements))
    pulls = _ELECTRONEGATIVITY[numbers]
    shell = np.searchsorted(_NOBLE_GASES, numbers)
    lacking = np.array([*_NOBLE_GASES, 118])[shell] - numbers
    outer = numbers - np.array([0, *_NOBLE_GASES])[shell]
    # In the p block, the inner d and f shells are full. Transition metals seldom give more than 4.
    outer = np.where(lacking < 6, np.minimum(8 - lacking, outer), np.minimum(outer, 4)) % 8
    is_anion = 2 * pulls > pulls @ shares + pulls.max()
    taken, given = is_anion * np.minimum(lacking, 4), ~is_anion * outer
    return given * (taken @ shares) / max(given @ shares, 1e-9) - taken


def is_polar(structures: Iterable[Atoms]) -> bool:
    """Whether a fair share of them are compounds of unlike elements, and not mostly of metals."""
    sizes = [(len(atoms), _is_compound(atoms.numbers)) for atoms in structures]
    return sum(n * polar for n, polar in sizes) > _LEAST_SHARE * sum(n for n, _ in sizes)


def _is_compound(numbers: np.ndarray) -> bool:
    bonding = numbers[~np.isin(numbers, _NOBLE_GASES)]
    return bool(
        len(bonding)
        and np.isin(bonding, _NON_METALS).mean() >= _LEAST_NON_METAL
        and _ELECTRONEGATIVITY[bonding].std() >= _LEAST_SPREAD
    )
