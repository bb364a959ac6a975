"""Gets the energy, forces and stress of the frames that a campaign picks."""
