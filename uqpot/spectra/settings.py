"""Every option of spectral regression, and the ChemCam preset."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from uqpot.uq.methods import METHODS, Method
from uqpot.uq.settings import MethodSettings

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Klein et al., ITEA Journal 46(3), 2025.
    "chemcam": {
        "preprocessing": "chemcam",
        "network": "chemcam",
        "linear_share": 0.0,
        "l2": 1.0,
        "noise_prior": (-0.5, 0.1),
        "optimiser": "adam",
        "epochs": 200,
        "learning_rate": 3e-4,
        "schedule": "constant",
        "patience": 50,
        "members": 30,
        "kl_weight": 1e-4,
        "prior_std": 0.01,
    },
}
_KLEIN = {"ensemble": Method("noise", "ensemble"), "laplace": Method("noise", "laplace-diagonal")}


class SpectralSettings(MethodSettings):
    """None means that a value is chosen from the data."""

    PRESETS: ClassVar = PRESETS

    preprocessing: Literal["auto", "none", "chemcam"] = "auto"
    """`auto` chooses among SNV, a first derivative and unit variance by cross-validation."""
    network: Literal["random-features", "dense", "chemcam"] | None = None
    """It is `random-features`, or `dense` if `hidden` is given. `chemcam` is the paper's CNN."""
    scores: Annotated[int, Field(ge=1, le=150)] = 40
    """How many principal components the network reads."""
    features: Annotated[int, Field(ge=8, le=4096)] = 512
    """How many random cosines `random-features` has."""
    length_scale: PositiveFloat | None = None
    """Of those cosines."""
    linear_share: Annotated[float, Field(ge=0, le=1)] | None = None
    """The weight of PLS in the prediction."""

    optimiser: Literal["adam", "soap"] | None = None
    """Of hidden layers. The CNN takes `soap`, and other networks `adam`."""
    noise_prior: tuple[float, PositiveFloat] = (-2.0, 1.0)
    """The mean and variance of the logarithm of the noise variance, for trained hidden layers."""
    batch_size: PositiveInt = 64
    """Spectra in a batch."""
    refine_epochs: PositiveInt = 30
    """Passes over the data with the method's own loss."""
    refine_rate: PositiveFloat = 1e-3
    """The learning rate of those passes."""

    @property
    def rule(self) -> str:
        """Of descent. SOAP measures better for the CNN alone."""
        return self.optimiser or ("soap" if self.network_kind == "chemcam" else "adam")

    @property
    def network_kind(self) -> str:
        return self.network or ("random-features" if self.hidden is None else "dense")

    @property
    def trains_hidden_layers(self) -> bool:
        return self.network_kind != "random-features"

    @property
    def chemcam(self) -> bool:
        return self.preprocessing == "chemcam"

    @property
    def combination(self) -> Method:
        named = (METHODS | _KLEIN if self.preset == "chemcam" else METHODS)[self.method]
        return Method(self.head or named.head, self.posterior or named.posterior)

    @property
    def method_name(self) -> str:
        return super().method_name if self.head or self.posterior else self.method

    @property
    def n_members(self) -> int:
        # A few whitened features carry the prediction, and ten masks may never drop one.
        return self.members or {"shallow": 32, "dropout": 100}.get(self.combination.posterior, 10)
