"""Batches under a memory budget: held in memory, read from HDF5, or computed again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import torch
from torch import Tensor

from uqpot.files import fingerprint, replacing
from uqpot.potentials.data.batches import Batch, Batcher, Label, Part, Slopes
from uqpot.structures.labels import Frame, fingerprint_of

_CACHE_VERSION = 2  # part of every cache's name, so another layout is never opened
_PLAIN, _LABELS = ("frame_of_atom", "n_atoms", "volumes"), ("energy", "forces", "stress")


class Batches(Sequence[Batch]):
    """Frames in batches of about ``batch_atoms``, with their derivatives.

    Those that overflow ``budget`` bytes come from a file in the folder ``cache`` if one is given,
    and are otherwise computed on each use.
    """

    def __init__(
        self,
        featuriser: Batcher,
        frames: Sequence[Frame],
        batch_atoms: int,
        budget: float,
        cache: Path | None = None,
    ) -> None:
        self._featuriser, self._budget, self._whole_budget = featuriser, budget, budget
        self._held: dict[int, Batch] = {}
        self._frames: list[list[Frame]] = []
        filled = batch_atoms
        for frame in frames:
            if filled >= batch_atoms:
                self._frames.append([])
                filled = 0
            self._frames[-1].append(frame)
            filled += len(frame.atoms)
        self._file = None
        if cache is not None:
            name = fingerprint(
                _CACHE_VERSION, batch_atoms, featuriser.fingerprint(frames), fingerprint_of(frames)
            )
            file = cache.resolve() / f"{name}.h5"
            if not file.exists():
                self._write(file)
                self.release()  # Training may want them on another device.
            self._file = file

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Batch:  # type: ignore[override]
        if index in self._held:
            return self._held[index]
        if self._file is None:
            batch = self._featuriser.batch(self._frames[index])
        else:
            with h5py.File(self._file, locking=False) as file:
                batch = _assembled({k: torch.as_tensor(v[()]) for k, v in file[str(index)].items()})
        self._budget -= sum(each.nbytes for each in _tensors(batch).values())
        if self._budget >= 0:
            self._held[index] = batch
        return batch

    def for_gradients(self, index: int) -> Batch:
        """A batch that will do for losses and their gradients, which need no stored derivatives."""
        if index in self._held or self._budget > 0 or self._file is not None:
            return self[index]
        return self._featuriser.batch(self._frames[index], slopes=False)

    def quickly(self) -> Iterator[Batch]:
        return map(self.for_gradients, range(len(self)))

    def fill(self) -> None:
        """Compute now all that the budget will hold."""
        for index in range(len(self)):
            if self._budget > 0:
                self[index]

    def release(self) -> None:
        """Free the memory. Batches are computed again when they are next used."""
        self._held, self._budget = {}, self._whole_budget

    def _write(self, path: Path) -> None:
        with replacing(path) as temporary, h5py.File(temporary, "w") as file:
            for index, batch in enumerate(self):
                for name, tensor in _tensors(batch).items():
                    file[f"{index}/{name}"] = tensor.numpy(force=True)


def _tensors(batch: Batch) -> dict[str, Tensor]:
    tensors = {name: getattr(batch, name) for name in _PLAIN}
    for name in _LABELS:
        tensors[name], tensors[f"{name}.known"] = getattr(batch, name)
    if batch.geometry is not None:
        tensors |= batch.geometry.pairs._asdict() | {"elements": batch.geometry.elements}
    for element, part in batch.parts.items():
        flat = (*part[:4], *(part.forces or ()), *(part.stress or ()))
        tensors |= {f"part.{element}.{position}": each for position, each in enumerate(flat)}
    return tensors


def _assembled(tensors: dict[str, Tensor]) -> Batch:
    parts = {}
    for element in sorted({int(n.split(".")[1]) for n in tensors if n.startswith("part.")}):
        own = [tensors[name] for k in range(8) if (name := f"part.{element}.{k}") in tensors]
        stress = Slopes(*own[6:]) if own[6:] else None
        parts[element] = Part(own[0], own[1], own[2], own[3], Slopes(*own[4:6]), stress)
    labels = {name: Label(tensors[name], tensors[f"{name}.known"]) for name in _LABELS}
    fields: dict = {name: tensors[name] for name in _PLAIN} | labels
    return Batch(**fields, parts=parts)
