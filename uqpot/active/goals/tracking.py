"""All of a campaign's goals, round by round."""

import itertools
import shutil
from collections.abc import Callable, Mapping, Sequence

from ase import Atoms

from uqpot.active.config import Config
from uqpot.active.goals.goal import goal_named
from uqpot.active.goals.patches import distance
from uqpot.active.goals.standing import Standing
from uqpot.active.store import Store
from uqpot.potentials.model.potential import Model
from uqpot.potentials.terms.d3 import with_d3
from uqpot.properties.propagation.departures import require_members
from uqpot.structures.labels import Frame

_SAME = 0.005  # Å


class Goals:
    def __init__(
        self, config: Config, store: Store, structure: Atoms | None, say: Callable[[str], None]
    ) -> None:
        self._store, self._say = store, say
        self._goals = {k: goal_named(k, aim, structure, config) for k, aim in config.goals.items()}

    def standings(self, model: Model, labels: Sequence[Frame]) -> dict[str, Standing]:
        """With the latest round's model. Only that round keeps its long runs."""
        if not self._goals:
            return {}
        require_members(model)
        store, number, found = self._store, self._store.n_rounds, {}
        for earlier in range(number):
            shutil.rmtree(store.runs(earlier), ignore_errors=True)
        labels = with_d3(labels, model.added_d3)
        for name, goal in self._goals.items():
            found[name] = goal(model, labels, store.runs(number))
            self._say(f"With {store.spent} labels, {name} is {found[name]}.")
        store.save_goals(number, {name: each.summary for name, each in found.items()})
        return found


def anchors_of(standings: Mapping[str, Standing]) -> list[Atoms]:
    """Each goal's in turn, and none twice."""
    found: list[Atoms] = []
    for turn in itertools.zip_longest(*(each.anchors for each in standings.values())):
        for atoms in filter(None, turn):
            if all(distance(atoms, each) > _SAME for each in found):
                found.append(atoms)
    return found
