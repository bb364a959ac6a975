"""A process apart, whose crash or hang ends one call and not the caller."""

import contextlib
import math
import multiprocessing
import os
import threading
from collections.abc import Callable
from typing import Self, TypeVar

import loky
import psutil

Result = TypeVar("Result")
# loky replaces a process that has grown by 300 MB, as one does that loads a foundation model.
_MAY_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class Lost(RuntimeError):
    """A call gave no result, because its process died or took too long."""


class Isolated:
    """The process serves call after call, and is replaced when it is lost."""

    def __init__(self) -> None:
        self._pool: loky.ProcessPoolExecutor | None = None
        self._worker: psutil.Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def call(self, function: Callable[[], Result], seconds: float) -> Result:
        try:
            if self._pool is None:
                self._pool = loky.ProcessPoolExecutor(
                    1, initializer=_end_with, initargs=[os.getpid()], env=_MAY_GROW
                )
            self._worker = psutil.Process(self._pool.submit(os.getpid).result())
            future = self._pool.submit(function)
            # Time is counted in short waits, so that a job that was suspended loses only one.
            for _ in range(math.ceil(seconds) - 1):
                with contextlib.suppress(TimeoutError):
                    return future.result(1)
            return future.result(1)
        except TimeoutError:
            reason = f"It was ended after {seconds:.0f} s. To allow longer, set `timeout`."
        except loky.BrokenProcessPool as error:
            reason = f"Its process died. {error}"
        self._end()
        raise Lost(reason)

    def _end(self) -> None:
        """Also ends the programs that the process has started."""
        if self._worker is not None:
            # Its programs are ended first, and it must not go on with what they left half done.
            with contextlib.suppress(psutil.NoSuchProcess):
                self._worker.suspend()
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool = self._worker = None


def _end_with(parent: int) -> None:
    """A calculation must not outlive a campaign that is killed, or it would meet its rerun."""

    def watch() -> None:
        while os.getppid() == parent:
            threading.Event().wait(0.2)
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        os._exit(1)

    # With loky's own method, the locks that a library makes are reported as leaked at the end.
    multiprocessing.set_start_method(None, force=True)
    threading.Thread(target=watch, daemon=True).start()
