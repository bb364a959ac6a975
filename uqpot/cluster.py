"""Runs independent tasks in this process, or on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from unittest import mock

from uqpot.errors import InputError, require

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
    with connected(address):
        import ray

        if address == "local" and cpus_per_task > (cpus := ray.cluster_resources()["CPU"]):
            raise InputError(f"cpus_per_task is {cpus_per_task}, and this machine has {cpus:g}.")
        yield partial(_on_ray, cpus_per_task)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Starts Ray on this machine if ``address`` is "local", and otherwise joins that cluster."""
    require("ray", "ray")
    keep_private(address)
    import ray

    try:
        if address == "local":
            with without_api_server():
                ray.init(
                    "local", log_to_driver=False, include_dashboard=False, logging_level="warning"
                )
        else:
            ray.init(address, log_to_driver=False, logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def keep_private(address: str) -> None:
    """No usage reports, and a local Ray on the loopback address. Ray reads this on import."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")


def without_api_server() -> AbstractContextManager[object]:
    """Ray's API server asks cloud metadata addresses where it runs, even with usage reporting and
    the dashboard off. Tasks do not need it, and no option leaves it out."""
    return mock.patch("ray._private.node.Node.start_api_server")


def _on_ray(cpus: int, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
    import ray

    remote = ray.remote(num_cpus=cpus, max_retries=0)(_call)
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


def _call(task: Task) -> Any:
    return task()
