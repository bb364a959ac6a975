"""The kinds of symmetry function, and the parameters of one."""

from dataclasses import dataclass

# A name's position is its code in the model file; cutoff shapes are in n2p2's order.
KINDS = ("g1", "g2", "g3", "g4", "g5", "legendre", "compact", "compact-narrow", "compact-wide")
RADIAL_KINDS = ("g1", "g2", "g3", "compact")
BY_NUMBER = "Z"  # as a neighbour: every element, weighted by its atomic number
CUTOFF_SHAPES = (
    *("hard", "cosine", "tanh", "tanh-normalised", "exponential"),
    *("poly1", "poly2", "poly3", "poly4"),
)
WINDOWS = CUTOFF_SHAPES[4:]


@dataclass(frozen=True)
class Function:
    """One symmetry function of atoms of element ``centre``. Lengths are in Å.

    ``neighbours`` holds one element for a radial kind, two for the others, or none when the set is
    element-blind. In a set with element weights, ``weightings`` takes its place, and holds rows
    of ``ACSF.weights``. g3 keeps κ in ``eta``, and a Legendre function its degree in ``zeta``.
    The neighbour "Z" stands for all elements, each weighted by its atomic number.

    A compact function has windows of the cutoff shape ``window``: from ``shift`` to ``cutoff`` on
    distances, which may be ``asymmetric``, and between two ``angles``, in degrees.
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
    window: str = ""
    asymmetric: bool = False
    angles: tuple[float, ...] = ()
