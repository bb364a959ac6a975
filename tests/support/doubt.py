"""Force σ's shape and doubt in plain NumPy, from ASE's neighbours and the model's arrays."""

from dataclasses import replace

import numpy as np
from ase.neighborlist import neighbor_list

import uqpot


def weights(model, atoms):
    """Each pair's two atoms, its length and its weight."""
    i, j, r = neighbor_list("ijd", atoms, model.cutoff)
    return i, j, r, (1 - (r / model.cutoff) ** 2) ** 2


def measures(model, atoms):
    i, j, r, w = weights(model, atoms)
    symbols = np.array(atoms.symbols)
    count = np.bincount(i, w, len(atoms)) + 0.1
    closeness = np.bincount(i, w * r**-8, len(atoms)) + 0.1 * model.cutoff**-8
    columns = [np.log(count), -np.log(closeness) / 8]
    for symbol in model.elements:
        own = w * (symbols[j] == symbol)
        near = np.bincount(i, own * (model.cutoff / r) ** 8, len(atoms))
        columns += [np.bincount(i, own, len(atoms)) / count, np.log1p(near / 60) / 8]
    return np.column_stack(columns)


def excess(model, atoms):
    trust, found = model.parameters.trust, []
    if "boxes" not in trust:
        return np.zeros(len(atoms))
    for symbol, row in zip(atoms.symbols, measures(model, atoms), strict=True):
        boxes = trust["boxes"][trust["box_elements"] == model.elements.index(symbol)]
        low, high, low_width, high_width = np.moveaxis(boxes.astype(float), 2, 0)
        beyond = np.maximum((low - row) / low_width, (row - high) / high_width)
        found.append(beyond.max(axis=1).min())
    return np.clip(found, 0, None)


def around(model, atoms, values):
    i, j, _, w = weights(model, atoms)
    return (values + np.bincount(i, w * values[j], len(atoms))) / (
        1 + np.bincount(i, w, len(atoms))
    )


def remoteness(model, atoms, forces, slope_factor):
    arrays, found = model.parameters.landmarks, []
    if not arrays:
        return np.zeros(len(atoms))
    lengths = around(model, atoms, np.linalg.norm(forces, axis=1))
    for symbol, row, force in zip(
        atoms.symbols, model.descriptor.values(atoms), lengths, strict=True
    ):
        axes, points, (slope,) = (
            arrays[f"{symbol}.{k}"].astype(float) for k in ("axes", "points", "slope")
        )
        distance = np.linalg.norm(axes @ row[: axes.shape[1]] - points, axis=1).min()
        found.append(distance / (0.15 + slope_factor * slope * force))
    return np.array(found)


def with_trust(model, trust):
    return uqpot.Model.from_parameters(replace(model.parameters, trust=trust))


def force_sigma(model, atoms):
    """From the σ that the model has without its ranges and its shape."""
    trust, own = model.parameters.trust, model.descriptor.element_indices(atoms.numbers)
    plain = with_trust(model, {}).predict(atoms)
    if "knees" not in trust:
        return plain["force_sigma"]
    scale = np.array([element.force_scale for element in model.parameters.elements])[own]
    knee, ceiling, rise = (trust[name][own] for name in ("knees", "ceilings", "rises"))
    raw = (plain["force_sigma_epistemic"] / scale) ** 2
    bend = np.maximum(1, raw / knee**2) ** (trust["exponent"] - 1)
    x = rise * excess(model, atoms) ** 2
    added = ceiling**2 * x**2 / (1 + x**2)
    epistemic = raw * np.maximum(bend, np.minimum(1, raw / ceiling**2))
    epistemic += np.maximum(added, around(model, atoms, added))
    return np.sqrt(epistemic * scale**2 + plain.get("force_sigma_aleatoric", 0) ** 2)


def parts(model, atoms):
    """Doubt is the largest of these."""
    trust, own = model.parameters.trust, model.descriptor.element_indices(atoms.numbers)
    found, earlier = model.predict(atoms, ["forces", "novelty"]), "boxes" not in trust
    limit = trust["sigma_limits"][own] if "sigma_limits" in trust else model.thresholds(1000).stop
    return {
        "sigma": force_sigma(model, atoms) / limit,
        "excess": excess(model, atoms),
        "remoteness": remoteness(model, atoms, found["forces"], 1.5 if earlier else 1).clip(0, 1.5),
        "novelty": earlier * found["novelty"] / model.thresholds(1000, "novelty").stop,
    }


def doubt(model, atoms):
    return np.max(list(parts(model, atoms).values()), axis=0)
