"""Optimisers and their progress display. Nothing here knows of atoms or spectra."""
