"""The structures that a campaign starts from, and the walkers that explore from them."""
