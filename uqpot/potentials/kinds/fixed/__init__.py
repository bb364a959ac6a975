"""What is particular to fitting fixed symmetry functions."""
