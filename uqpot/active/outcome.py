"""How a campaign ended."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from uqpot.active.goals.standing import Standing
from uqpot.potentials.model.potential import Model

Status = Literal["converged", "budget spent", "waiting for labels", "stuck"]


@dataclass(frozen=True)
class Outcome:
    """``stuck`` means that walkers stop or a goal is not met, and no frame would help.

    ``error`` is the force RMSE in eV/Å on the latest random sample, of the model that had not seen
    it. ``target`` is what it is held to, and ``stopped`` counts that round's walkers that stopped.
    They are None if no sample has been labelled, but that a teacher's pupil then has its error on
    real labels that it was tested on. ``goals`` has each goal's ``value``, ``sigma`` and
    ``trusted``.
    """

    status: Status
    model: Model | None  # None until the first frames of a campaign without data are labelled
    n_labels: int  # asked for so far, with any that failed or are awaited
    folder: Path
    error: float | None = None
    target: float | None = None
    stopped: int | None = None
    goals: dict[str, Standing] = field(default_factory=dict)

    @property
    def summary(self) -> dict[str, Any]:
        """Without the model, as plain data."""
        names = "status", "n_labels", "error", "target", "stopped"
        found = {name: getattr(self, name) for name in names} | {"folder": str(self.folder)}
        goals = {name: each.summary for name, each in self.goals.items()}
        return found | ({"goals": goals} if goals else {})
