"""The steps of freezing a potential that both kinds of descriptor share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.data import survey
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.model.model_file import VARIANCE_OUTPUTS, Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.terms.term import Term
from uqpot.structures.labels import Frame
from uqpot.uq.frozen import FrozenNetwork, Readout
from uqpot.uq.methods import Method

Members = Sequence[Sequence[Sequence[FrozenNetwork]]]  # of each fit's networks, by fit


def stored_layout(potential: TrainablePotential, method: Method) -> Readout:
    trained = potential.networks[0].layout
    has_variance = bool(trained.variances or method.head == "noise")
    return replace(trained, variances=VARIANCE_OUTPUTS * has_variance)


def stored_network(
    network: FrozenNetwork, potential: TrainablePotential, layout: Readout
) -> FrozenNetwork:
    trained = potential.networks[0].layout
    rows = _readout(network.readout, trained, layout, potential.energy_unit)
    return replace(network, readout=rows)


def with_terms(fitted: Parameters, planned: Sequence[Term]) -> Parameters:
    """With each planned term in turn adapted to the potential so far, in place of itself."""
    names = [term.name for term in planned]
    fitted = replace(fitted, terms=tuple(term for term in fitted.terms if term.name not in names))
    for term in planned:
        adapted = term.adapted_to(Model.from_parameters(fitted))
        fitted = replace(fitted, terms=(*fitted.terms, adapted))
    return fitted


def recentred(parameters: Parameters, frames: Sequence[Frame]) -> Parameters:
    """A few sampled members miss the mean energy by a constant per atom, which this removes."""
    structures = ((frame.origin, frame.atoms) for frame in frames)
    predictions = (
        Model.from_parameters(parameters).predictor("double").predict_many(structures, "energy")
    )
    errors = [
        None if frame.energy is None else each.checked()["energy"] - frame.energy
        for frame, each in zip(frames, predictions, strict=True)
    ]
    biases = survey.energies_per_element(parameters.descriptor, frames, errors)
    elements = (
        replace(element, reference_energy=element.reference_energy - bias)
        for element, bias in zip(parameters.elements, biases, strict=True)
    )
    return replace(parameters, elements=tuple(elements))


def _readout(rows: np.ndarray, trained: Readout, stored: Readout, energy_unit: float) -> np.ndarray:
    """In eV, with a variance row for each axis. Zero rows give a constant variance."""
    means, logits, variances, offsets = np.split(
        rows, [trained.components, trained.first_variance, trained.first_offset]
    )
    if trained.variances == 0:
        variances = np.zeros((stored.variances, rows.shape[1]))
    elif trained.variances < stored.variances:
        variances = np.repeat(variances, [1, 3] * trained.components, axis=0)
    return np.vstack([means * energy_unit, logits, variances, offsets * energy_unit])
