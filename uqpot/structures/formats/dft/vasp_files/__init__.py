"""VASP's output."""
