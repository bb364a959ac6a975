"""Sends the frames that lack a label to where they are labelled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from uqpot.active.config import Config
from uqpot.active.labelling.hand_off import hand_off
from uqpot.active.labelling.job import Job, label_here, label_on_ray
from uqpot.active.labelling.labeller import HAND_OFF, Labeller
from uqpot.active.labelling.slurm import label_on_slurm
from uqpot.active.store import Store
from uqpot.cluster import Runner
from uqpot.errors import InputError
from uqpot.files import fingerprint
from uqpot.optimisers.progress import Progress
from uqpot.slurm import check_slurm


class Dispatcher(NamedTuple):
    config: Config
    store: Store
    labeller: Labeller | None  # For a hand-off, it is the code whose inputs are written.
    maker: str  # the labeller's fingerprint
    progress: Progress

    @classmethod
    def checked(
        cls, config: Config, store: Store, elements: Sequence[str], progress: Progress
    ) -> "Dispatcher":
        """Whatever labelling lacks is named before any work is done."""
        by_hand = config.labeller == HAND_OFF
        name, labeller = config.inputs if by_hand else config.labeller, None
        if name:
            labeller = Labeller(name, config.labeller_options, config.home, tuple(elements))
            labeller.check(runs_here=not (by_hand or config.slurm or config.ray))
        if config.slurm:
            check_slurm()
        return cls(
            config, store, labeller, labeller.fingerprint() if labeller else HAND_OFF, progress
        )

    def maker_of(self, settings: dict[str, Any]) -> str:
        """For a round that recorded no fingerprint, and at most the labeller and its options."""
        now = {name: self.config.recorded[name] for name in ("labeller", "labeller_options")}
        then = {name: settings.get(name, value) for name, value in now.items()}
        if then == now and not (self.labeller and self.labeller.has_new_defaults):
            return self.maker
        return f"earlier-{fingerprint(then)[:12]}"

    def label(self, run: Runner, with_stragglers: bool) -> bool:
        """False if the user has yet to bring some labels."""
        config, store = self.config, self.store
        if not config.slurm:
            store.forget_tickets()
        if not (waiting := store.waiting()):
            return True
        batch, by_hand = store.picks(store.n_rounds - 1), config.labeller == HAND_OFF
        if by_hand:
            hand_off(store, waiting, config.settings.label_keys, self.labeller, self.maker)
        else:
            assert self.labeller is not None
            jobs = [
                Job(store, k, each, self.labeller, config.timeout, self.maker)
                for k, each in waiting.items()
            ]
            if config.slurm:
                self.progress.say(f"Waiting for {len(jobs)} label(s) from Slurm.")
                label_on_slurm(jobs, config.slurm, None if with_stragglers else batch)
            elif config.ray:
                label_on_ray(jobs, run)
            else:
                label_here(jobs)
        failures = store.failures()
        if len(batch) > 1 and batch.keys() <= failures.keys() and not by_hand:
            raise InputError(
                f"Every labelling failed. The first said:\n{failures[next(iter(batch))]}\nTo try "
                f"them again, change the labeller or delete the .failed files in {store.labels}."
            )
        for name in sorted(waiting.keys() & failures.keys()):
            self.progress.say(f"Labelling failed: see {store.labels / name}.failed")
        return not (by_hand and store.waiting())
