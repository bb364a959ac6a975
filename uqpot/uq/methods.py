"""The uncertainty methods, each a pair of an output head and a posterior over the weights."""

from typing import Literal, NamedTuple

Head = Literal["mean", "noise", "mean-variance", "mixture"]
Posterior = Literal[
    "point",
    "twin",
    "ensemble",
    "dropout",
    "flipout",
    "mean-field",
    "laplace",
    "laplace-diagonal",
    "shallow",
]


class Method(NamedTuple):
    head: Head  # all but "mean" give an aleatoric variance; "noise" gives a constant one
    posterior: Posterior  # all but "point" give an epistemic variance

    def has(self, part: str) -> bool:
        return self.head != "mean" if part == "aleatoric" else self.posterior != "point"

    @property
    def learns_variance(self) -> bool:
        return self.head in ("mean-variance", "mixture")

    @property
    def has_own_loss(self) -> bool:
        """Whether training goes on, past any least-squares fit, on a loss of the method's own."""
        if self.posterior in ("point", "ensemble"):
            return self.learns_variance
        return self.posterior not in ("twin", "laplace", "laplace-diagonal")

    @property
    def needs_mean_fit(self) -> bool:
        """Whether the method is built on a finished least-squares fit, whatever the optimiser."""
        return not self.has_own_loss or self.head == "noise" or self.posterior == "shallow"


METHODS = {
    "twin": Method("noise", "twin"),
    "laplace": Method("noise", "laplace"),
    "ensemble": Method("mean", "ensemble"),
    "dropout": Method("mean", "dropout"),
    "mve": Method("mean-variance", "point"),
    "mdn": Method("mixture", "point"),
    "bnn": Method("mean-variance", "flipout"),
    "variational": Method("noise", "mean-field"),
    "shallow": Method("mean", "shallow"),
}
