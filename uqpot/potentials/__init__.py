"""Interatomic potentials: training, the deployed model and its file."""
