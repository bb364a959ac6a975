"""CP2K's output."""
