"""From batches to the weights of a potential, for every method."""
