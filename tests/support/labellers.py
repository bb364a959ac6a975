"""Labellers for campaign tests, which leave a line in a log for each calculation that they end."""

import os
import signal
from pathlib import Path

from ase.calculators.emt import EMT


class Logged(EMT):
    """``fail`` and ``kill`` list the labels on which it raises, or kills its process. Each kill
    happens once unless ``always`` is set."""

    def __init__(self, log, fail=(), kill=(), always=False):
        super().__init__()
        self.log, name = Path(log), Path.cwd().name
        marker = self.log.with_name(f"killed-{name}")
        if name in kill and (always or not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if name in fail:
            raise RuntimeError("<b>SCF</b> did not converge")
        with self.log.open("a") as file:
            print(name, os.getpid(), file=file)
