"""Regression on spectra, with the same uncertainty methods as the potentials."""

from uqpot.spectra.estimator import SpectralRegressor
from uqpot.spectra.evaluation import calibrate, evaluate
from uqpot.spectra.model import SpectralModel, load
from uqpot.spectra.readers import read_table
from uqpot.spectra.table import Table
from uqpot.spectra.training import train

__all__ = [
    "SpectralModel",
    "SpectralRegressor",
    "Table",
    "calibrate",
    "evaluate",
    "load",
    "read_table",
    "train",
]
