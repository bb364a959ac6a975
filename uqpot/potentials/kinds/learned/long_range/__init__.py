"""Charges and dispersion, trained together with the learned descriptor and its network."""
