"""A model's members as potentials of their own, and potentials as members of one model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.potentials.model.potential import Model
from uqpot.potentials.terms.term import joined_terms
from uqpot.uq.frozen import FrozenNetwork, Readout

_UNUSED_LOGIT = -60  # Its component's weight is lost in the rounding of a double.
_FAINT = 1e-12


def member_models(model: Model) -> Iterator[Model]:
    """Without σ: each network or, of one network, the mean plus each uncalibrated offset."""
    parameters = model.parameters
    n_networks, n_offsets = len(parameters.network_weights), parameters.readout.offsets
    if n_networks > 1:
        members = (_blend(parameters, weights) for weights in np.eye(n_networks))
    else:
        members = (_offset(parameters, 0, row, np.sqrt(n_offsets)) for row in range(n_offsets))
    return map(Model.from_parameters, members)


def departures(parameters: Parameters) -> Iterator[Parameters]:
    """The predicting potential, moved by one calibrated departure at a time.

    Each departure is one of the engine's channels, whose squares add up to an energy's epistemic
    variance. So the squared changes of any result that is linear in energies add up to its own.
    """
    weights, scale = np.array(parameters.network_weights), parameters.energy_scale
    count = len(weights)
    if count == 2:  # Their departures from their mean are equal and opposite, so one serves.
        yield _blend(parameters, weights + scale * np.array([-0.5, 0.5]))
    elif count > 2:
        for departure in (np.eye(count) - 1 / count) / np.sqrt(count):
            yield _blend(parameters, weights + scale * departure)
    for network in range(count):
        for row in range(parameters.readout.offsets):
            yield _offset(parameters, network, row, scale)


def ensemble_of(models: Sequence[Model], best_predicts: bool) -> Parameters:
    """Uncalibrated, from the mean outputs of models of the same frames, the best first. A twin's
    second fit has no weight, and is left out."""
    parts = [_blend(m.parameters, np.array(m.parameters.network_weights)) for m in models]
    first, layout = parts[0], Readout(max(part.readout.components for part in parts))

    def mean_rows(part: Parameters, index: int) -> Iterator[FrozenNetwork]:
        element, count = part.elements[index], part.readout.components
        moved = np.eye(len(element.shift)), first.elements[index].shift - element.shift
        for network in (each.after(*moved) for each in element.networks):
            means, logits = np.zeros((2, layout.components, network.readout.shape[1]))
            means[:count] = network.readout[:count]
            means[:, -1] += element.reference_energy - first.elements[index].reference_energy
            logits[count:, -1] = _UNUSED_LOGIT  # A smaller mixture is padded.
            if count > 1:
                logits[:count] = network.readout[count : 2 * count]
            yield replace(network, readout=np.vstack([means, logits])[: layout.first_variance])

    best = models[0].parameters
    elements = tuple(
        replace(each, networks=tuple(n for p in parts for n in mean_rows(p, k)), force_scale=1.0)
        for k, each in enumerate(best.elements)
    )
    shares = np.eye(len(parts))[0] if best_predicts else np.full(len(parts), 1 / len(parts))
    weights = (s * w for s, part in zip(shares, parts, strict=True) for w in part.network_weights)
    return replace(
        first,
        descriptor=first.descriptor.joined([part.descriptor for part in parts[1:]]),
        elements=elements,
        network_weights=tuple(weights),
        readout=layout,
        terms=joined_terms([part.terms for part in parts]),
        record={"method": "ensemble"},
        pooled_novelty=best.pooled_novelty,
        networks_per_fit=tuple(count for part in parts for count in part.networks_per_fit),
        factors=tuple(own for part in parts for own in part.factors),
    )


def _offset(parameters: Parameters, index: int, row: int, amount: float) -> Parameters:
    """With ``amount`` of one network's offset added to the energy. A network that has no weight in
    the prediction is left with the offset as its output, and a weight that its terms cannot
    feel."""
    layout, weights = parameters.readout, np.array(parameters.network_weights)
    own = weights[index]
    weights[index] = own or _FAINT

    def moved(element: ElementParameters) -> ElementParameters:
        networks, rows = list(element.networks), element.networks[index].readout.copy()
        offset = amount * rows[layout.first_offset + row]
        rows[: layout.components] = (own * rows[: layout.components] + offset) / weights[index]
        networks[index] = replace(networks[index], readout=rows)
        return replace(element, networks=tuple(networks))

    return _blend(replace(parameters, elements=tuple(map(moved, parameters.elements))), weights)


def _blend(parameters: Parameters, weights: np.ndarray) -> Parameters:
    """The networks that have one of these weights, their fits and the terms, without σ."""
    layout, kept = parameters.readout, np.flatnonzero(weights)
    fits, counts = np.unique(parameters.fit_of_network[kept], return_counts=True)

    def plain(element: ElementParameters) -> ElementParameters:
        own = (element.networks[index] for index in kept)
        networks = (replace(each, readout=each.readout[: layout.first_variance]) for each in own)
        return ElementParameters(element.reference_energy, element.shift, tuple(networks))

    return Parameters(
        parameters.descriptor.of_fit(*fits),
        tuple(map(plain, parameters.elements)),
        tuple(weights[kept]),
        Readout(layout.components),
        terms=tuple(term.of_fits(fits.tolist()) for term in parameters.terms),
        networks_per_fit=tuple(counts) if parameters.networks_per_fit else (),
        factors=tuple(own for fit, own in enumerate(parameters.factors) if fit in fits),
    )
