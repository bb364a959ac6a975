"""Labellers for campaign tests, which leave a line in a log for each calculation that they end."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from ase.calculators.emt import EMT
from ase.io import write


class Logged(EMT):
    """Each other option lists the labels on which something goes wrong. ``fail`` and
    ``kill_campaign`` act once on each, and ``slow`` waits for a file named go beside the log."""

    def __init__(
        self, log, fail=(), exit=(), crash=(), hang=(), junk=(), kill_campaign=(), slow=()
    ):
        super().__init__()
        self.log, name = Path(log), Path.cwd().name
        self.is_junk, marker = name in junk, self.log.with_name(f"killed-{name}")
        if name in kill_campaign and not marker.exists():
            marker.touch()
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        if name in hang:
            program = subprocess.Popen(["sleep", "600"])
            Path("pid").write_text(str(program.pid))
            program.wait()
        while name in slow and not self.log.with_name("go").exists():
            subprocess.run(["sleep", "0.1"])
        if name in crash:
            os.kill(os.getpid(), signal.SIGKILL)
        if name in exit:
            sys.exit()
        if name in fail and not marker.exists():
            marker.touch()
            raise RuntimeError("<b>SCF</b> did not converge")
        with self.log.open("a") as file:
            print(name, os.getpid(), os.environ.get("GREETING", ""), file=file)

    def calculate(self, atoms, *rest):
        write("seen.extxyz", atoms.copy())
        super().calculate(atoms, *rest)
        if self.is_junk:
            self.results["forces"] = np.random.default_rng(0).normal(0, 8, (len(atoms), 3))
