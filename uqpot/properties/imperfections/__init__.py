"""Point defects and surfaces."""
