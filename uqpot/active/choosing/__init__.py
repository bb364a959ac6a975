"""Chooses the frames that are most worth labelling."""
