"""Between learned potentials in torch and the frozen arrays of a model file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from uqpot.descriptors.learned import Learned, RadialFactors
from uqpot.errors import InputError
from uqpot.optimisers.placement import seeded
from uqpot.potentials.data import survey
from uqpot.potentials.fit.freezing import Members, stored_layout, stored_network
from uqpot.potentials.kinds.learned.batches import PairSet
from uqpot.potentials.kinds.learned.long_range.hop import TrainableHop
from uqpot.potentials.kinds.learned.long_range.planning import starting_terms
from uqpot.potentials.kinds.learned.potential import LearnedPotential
from uqpot.potentials.kinds.learned.radials import RADIAL_FACTORS, Radials, most_similar
from uqpot.potentials.model.model_file import ElementParameters, Parameters
from uqpot.potentials.terms.second_hop import SecondHop
from uqpot.potentials.terms.term import joined_terms
from uqpot.potentials.trust.novelty import MOST_SEPARATE_ELEMENTS, pooled_novelty
from uqpot.uq.methods import Method
from uqpot.uq.networks.network import Network
from uqpot.uq.whitening import novelty_map


@torch.no_grad()
def deploy(
    data: PairSet,
    fits: Sequence[LearnedPotential],
    drawn: Members,
    units: tuple[float, float],
    method: Method,
) -> Parameters:
    """A fit has one network. Each element gets its own copy of that network's members."""
    networks = [own for (own,) in drawn]
    radials = (
        RadialFactors(*(_array(getattr(f.radials, k)) for k in RADIAL_FACTORS)) for f in fits
    )
    mixes = np.array([_array(fit.radials.mix) for fit in fits], float)
    descriptor = Learned(fits[0].shape, None, mixes, tuple(radials))
    layout, elements = stored_layout(fits[0], method), []
    references = data.featuriser.reference_energies + _array(fits[0].offsets)
    samples = survey.descriptor_samples(descriptor, data.wide_sample)
    shifts, pooled = [own.mean(0) for own in samples], len(samples) > MOST_SEPARATE_ELEMENTS
    centred = [own - shift for own, shift in zip(samples, shifts, strict=True)]
    for index, shift in enumerate(shifts):
        members = []
        for fit, own in zip(fits, networks, strict=True):
            scale, one_hot = _array(fit.scale), np.eye(len(references))[index]
            linear = np.vstack([np.diag(scale), np.zeros((len(one_hot), len(scale)))])
            offset = np.append((shift - _array(fit.shift)) * scale, one_hot)
            for network in own:
                members.append(stored_network(network, fit, layout).after(linear, offset))
                members[-1].readout[: layout.components, -1] += float(
                    fit.offsets[index] - fits[0].offsets[index]
                )
        novelty = None if pooled else novelty_map(centred[index])
        elements.append(ElementParameters(references[index], shift, tuple(members), novelty))
    count = len(elements[0].networks)
    return Parameters(
        descriptor,
        tuple(elements),
        (1 / count,) * count,
        layout,
        units,
        terms=joined_terms([[term.frozen() for term in fit.terms] for fit in fits]),
        novelty_widens=method.posterior == "laplace",
        networks_per_fit=tuple(map(len, networks)),
        factors=tuple(_factors(fit, data) for fit in fits),
        pooled_novelty=pooled_novelty(centred) if pooled else {},
    )


def thawed(
    parameters: Parameters, member: int, data: PairSet, strength: float = 1.0
) -> LearnedPotential:
    """One fit's mean output, for the elements of ``data``. A new one copies a similar one.
    ``strength`` is for a term that the model lacks."""
    fit = member % len(parameters.factors)
    shape, known = data.recipe.shape, parameters.descriptor.elements
    first_network = sum(parameters.networks_per_fit[:fit])
    activations = parameters.elements[0].networks[first_network].activations
    stored, descriptor = parameters.factors[fit], cast(Learned, parameters.descriptor)
    sources = [most_similar(element, known) for element in shape.elements]
    try:
        arrays = stored | vars(descriptor.factors[fit]) | {"mix": descriptor.mixes[fit]}
        own = {name: torch.tensor(values, dtype=torch.float32) for name, values in arrays.items()}
        factors = (own[name] for name in (*RADIAL_FACTORS, "mix"))
        radials = Radials(replace(shape, elements=known), *factors)
        radials = radials.extended(data.recipe, sources)
        weights, skip = [own[f"layer{k}"] for k in range(len(activations) + 1)], bool(own["skip"])
        for index in {0, len(activations) * skip}:
            start = weights[index].shape[1] - 1 - len(known)
            columns = [*range(start), *(start + source for source in sources), -1]
            weights[index] = weights[index][:, columns]
        network = Network(weights[:-1], activations, weights[-1], skip)
        terms = starting_terms(data.recipe.reach, shape, strength, parameters, fit)
        unit = float(own["energy_unit"])
        if data.recipe.second_hop:
            terms.append(_hop(parameters, fit, data, unit))
        potential = LearnedPotential(shape, radials, network, unit, terms)
        potential.shift, potential.scale = own["shift"], own["scale"]
        offsets = stored["references"][sources] - data.featuriser.reference_energies
        potential.offsets = potential.shift.new_tensor(offsets * np.isin(shape.elements, known))
        potential.recentre(data.sample_batches)
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        raise InputError(f"The starting model's trainable factors are damaged ({error}).") from None
    return potential


def _hop(parameters: Parameters, fit: int, data: PairSet, unit: float) -> TrainableHop:
    for term in parameters.terms:
        if isinstance(term, SecondHop):
            return TrainableHop.thawed(term, fit, parameters.descriptor.elements, data.recipe, unit)
    new = TrainableHop.random(data.recipe, unit, data.sample_batches, seeded(fit))
    new.readout.detach().zero_()  # so that the model starts as it was
    return new


def _factors(fit: LearnedPotential, data: PairSet) -> dict[str, np.ndarray]:
    network = fit.networks[0]
    weights: list[torch.Tensor] = [dense.weight for dense in network.dense]
    weights[-1] = weights[-1][: network.layout.components].mean(0, keepdim=True)
    tensors = {f"layer{k}": each for k, each in enumerate(weights)}
    tensors |= {"shift": fit.shift, "scale": fit.scale}
    return {name: _array(each) for name, each in tensors.items()} | {
        "references": data.featuriser.reference_energies + _array(fit.offsets),
        "energy_unit": np.array([fit.energy_unit]),
        "skip": np.array([network.skip], float),
    }


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True).copy()
