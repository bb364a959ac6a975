"""Runs independent tasks in this process, or on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from uqpot.errors import InputError

Task = Callable[[], Any]
# Yields each task's position with its result as it finishes. Where the process that ran a task
# died, the result is a WorkerLost.
Runner = Callable[[Sequence[Task]], Iterator[tuple[int, Any]]]


class WorkerLost(RuntimeError):
    """The process that ran a task died."""


@contextmanager
def runner(address: str | None, cpus_per_task: int = 1) -> Iterator[Runner]:
    """``address`` None runs tasks here, "local" starts Ray on this machine, and any other joins."""
    if address is None:
        yield lambda tasks: enumerate(task() for task in tasks)
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # On any system, this keeps Ray to the loopback address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError:
        raise InputError('Ray is not installed. Install it with `pip install ".[ray]"`.') from None

    def run(tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        remote = ray.remote(num_cpus=cpus_per_task, max_retries=0)(_call)
        waiting = {remote.remote(task): index for index, task in enumerate(tasks)}
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                result = WorkerLost(str(error))
            yield waiting.pop(done), result

    try:
        if address == "local":
            # Ray's API server asks cloud metadata addresses where it runs, even with usage
            # reporting and the dashboard off. Tasks do not need it, and no option leaves it out.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init("local", log_to_driver=False, include_dashboard=False)
        else:
            ray.init(address, log_to_driver=False)
    except ConnectionError as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        if address == "local" and cpus_per_task > (cpus := ray.cluster_resources()["CPU"]):
            raise InputError(f"cpus_per_task is {cpus_per_task}, and this machine has {cpus:g}.")
        yield run
    finally:
        ray.shutdown()


def _call(task: Task) -> Any:
    return task()
