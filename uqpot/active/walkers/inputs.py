"""A user's LAMMPS input as a walker."""

import tempfile
from pathlib import Path

from ase.io import iread

from uqpot.active.config import Config
from uqpot.active.walkers.starts import bare
from uqpot.active.walkers.walk import REGULAR_FRAMES, UNCERTAIN_FRAMES, Thinned, Walk
from uqpot.engines.lammps_driver import run_lammps
from uqpot.potentials.model.potential import Model


def walk_of_input(path: Path, config: Config, model: Model) -> Walk:
    with tempfile.TemporaryDirectory() as name:
        saved, sample = (Path(name, f"{each}.extxyz") for each in ("saved", "sample"))
        model.save(own := Path(name, "model.uqpot"))
        run = run_lammps(
            path,
            config.save,
            config.stop,
            saved,
            interval=config.interval,
            model=own,
            sample=sample,
        )
        uncertain, regular = (
            Thinned(most, map(bare, iread(file) if file.exists() else ())).frames
            for most, file in ((UNCERTAIN_FRAMES, saved), (REGULAR_FRAMES, sample))
        )
    return Walk(uncertain, regular, run.step, str(run.stop) if run.stop else None)
