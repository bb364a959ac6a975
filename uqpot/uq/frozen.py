"""A network as plain arrays: what every method deploys."""

from dataclasses import dataclass

import numpy as np

# A name's position is its code in the model file.
ACTIVATIONS = (
    *("identity", "tanh", "logistic", "softplus", "relu", "gaussian", "cosine"),
    *("reverse-logistic", "decay", "square", "gelu", "leaky-relu", "swish"),
)
KINKED_ACTIVATIONS = ("relu", "leaky-relu")
LOG_VARIANCE_BOUND = 8.0  # A variance output moves its logarithm by at most this much either way.


@dataclass(frozen=True)
class Readout:
    """The rows of a last layer, in order.

    First the mean of each component; their logits, if there are several; each component's
    variance outputs; then offsets, which are members' departures from the mean, scaled so that
    their squares add up to the epistemic variance.
    """

    components: int = 1
    variances: int = 0  # outputs per component
    offsets: int = 0

    @property
    def first_variance(self) -> int:
        return 2 * self.components if self.components > 1 else 1

    @property
    def first_offset(self) -> int:
        return self.first_variance + self.components * self.variances


@dataclass(frozen=True)
class FrozenNetwork:
    """Each matrix has a row per output: its weights, then its bias.

    ``readout`` reads the last hidden layer and then the network's input.
    """

    layers: tuple[np.ndarray, ...]
    activations: tuple[str, ...]
    readout: np.ndarray

    def input_gains(self) -> np.ndarray:
        """The largest weight on each input in the first layer."""
        return np.abs((*self.layers, self.readout)[0][:, :-1]).max(axis=0)

    def after(self, linear: np.ndarray, offset: np.ndarray | None = None) -> "FrozenNetwork":
        """The network that takes x and gives this one's outputs for ``linear @ x + offset``."""

        def absorb(matrix: np.ndarray) -> np.ndarray:
            start = matrix.shape[1] - 1 - len(linear)
            reading = matrix[:, start:-1]
            bias = matrix[:, -1] + (0.0 if offset is None else reading @ offset)
            return np.column_stack([matrix[:, :start], reading @ linear, bias])

        layers = (*map(absorb, self.layers[:1]), *self.layers[1:])
        return FrozenNetwork(layers, self.activations, absorb(self.readout))
