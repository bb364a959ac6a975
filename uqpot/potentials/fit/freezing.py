"""Between a potential in torch and the frozen arrays of a model file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.data import survey as preparation
from uqpot.potentials.data.batched import FixedSet
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.model import Model
from uqpot.potentials.model_file import VARIANCE_OUTPUTS, ElementParameters, Parameters
from uqpot.structures.labels import Frame
from uqpot.uq.frozen import FrozenNetwork, Readout
from uqpot.uq.methods import Method
from uqpot.uq.network import Network


def deploy(
    data: FixedSet,
    potential: TrainablePotential,
    networks: Sequence[Sequence[FrozenNetwork]],
    units: tuple[float, float],
    method: Method,
) -> Parameters:
    """``networks`` holds each element's members, all shaped like ``potential``'s networks."""
    featuriser, layout, elements = data.featuriser, stored_layout(potential, method), []
    for index, (shift, matrix) in enumerate(featuriser.input_maps):
        members = (
            stored_network(each, potential, layout).after(matrix) for each in networks[index]
        )
        reference = float(featuriser.reference_energies[index])
        elements.append(ElementParameters(reference, shift, (*members,), data.novelty_maps[index]))
    weights = (1 / len(networks[0]),) * len(networks[0])
    # A last layer's spread grows in proportion to its features, and the error grows faster.
    widens = method.posterior == "laplace"
    return Parameters(
        featuriser.descriptor, tuple(elements), weights, layout, units, novelty_widens=widens
    )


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


def thawed(
    parameters: Parameters, member: int, data: FixedSet, energy_unit: float
) -> TrainablePotential:
    """One member's mean output, in terms of the inputs and reference energies of ``data``."""
    networks, featuriser = [], data.featuriser
    for element, new, reference in zip(
        parameters.elements, featuriser.input_maps, featuriser.reference_energies, strict=True
    ):
        network = element.networks[member % len(element.networks)]
        network = network.after(np.linalg.inv(new.matrix), new.shift - element.shift)
        mean = network.readout[: parameters.readout.components].mean(axis=0, keepdims=True)
        mean[0, -1] += element.reference_energy - reference
        networks.append(Network.thaw(replace(network, readout=mean / energy_unit)))
    return TrainablePotential(networks, energy_unit)


def recentred(parameters: Parameters, frames: Sequence[Frame]) -> Parameters:
    """A few sampled members miss the mean energy by a constant per atom, which this removes."""
    structures = ((frame.origin, frame.atoms) for frame in frames)
    predictions = Model._of(parameters)._predictor("double").predict_many(structures, "energy")
    errors = [
        None if frame.energy is None else each.checked()["energy"] - frame.energy
        for frame, each in zip(frames, predictions, strict=True)
    ]
    biases = preparation.energies_per_element(parameters.descriptor, frames, errors)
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
