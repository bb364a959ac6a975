"""Builds a cell and runs dynamics on it, in stretches that are stored as they end."""
