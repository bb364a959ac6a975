"""The trainable radial functions: a smooth basis, and weights that pairs of elements share."""

import math
from dataclasses import fields
from functools import cache, partial

import numpy as np
import torch
from ase.data import atomic_numbers, covalent_radii
from torch import Tensor, nn

from uqpot.descriptors.learned import RadialFactors, Shape
from uqpot.potentials.kinds.learned.recipe import Recipe
from uqpot.uq.networks import draws

RADIAL_FACTORS = tuple(each.name for each in fields(RadialFactors))
_BASIS_SIZE = 12  # Gaussians in log r
_EMBEDDING_SIZE = 4  # Up to so many elements are independent. More share what they learn.
_INNER = 0.8  # of the innermost edge, so that a Gaussian lies inside the closest contact
_SPECIFIC = 0.3  # What depends on the elements is kept small beside what all pairs share.


class Radials(nn.Module):
    """``RadialFactors`` in torch."""

    inner: Tensor  # (1,), the first Gaussian's centre
    edges: Tensor  # (elements, elements): see Recipe
    priors: Tensor  # (products,)
    basis: Tensor  # (elements, elements, knots, basis)

    def __init__(
        self,
        shape: Shape,
        inner: Tensor,
        edges: Tensor,
        priors: Tensor,
        shared: Tensor,
        specific: Tensor,
        embedding: Tensor,
        mix: Tensor,
    ) -> None:
        super().__init__()
        self.elements = shape.elements
        basis = shared.new_tensor(_basis(shape, float(inner), len(shared), edges))
        self.register_buffer("inner", inner)
        self.register_buffer("edges", edges)
        self.register_buffer("priors", priors)
        self.register_buffer("basis", basis)
        self._varies = len(embedding) > 1 or bool(specific.any())
        self.shared = nn.Parameter(shared)  # (basis, channels)
        self.specific = nn.Parameter(specific, self._varies)  # (products, basis, channels)
        self.embedding = nn.Parameter(embedding.contiguous(), self._varies)  # (elements, rank)
        self.mix = nn.Parameter(mix, mix.numel() > 0)  # (degrees, cubic, angular), or empty

    @classmethod
    def random(cls, recipe: Recipe, generator: torch.Generator) -> "Radials":
        """Each channel starts as a broad shell."""

        def normal(*sizes: int) -> Tensor:
            return draws.normal(sizes, generator)

        shape, edges = recipe.shape, torch.tensor(recipe.edges, dtype=torch.float32)
        count, rank = len(edges), min(len(edges), _EMBEDDING_SIZE)
        shared = torch.cat([shells(shape.angular), shells(shape.radial)], 1)
        priors = _priors(rank, recipe.joint)
        specific = normal(len(priors), *shared.shape) * priors[:, None, None] * (count > 1)
        return cls(
            shape,
            _INNER * edges.min()[None],
            edges,
            priors,
            shared,
            specific / _BASIS_SIZE**0.5,
            torch.linalg.qr(normal(count, rank))[0] * (count / rank) ** 0.5,
            normal(shape.cubic_degree, shape.cubic, shape.angular) / shape.angular**0.5,
        )

    def table(self, pairs: Tensor | None = None) -> Tensor:
        """(centre, neighbour, knots, channels), or in place of the first two axes those of
        ``pairs[0]`` and ``pairs[1]``, which name each entry's elements."""
        if not self._varies:
            return self.basis @ self.shared
        codes = nn.functional.pad(self.embedding, (1, 0), value=1.0)
        centres, neighbours, basis = codes[:, None], codes[None], self.basis
        if pairs is not None:
            centres, neighbours, basis = codes[pairs[0]], codes[pairs[1]], basis[*pairs]
        products = (centres[..., None] * neighbours[:, :, None]).flatten(2)[..., 1:] * self.priors
        specific = (products @ self.specific.flatten(1)).unflatten(2, self.shared.shape)
        return basis @ (self.shared + specific)

    def gradients(self, table: Tensor, by_table: Tensor) -> dict[Tensor, Tensor]:
        """In the trained factors, from the gradient in a ``table`` that autograd has traced."""
        own = [each for each in self.parameters() if each.requires_grad and each is not self.mix]
        return dict(zip(own, torch.autograd.grad(table, own, by_table), strict=True))

    @torch.no_grad()
    def extended(self, recipe: Recipe, sources: list[int]) -> "Radials":
        """The same functions, with each element of ``recipe`` as the one that ``sources`` names.

        New elements get numbers of their own in the embedding, while there is room, and the basis
        gains Gaussians if the bonds are now shorter. All new weights are zero.
        """
        shape, rank = recipe.shape, self.embedding.shape[1]
        is_new = [element not in self.elements for element in shape.elements]
        own = torch.eye(len(sources))[:, is_new][:, : max(_EMBEDDING_SIZE - rank, 0)]
        step = math.log(shape.cutoff / float(self.inner)) / (len(self.shared) - 1)
        added = max(round(math.log(float(self.inner) / (_INNER * recipe.edges.min())) / step), 0)
        grid = torch.cat([self.specific[:1], self.specific]).unflatten(0, (rank + 1, rank + 1))
        grid = nn.functional.pad(grid, (0, 0, added, 0, 0, own.shape[1], 0, own.shape[1]))
        return Radials(
            shape,
            self.inner * math.exp(-added * step),
            self.edges[sources][:, sources].minimum(self.edges.new_tensor(recipe.edges)),
            _priors(len(grid) - 1, recipe.joint or bool(self.priors[-1])),
            nn.functional.pad(self.shared, (0, 0, added, 0)),
            grid.flatten(0, 1)[1:],
            torch.cat([self.embedding[sources], own], dim=1),
            self.mix.clone(),
        )


def shells(count: int) -> Tensor:
    """The weights (basis, count) of so many broad shells, from the inside out."""
    offsets = torch.arange(_BASIS_SIZE)[:, None] - torch.linspace(1, _BASIS_SIZE - 2, count)
    return torch.exp(-2 * (offsets * count / _BASIS_SIZE) ** 2)


def _priors(rank: int, joint: bool) -> Tensor:
    grid = nn.functional.pad(torch.full((rank, rank), float(joint)), (1, 0, 1, 0), value=1.0)
    return _SPECIFIC * grid.flatten()[1:]


def most_similar(element: str, known: tuple[str, ...]) -> int:
    """The position in ``known`` of the element itself, or else of the nearest in size."""
    radii = covalent_radii[[atomic_numbers[symbol] for symbol in (element, *known)]]
    return known.index(element) if element in known else int(np.abs(radii[1:] - radii[0]).argmin())


def _basis(shape: Shape, inner: float, size: int, edges: Tensor) -> np.ndarray:
    """(centre, neighbour, knots, size), as the engines make it."""
    at_edge = cache(partial(shape.native().radial_basis, inner, size))  # Many pairs share one.
    return np.array([[at_edge(edge) for edge in row] for row in edges.tolist()])
