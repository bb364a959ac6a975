"""The trainable networks, in torch, with their heads, posteriors and losses."""
