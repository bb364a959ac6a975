"""A model's members as potentials of their own, and potentials as members of one model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uqpot.descriptors.learned import Learned
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.potentials.model.potential import Model
from uqpot.uq.frozen import FrozenNetwork, Readout


def member_models(model: Model) -> Iterator[Model]:
    """Without σ: each network or, of one network, the mean plus each uncalibrated offset."""
    parameters = model.parameters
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
        own = Parameters(
            parameters.descriptor,
            elements,
            readout=Readout(layout.components),
            core=parameters.core,
        )
        if isinstance(own.descriptor, Learned):
            fits = np.repeat(range(len(parameters.networks_per_fit)), parameters.networks_per_fit)
            descriptor = own.descriptor.of_fit(fits[index if n_networks > 1 else 0])
            own = replace(own, descriptor=descriptor, networks_per_fit=(1,))
        yield Model.from_parameters(own)


def ensemble_of(models: Sequence[Model], best_predicts: bool) -> Parameters:
    """Uncalibrated, from the mean outputs of models of the same frames, the best first."""
    parts = [_without_twin(model.parameters) for model in models]
    layout = Readout(max(part.readout.components for part in parts))

    def mean_rows(part: Parameters, index: int) -> Iterator[FrozenNetwork]:
        element, count = part.elements[index], part.readout.components
        moved = np.eye(len(element.shift)), parts[0].elements[index].shift - element.shift
        for network in (each.after(*moved) for each in element.networks):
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
    descriptor = parts[0].descriptor
    if isinstance(descriptor, Learned):
        arrays = [part.descriptor.arrays for part in parts]
        tables, mixes = (np.concatenate([own[k] for own in arrays]) for k in ("tables", "mixes"))
        descriptor = replace(descriptor, tables=tables, mixes=mixes)
    return Parameters(
        descriptor,
        elements,
        tuple(weights),
        layout,
        record={"method": "ensemble"},
        core=parts[0].core,
        networks_per_fit=tuple(count for part in parts for count in part.networks_per_fit),
        factors=tuple(own for part in parts for own in part.factors),
    )


def _without_twin(part: Parameters) -> Parameters:
    """The second fit is the worse, and serves only a twin's own σ."""
    if not part.twin:
        return part
    descriptor = part.descriptor
    return replace(
        part,
        descriptor=descriptor.of_fit(0) if isinstance(descriptor, Learned) else descriptor,
        elements=tuple(replace(each, networks=each.networks[:1]) for each in part.elements),
        network_weights=(1.0,),
        networks_per_fit=part.networks_per_fit[:1],
        factors=part.factors[:1],
        twin=False,
    )
