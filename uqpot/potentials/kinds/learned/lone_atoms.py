"""Gives isolated atoms their labelled energies, and leaves the fit to the other frames as it is.

No neighbours at all is far from any other environment, so a small network that is bent to reach
it fits the rest worse. Instead each layer gets one more unit, a switch that is on for a lone atom
and off for every training atom.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii
from scipy.optimize import nnls

from uqpot.descriptors.base import Descriptor
from uqpot.potentials.data import survey
from uqpot.potentials.model.model_file import Parameters
from uqpot.structures.labels import Frame
from uqpot.uq.frozen import FrozenNetwork
from uqpot.uq.networks.layers import ACTIVATION_FUNCTIONS

# The first switch's input for a lone atom, and for the loneliest training atom. Half way between
# them, an activation is already flat to a part in 10,000.
_ON, _OFF = 4.0, -28.0
_FALL = 7.0  # of a later switch's input, as the one before comes on. It bounds the correction.
_CONTACTS = np.linspace(0.3, 1, 15)  # of a bond's length
_ONE_BOND = 0.35  # of the loneliest training atom's density. The switch is off from about here.
_NEARLY_LONE = 0.01  # of the values' RMS: the atoms of a dimer at the cutoff


def with_lone_energies(
    parameters: Parameters, lone: Sequence[Frame], frames: Sequence[Frame]
) -> Parameters:
    """``frames`` stand for the training atoms. Every network meets the labels by itself."""
    descriptor = parameters.descriptor
    fits = [descriptor.of_fit(k) for k in range(len(parameters.networks_per_fit))]
    samples = [survey.descriptor_samples(fit, frames) for fit in fits]
    elements, components = [], parameters.readout.components
    for index, element in enumerate(parameters.elements):
        alone = Atoms([descriptor.elements[index]])
        labels = [f.energy for f in lone if f.atoms.numbers[0] == alone.numbers[0]]
        origins = [fit.values(alone)[0] for fit in fits]
        densities = [
            _density(own[index] - origin, _in_contact(fit, alone) - origin)
            if labels
            else np.zeros_like(origin)
            for fit, own, origin in zip(fits, samples, origins, strict=True)
        ]
        networks = []
        for network, fit in zip(element.networks, parameters.fit_of_network, strict=True):
            inputs, rises = origins[fit] - element.shift, np.zeros(len(network.readout))
            if labels:
                energy = np.mean(np.array(labels)) - element.reference_energy
                energy -= sum(term.lone_energy(fit, index) for term in parameters.terms)
                outputs, offsets = _outputs(network, inputs), parameters.readout.first_offset
                rises[:components] = energy - outputs[:components]
                rises[offsets:] = -outputs[offsets:]
            networks.append(_with_switch(network, inputs, densities[fit], rises))
        elements.append(replace(element, networks=tuple(networks)))
    return replace(parameters, elements=tuple(elements))


def _in_contact(descriptor: Descriptor, alone: Atoms) -> np.ndarray:
    """The atom's values with one close neighbour. A collision must not look like solitude."""
    rows = []
    for number in map(atomic_numbers.get, descriptor.elements):
        for distance in _CONTACTS * covalent_radii[[alone.numbers[0], number]].sum():
            rows.append(descriptor.values(alone + Atoms([number], [[0, 0, distance]]))[0])
    return np.array(rows)


def _density(values: np.ndarray, in_contact: np.ndarray) -> np.ndarray:
    """The shortest weights that sum every atom's values to 1 or more, where a lone atom has 0.
    Lawson and Hanson reduce that to non-negative least squares."""
    sizes = np.sqrt(np.mean(values**2, axis=0)).clip(1e-12)
    scaled = np.vstack([values, in_contact / _ONE_BOND]) / sizes
    scaled = scaled[np.sqrt(np.mean(scaled**2, axis=1)) > _NEARLY_LONE]
    system, target = np.vstack([scaled.T, np.ones(len(scaled))]), np.eye(len(sizes) + 1)[-1]
    *direction, slack = system @ nnls(system, target, maxiter=100 * len(system))[0] - target
    return np.array(direction) / max(-slack, 1e-12) / sizes


def _with_switch(
    network: FrozenNetwork, inputs: np.ndarray, density: np.ndarray, rises: np.ndarray
) -> FrozenNetwork:
    """Its outputs grow by ``rises`` at a lone atom's ``inputs``."""
    first, *later = network.layers
    slopes = (_OFF - _ON) * density
    layers = [np.vstack([first, np.append(slopes, _ON - slopes @ inputs)])]
    off, on = _activated(network.activations[0], np.array([_OFF, _ON]))
    for layer, name in zip(later, network.activations[1:], strict=True):
        wider = np.pad(np.insert(layer, -1, 0.0, axis=1), ((0, 1), (0, 0)))
        wider[-1, -2:] = -_FALL / (on - off), _ON + _FALL * off / (on - off)
        layers.append(wider)
        off, on = _activated(name, np.array([_ON, _ON - _FALL]))
    readout = np.insert(network.readout, len(network.layers[-1]), rises / (on - off), axis=1)
    readout[:, -1] -= rises * off / (on - off)
    return FrozenNetwork(tuple(layers), network.activations, readout)


def _outputs(network: FrozenNetwork, inputs: np.ndarray) -> np.ndarray:
    hidden = inputs
    for layer, name in zip(network.layers, network.activations, strict=True):
        hidden = _activated(name, layer @ np.append(hidden, 1))
    return network.readout @ np.concatenate([hidden, inputs, [1]])


def _activated(name: str, sums: np.ndarray) -> np.ndarray:
    return ACTIVATION_FUNCTIONS[name](torch.as_tensor(sums, device="cpu")).numpy()
