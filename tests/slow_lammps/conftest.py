"""`make test-lammps` runs this folder, after putting other wheels into UQPOT_LAMMPS_WHEELS."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wheels():
    if not os.environ.get("UQPOT_LAMMPS_WHEELS"):
        pytest.skip("UQPOT_LAMMPS_WHEELS does not name the folder of other lammps wheels")
    return Path(os.environ["UQPOT_LAMMPS_WHEELS"]).resolve()
