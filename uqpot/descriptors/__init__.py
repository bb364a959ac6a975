"""Atom-centred symmetry functions."""

from uqpot.descriptors.acsf import ACSF, Function

__all__ = ["ACSF", "Function"]
