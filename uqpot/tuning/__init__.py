"""Hyperparameter search on Ray Tune, for potentials and for spectra."""
