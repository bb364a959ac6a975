"""What training asks of a kind of descriptor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from uqpot.potentials.data.batched import TrainingSet
from uqpot.potentials.fit.fitter import Fitter
from uqpot.potentials.model.model_file import Parameters
from uqpot.potentials.options import TrainingOptions
from uqpot.structures.labels import Frame

Options = TypeVar("Options", bound=TrainingOptions)
Recipe = TypeVar("Recipe")
Data = TypeVar("Data", bound=TrainingSet)


class Kind(ABC, Generic[Options, Recipe, Data]):
    """Its options and defaults, and the way from frames through a recipe and batches to a fit."""

    name: str  # in messages
    adjective: str  # of its functions
    trained: type  # the class of the descriptor in a finished model
    presets: Mapping[str, Mapping[str, Any]]  # the defaults under each
    own_options: Sequence[str] = ()  # which no other kind has
    own_values: Mapping[str, Sequence[Any]]  # of shared options, "descriptor" among them
    finishes_on_all_frames: bool  # whether a last stage also trains on the held-out frames
    continues_between_rounds: bool  # whether a campaign's fit always starts from the last round's
    batches: Callable[[Recipe, Sequence[Frame], Sequence[Frame], Options], Data]  # and watched
    fitter: type[Fitter]

    def claims(self, name: str, value: Any) -> bool:
        return name in self.own_options or value in self.own_values.get(name, ())

    @abstractmethod
    def recipe(
        self, frames: Sequence[Frame], options: Options, start: Parameters | None = None
    ) -> Recipe:
        """What is chosen from the data once, and then serves every fit and fold."""

    def choices(self, recipe: Recipe) -> str:
        """Any further sentence on the recipe that training should show, after a space."""
        return ""

    def distils(self, recipe: Recipe, options: Options) -> bool:
        """Whether a fresh model also learns from frames that an ensemble labels."""
        return False

    @abstractmethod
    def adapted(self, start: Parameters, frames: Sequence[Frame]) -> Parameters:
        """A starting model, made ready for a fit to these frames."""

    @abstractmethod
    def hidden_layers(self, model: Parameters) -> tuple[int, ...]:
        """The widths that it was trained with."""

    @abstractmethod
    def with_uncertainty(
        self, model: Parameters, frames: Sequence[Frame], options: Options
    ) -> Parameters:
        """A model without σ, with an uncalibrated σ from its training frames."""

    @abstractmethod
    def search_space(self, options: Options) -> dict[str, Any]:
        """What ``uqpot tune`` varies by default."""
