"""Takes a training run through its stages: progress, checkpoints, and stopping early."""

import copy
import math
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

from uqpot.errors import warn
from uqpot.optimisers.checkpoints import Checkpoint, State
from uqpot.optimisers.progress import Progress

First = TypeVar("First")
Second = TypeVar("Second")


class Optimiser(Protocol):
    total: int  # steps
    converged: bool

    def step(self) -> str:
        """Take a step, and describe where it led."""

    def state(self) -> State: ...

    def restore(self, state: State) -> bool:
        """Whether it could go on from there."""

    def finish(self) -> None:
        """Leave the best weights in place."""


class TrainingRun:
    """A run is the same series of stages every time, so resuming is running it again: each stage
    picks up its state, and a finished one has no step left. Each stops at ``share`` of its steps.
    """

    def __init__(
        self, shown: bool = True, checkpoint: Checkpoint | None = None, share: float = 1.0
    ) -> None:
        self._progress, self._checkpoint, self._share = Progress(shown), checkpoint, share
        self._stages = self._steps = 0
        self._interrupted = threading.Event()

    @property
    def interrupted(self) -> bool:
        return self._interrupted.is_set()

    def interrupt(self) -> None:
        self._interrupted.set()

    def say(self, message: str) -> None:
        self._progress.say(message)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        shown, self._progress = self._progress, Progress(False)
        try:
            yield
        finally:
            self._progress = shown

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """Inside, a first Ctrl-C ends the stage after its step, and later stages after one."""

        def note(*_: Any) -> None:
            self.interrupt()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.say("Finishing with the best model so far. Ctrl-C again abandons it.")

        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not usual or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def beside(
        self, main: Callable[[], First], side: Callable[["TrainingRun"], Second], at_once: bool
    ) -> tuple[First, Second]:
        """``side`` has at most one stage, and reports by itself: quietly on a thread
        with ``at_once``, and otherwise afterwards. Results and checkpoints are the same."""
        own, steps_before = copy.copy(self), self._steps
        self._stages += 1
        if at_once:
            own._progress = Progress(False)
            with ThreadPoolExecutor(1) as pool:
                pending = pool.submit(side, own)
                try:
                    found = main(), pending.result()
                except BaseException:
                    self.interrupt()  # or leaving the pool would wait for the whole stage
                    raise
        else:
            found = main(), side(own)
        self._steps += own._steps - steps_before
        return found

    def optimise(
        self, title: str, optimiser: Optimiser, remark: Callable[[], str] | None = None
    ) -> None:
        """``remark`` describes each step in place of the optimiser."""
        number, done, last = self._stages, 0, math.ceil(self._share * optimiser.total - 1e-9)
        state = self._checkpoint.stage(number) if self._checkpoint else None
        # A stage that began before the earlier ones had come this far began from other weights.
        if state and int(state["steps_before"]) == self._steps:
            if optimiser.restore(state):
                done, optimiser.converged = int(state["steps"]), bool(state["converged"])
            else:
                warn("A stage of the checkpoint no longer gives its loss, and starts again.")

        def steps() -> Iterator[str]:
            nonlocal done
            while done < last and not optimiser.converged and not (self.interrupted and done):
                description, done = optimiser.step(), done + 1
                if self._checkpoint:
                    counts = {"steps": done, "steps_before": self._steps}
                    counts["converged"] = optimiser.converged
                    kept = optimiser.state() | {k: torch.tensor(v) for k, v in counts.items()}
                    self._checkpoint.keep(number, kept, done == last or self.interrupted)
                yield remark() if remark and self._progress.shown else description

        self._progress.follow(title, steps(), last, done)
        optimiser.finish()
        self._stages, self._steps = number + 1, self._steps + done
