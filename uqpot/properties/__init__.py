"""Quantities derived from a potential, each with σ and a verdict on whether to trust it."""
