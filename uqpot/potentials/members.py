"""A model's members as potentials of their own, and potentials as members of one model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.model import Model
from uqpot.potentials.model_file import ElementParameters, Parameters
from uqpot.uq.frozen import FrozenNetwork, Readout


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


def ensemble_of(models: Sequence[Model], best_predicts: bool) -> Parameters:
    """Uncalibrated, from the mean outputs of models that share their inputs, the best first."""
    parts = [model._parameters for model in models]
    layout = Readout(max(part.readout.components for part in parts))

    def mean_rows(part: Parameters, index: int) -> Iterator[FrozenNetwork]:
        element, count = part.elements[index], part.readout.components
        for network in element.networks:
            means, logits = np.zeros((2, layout.components, network.readout.shape[1]))
            means[:count] = network.readout[:count]
            means[:, -1] += element.reference_energy - parts[0].elements[index].reference_energy
            logits[count:, -1] = -60  # A smaller mixture is padded with components of no weight.
            if count > 1:
                logits[:count] = network.readout[count : 2 * count]
            yield replace(network, readout=np.vstack([means, logits])[: layout.first_variance])

    elements = tuple(
        replace(first, networks=tuple(n for p in parts for n in mean_rows(p, k)), force_scale=1.0)
        for k, first in enumerate(parts[0].elements)
    )
    shares = np.eye(len(parts))[0] if best_predicts else np.full(len(parts), 1 / len(parts))
    weights = (s * w for s, part in zip(shares, parts, strict=True) for w in part.network_weights)
    record = {"method": "ensemble"}
    return Parameters(
        parts[0].acsf, elements, tuple(weights), layout, record=record, core=parts[0].core
    )
