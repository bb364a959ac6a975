"""A model's members, each as a potential of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uqpot.potentials.model import Model
from uqpot.potentials.model_file import ElementParameters, Parameters
from uqpot.uq.frozen import Readout


def member_models(model: Model) -> Iterator[Model]:
    """Without σ. A last-layer member is the mean plus its uncalibrated offset."""
    parameters = model._parameters
    layout, n_networks = parameters.readout, len(parameters.network_weights)

    def member(element: ElementParameters, index: int) -> ElementParameters:
        network = element.networks[index if n_networks > 1 else 0]
        rows = network.readout[: layout.first_variance].copy()
        if n_networks == 1:
            rows[: layout.components] += (
                np.sqrt(layout.offsets) * network.readout[layout.first_offset + index]
            )
        return replace(element, networks=(replace(network, readout=rows),), novelty=None)

    for index in range(n_networks if n_networks > 1 else layout.offsets):
        elements = tuple(member(element, index) for element in parameters.elements)
        yield Model._of(
            Parameters(
                parameters.acsf, elements, readout=Readout(layout.components), core=parameters.core
            )
        )
