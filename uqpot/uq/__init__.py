"""Heads, posteriors, losses, calibration and metrics. Nothing here knows of atoms or spectra."""
