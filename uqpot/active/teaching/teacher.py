"""A teacher's labels, and the lessons of structures that it is to label. All lie in a folder of
their own, and each label is marked, so none can pass for a real one."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii
from ase.io import read

from uqpot.active.choosing.selection import select
from uqpot.active.config import Config
from uqpot.active.labelling.job import Job, label_here, label_on_ray
from uqpot.active.labelling.labeller import Labeller
from uqpot.active.store import TEACHER, Store
from uqpot.active.walkers.starts import bare
from uqpot.cluster import Runner
from uqpot.errors import InputError, UqpotWarning
from uqpot.files import fingerprint
from uqpot.potentials.model.potential import Model
from uqpot.structures.labels import Frame
from uqpot.structures.readers import read_frames
from uqpot.structures.writers import write_frames

_PATIENCE = 3600.0  # seconds for a label
_BOX = 6.0  # Å around a dimer
_OPTIONS = {"sevennet": {"model": "7net-l3i5"}}  # the most accurate that comes with the package


class Teacher:
    def __init__(self, config: Config, store: Store, elements: Sequence[str]) -> None:
        assert config.teacher is not None
        self._config, self._elements = config, elements
        options = _OPTIONS.get(config.teacher, {}) | config.teacher_options
        self._labeller = Labeller(config.teacher, options, config.home, (*elements,))
        self._labeller.check(runs_here=not config.ray)
        self.maker = f"{TEACHER}-{self._labeller.fingerprint()}"
        self._lessons = store.folder / TEACHER / "lessons"
        self._store = Store(store.folder / TEACHER / self._labeller.fingerprint())

    def check_elements(self, run: Runner) -> None:
        dimers = []
        for symbol in self._elements:
            bond = 2.2 * covalent_radii[atomic_numbers[symbol]]
            dimers.append(Atoms([symbol] * 2, [[0, 0, 0], [0, 0, bond]], pbc=True))
            dimers[-1].center(vacuum=_BOX)
        found = zip(dimers, self.labels(dimers, run), strict=True)
        if failed := [atoms for atoms, label in found if label is None]:
            said = self._store.failure(_key(failed[0])).read_text("utf-8").strip().splitlines()[-1]
            self._store.retry(map(_key, failed))
            raise InputError(
                f"The teacher cannot label {', '.join(atoms.symbols[0] for atoms in failed)}. Name "
                f"another, or remove `teacher`. It said: {said}"
            )

    def labels(self, structures: Sequence[Atoms], run: Runner) -> list[Frame | None]:
        """None where it fails. Each is stored as it is made, and is never made again."""
        store, keys = self._store, [*map(_key, structures)]
        store.labels.mkdir(parents=True, exist_ok=True)
        named = dict(zip(keys, structures, strict=True))
        jobs = [
            Job(store, key, bare(atoms), self._labeller, _PATIENCE, self.maker)
            for key, atoms in named.items()
            if not store.is_settled(key)
        ]
        label_on_ray(jobs, run) if self._config.ray else label_here(jobs)
        shutil.rmtree(store.work(""), ignore_errors=True)
        paths = [store.labels / f"{key}.extxyz" for key in keys]
        return [
            replace(read_frames(path)[0], atoms=bare(atoms)) if path.exists() else None
            for path, atoms in zip(paths, structures, strict=True)
        ]

    def has_lesson(self, name: str) -> bool:
        return (self._lessons / f"{name}.extxyz").exists()

    def lessons(self, names: Sequence[str]) -> list[Atoms]:
        paths = (self._lessons / f"{name}.extxyz" for name in filter(self.has_lesson, names))
        whole = (path for path in paths if path.stat().st_size)
        return [atoms for path in whole for atoms in read(path, ":", do_not_split_by_at_sign=True)]

    def add_lesson(self, name: str, model: Model, pool: Sequence[Atoms], n_atoms: int) -> None:
        """Of about so many atoms, drawn from the frames that have not exploded."""
        config, chosen = self._config, []
        if pool:
            count = int(n_atoms / np.mean([min(len(each), config.max_atoms) for each in pool])) + 1
            with warnings.catch_warnings(action="ignore", category=UqpotWarning):
                chosen = select(model, pool, count, strategy="random", max_atoms=config.max_atoms)
        write_frames(self._lessons / f"{name}.extxyz", map(bare, chosen))


def _key(atoms: Atoms) -> str:
    state = atoms.numbers.astype(np.int64), atoms.positions, atoms.cell.array, atoms.pbc
    return fingerprint(*state)
