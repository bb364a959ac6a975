"""Hidden files and folders that work in progress uses, and that do not outlast it."""

import hashlib
import os
import re
import secrets
import shutil
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\.uqpot-([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{8}-")
_ABANDONED = 24 * 3600  # seconds without a change, where the owner is on another machine


@contextmanager
def temporary_in(folder: Path, ending: str) -> Iterator[Path]:
    """A fresh name, for a file or a folder, which is removed afterwards even on SIGTERM. What
    processes that were killed outright have left in ``folder`` is removed first."""
    machine = _machine()
    _sweep(folder, machine)
    path = folder / f".uqpot-{machine}-{os.getpid()}-{secrets.token_hex(4)}-{ending[-100:]}"
    with _unwinding_on_sigterm():
        try:
            yield path
        finally:
            _remove(path)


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
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if owner := _NAME.match(entry.name):
                with suppress(OSError):
                    age = time.time() - entry.stat(follow_symlinks=False).st_mtime
                    if not _is_running(int(owner[2])) if owner[1] == machine else age > _ABANDONED:
                        _remove(Path(entry))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except ProcessLookupError:
        return False
    return True


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
