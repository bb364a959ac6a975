"""An array that each element has, stored once if the elements' copies are mostly alike.

A learned model has one network. An element's copy differs only in its biases, and in the unit that
recognises a lone atom.
"""

from collections.abc import Mapping, Sequence

import numpy as np


def packed(name: str, copies: Mapping[str, np.ndarray], n_elements: int) -> dict[str, np.ndarray]:
    """``copies`` go by element. Nothing is rounded."""
    if len(copies) == n_elements and len({each.shape for each in copies.values()}) == 1:
        stack = np.array(list(copies.values()))
        differs = (stack != stack[0]).any(axis=0)
        if not differs.any():
            return {name: stack[0]}
        if differs.mean() < 0.5:
            own = {f"{name}.places": np.flatnonzero(differs), f"{name}.own": stack[:, differs]}
            return {name: stack[0]} | own
    return {f"{symbol}.{name}": each for symbol, each in copies.items()}


def unpacked(
    arrays: Mapping[str, np.ndarray], name: str, symbols: Sequence[str], index: int
) -> np.ndarray:
    """The copy of the element at ``index``, which is empty if it has none."""
    if name not in arrays:
        return arrays.get(f"{symbols[index]}.{name}", np.zeros(0))
    copy = arrays[name].copy()
    if f"{name}.places" in arrays:
        copy.put(arrays[f"{name}.places"].astype(int), arrays[f"{name}.own"][index])
    return copy
