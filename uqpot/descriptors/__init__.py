"""Atom-centred symmetry functions."""

from uqpot.descriptors.acsf import ACSF
from uqpot.descriptors.functions import Function

__all__ = ["ACSF", "Function"]
