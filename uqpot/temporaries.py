"""Hidden folders that work in progress uses, and that do not outlast it."""

import hashlib
import os
import re
import shutil
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_NAME = re.compile(r"\.uqpot-([0-9a-f]{8})-(\d{1,9})-")
_ABANDONED = 24 * 3600  # seconds without a change, where the owner is on another machine


@contextmanager
def temporary_in(folder: Path) -> Iterator[Path]:
    """A folder that is removed afterwards, even on SIGTERM. Its name holds its owner, so that what
    processes that were killed outright have left in ``folder`` can be removed first."""
    machine = _machine()
    _sweep(folder, machine)
    with (
        _unwinding_on_sigterm(),
        TemporaryDirectory("", f".uqpot-{machine}-{os.getpid()}-", folder, True) as name,
    ):
        yield Path(name)


class _Terminated(SystemExit):
    pass


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM still ends the process, but only once the block's ``finally`` clauses have run."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
    ):
        yield
        return
    received = False

    def unwind(number: int, _: object) -> None:
        nonlocal received
        if not received:
            received = True
            raise _Terminated(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


def _machine() -> str:
    """Tells apart the places in which a process ID means something: hosts, and containers."""
    namespace = 0
    with suppress(OSError):
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    return hashlib.sha256(repr((socket.gethostname(), namespace)).encode()).hexdigest()[:8]


def _sweep(folder: Path, machine: str) -> None:
    import psutil  # Only a save needs it, and a run starts faster without.

    for path in folder.glob(".uqpot-*"):
        with suppress(OSError):
            if (owner := _NAME.match(path.name)) and (
                not psutil.pid_exists(int(owner[2]))
                if owner[1] == machine
                else time.time() - path.lstat().st_mtime > _ABANDONED
            ):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
