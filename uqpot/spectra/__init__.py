"""Regression on spectra, with the same uncertainty methods as the potentials."""

from uqpot.spectra.calibration import calibrate
from uqpot.spectra.data.readers import read_table
from uqpot.spectra.data.table import Table
from uqpot.spectra.estimator import SpectralRegressor
from uqpot.spectra.evaluation import evaluate
from uqpot.spectra.model import SpectralModel, load
from uqpot.spectra.trainer import train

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
