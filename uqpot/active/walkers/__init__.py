"""The structures that a campaign starts from, and the dynamics that explores from them."""
