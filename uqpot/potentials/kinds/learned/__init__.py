"""Training with the learned descriptor."""
