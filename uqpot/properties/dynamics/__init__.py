"""Averages over dynamics, with the error of the model and that of the sampling apart."""
