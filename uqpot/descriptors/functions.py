"""The kinds of symmetry function, and the parameters of one."""

from dataclasses import dataclass

# A name's position is its code in the model file; cutoff shapes are in n2p2's order.
KINDS = ("g1", "g2", "g3", "g4", "g5", "legendre")
CUTOFF_SHAPES = (
    *("hard", "cosine", "tanh", "tanh-normalised", "exponential"),
    *("poly1", "poly2", "poly3", "poly4"),
)


@dataclass(frozen=True)
class Function:
    """One symmetry function of atoms of element ``centre``. Lengths are in Å.

    ``neighbours`` holds one element for g1 to g3, two for the others, or none when the set is
    element-blind. In a set with element weights, ``weightings`` takes its place, and holds rows
    of ``ACSF.weights``. g3 keeps κ in ``eta``, and a Legendre function its degree in ``zeta``.
    """

    kind: str
    centre: str
    neighbours: tuple[str, ...]
    cutoff: float
    eta: float = 0.0
    shift: float = 0.0
    zeta: float = 0.0
    lambda_: float = 0.0
    second_eta: float = 0.0
    second_shift: float = 0.0
    weightings: tuple[int, ...] = ()
