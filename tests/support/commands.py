"""Runs the command in a process that a test may kill, without the seconds that imports take."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from uqpot.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["uqpot.cli", "uqpot.cli.saving", "uqpot.active.campaign"])


def _command(words, environment):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["uqpot", *words]
    main()


@contextmanager
def started(*words):
    """On leaving, it waits for the process to end."""
    process = _FORKS.Process(target=_command, args=(words, dict(os.environ)))
    process.start()
    try:
        yield process
    finally:
        process.join()


def signalled(words, awaited, how=signal.SIGKILL):
    """The exit status of a command that gets the signal once the file ``awaited`` exists."""
    with started(*words) as process:
        while process.is_alive() and not Path(awaited).exists():
            time.sleep(0.005)
        if process.is_alive():
            os.kill(process.pid, how)
    return process.exitcode
