"""σ and a verdict for any function of a calculator."""
