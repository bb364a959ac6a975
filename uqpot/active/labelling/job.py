"""One labelling, which ends as a label or as the reason why there is none."""

import contextlib
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ase import Atoms
from filelock import FileLock

from uqpot.active.labelling.isolation import Isolated, Lost
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.store import Store
from uqpot.cluster import Runner, WorkerLost
from uqpot.errors import InputError
from uqpot.structures.labels import Frame

# With no `timeout`: a multiple of the longest label so far, and in seconds the least and the first.
_PATIENCE, _LEAST_WAIT, _FIRST_WAIT = 20, 300, 86_400


class Job(NamedTuple):
    store: Store
    name: str
    atoms: Atoms
    labeller: Labeller
    timeout: float | None
    maker: str | None = None  # the labeller's fingerprint, which the label is marked with

    def __call__(self, process: Isolated | None = None) -> Frame | str:
        with contextlib.nullcontext(process) if process else Isolated() as own:
            try:
                return own.call(partial(self._calculate, self.labeller.function()), self._limit)
            except (Lost, InputError) as error:
                return self._kept(str(error))

    def _calculate(self, function: Callable[[Atoms], Frame]) -> Frame | str:
        work = self.store.work(self.name)
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / ".lock"), contextlib.chdir(work):
            start = time.monotonic()
            try:
                frame = function(self.atoms)
            except InputError as error:
                return self._kept(str(error))
            except (Exception, SystemExit):
                return self._kept(traceback.format_exc())
        self.store.note_duration(self.name, len(self.atoms), time.monotonic() - start)
        return self._kept(frame)

    def _kept(self, result: Frame | str) -> Frame | str:
        """A worker that can see the folder stores its result, which is then safe at once."""
        if self.store.labels.is_dir() and not self.store.has_label(self.name):
            self.store.settle(self.name, result, self.maker)
        return result

    @property
    def _limit(self) -> float:
        """DFT's cost grows with the cube of the number of atoms."""
        if self.timeout:
            return self.timeout
        likely = [s * max(len(self.atoms) / n, 1) ** 3 for n, s in self.store.durations()]
        return max(_PATIENCE * max(likely), _LEAST_WAIT) if likely else _FIRST_WAIT


def label_here(jobs: Sequence[Job]) -> None:
    with Isolated() as process:
        for job in jobs:
            job(process)


def label_on_ray(jobs: Sequence[Job], run: Runner) -> None:
    for index, result in run([job.__call__ for job in jobs]):
        job = jobs[index]
        if not job.store.is_settled(job.name):  # Its worker died, or cannot see the folder.
            job._kept(str(result) if isinstance(result, WorkerLost) else result)
