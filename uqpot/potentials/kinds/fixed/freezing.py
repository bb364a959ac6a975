"""Between a potential on fixed functions in torch and the frozen arrays of a model file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.fit.freezing import Members, stored_layout, stored_network
from uqpot.potentials.fit.potential import TrainablePotential
from uqpot.potentials.kinds.fixed.batches import FixedSet
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.uq.methods import Method
from uqpot.uq.networks.network import Network


def deploy(
    data: FixedSet,
    fits: Sequence[TrainablePotential],
    members: Members,
    units: tuple[float, float],
    method: Method,
) -> Parameters:
    """Each element gets the members of its network in every fit."""
    featuriser, layout, elements = data.featuriser, stored_layout(fits[0], method), []
    for index, (shift, matrix) in enumerate(featuriser.input_maps):
        own = [stored_network(n, fits[0], layout).after(matrix) for f in members for n in f[index]]
        reference = float(featuriser.reference_energies[index])
        elements.append(ElementParameters(reference, shift, tuple(own), data.novelty_maps[index]))
    weights = (1 / len(own),) * len(own)
    # A last layer's spread grows in proportion to its features, and the error grows faster.
    widens = method.posterior == "laplace"
    return Parameters(
        featuriser.descriptor, tuple(elements), weights, layout, units, novelty_widens=widens
    )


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
