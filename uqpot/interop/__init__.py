"""Potentials and data from other codes."""
