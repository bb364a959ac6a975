"""Units that files state."""
