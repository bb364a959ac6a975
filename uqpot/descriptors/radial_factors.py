"""Learned radial functions as they are trained, from which any pair's spline follows."""

from dataclasses import dataclass

import numpy as np

from uqpot import _native


@dataclass(frozen=True, eq=False)
class RadialFactors:
    """The weights of elements a and b are ``shared`` plus ``specific``, contracted with the outer
    product of their embeddings, each with a 1 in front, times ``priors``. So two elements that
    never met still get what is known of each, and only ``edges`` grows with the pairs.
    """

    inner: np.ndarray  # (1,), in Å: the first Gaussian's centre
    edges: np.ndarray  # (elements, elements), in Å: inside these, the basis is extrapolated
    priors: np.ndarray  # (products,)
    shared: np.ndarray  # (basis, channels)
    specific: np.ndarray  # (products, basis, channels)
    embedding: np.ndarray  # (elements, rank)

    def knots(self, shape: _native.LearnedShape, centre: int, neighbour: int) -> np.ndarray:
        """(knots, channels), in double precision."""
        codes = (np.append(1.0, self.embedding[element]) for element in (centre, neighbour))
        products = np.outer(*codes).ravel()[1:] * self.priors
        weights = self.shared + np.tensordot(products, self.specific, 1)
        edge = float(self.edges[centre, neighbour])
        return shape.radial_basis(self.inner.item(), len(weights), edge) @ weights
