"""Runs independent tasks in this process, or on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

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
                ray.init("local", log_to_driver=False, logging_level="warning", **private_node())
        else:
            ray.init(address, log_to_driver=False, logging_level="warning")
    except InputError:
        raise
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


def private_node() -> dict[str, Any]:
    """Options of a node that uqpot starts. One with a TPU would ask Google's metadata server."""
    return {"include_dashboard": False, "resources": {"TPU": 0}}


@contextmanager
def without_api_server() -> Iterator[None]:
    """A head node that starts inside has no API server.

    That server asks cloud metadata addresses where it runs, even with usage reporting and the
    dashboard off, and Ray has no option that leaves it out. So the step that starts it is taken
    away, and a Ray that lacks that step is not started at all.
    """
    import ray

    try:
        node = import_module("ray._private.node").Node
        start = node.start_api_server
    except (ImportError, AttributeError):
        raise InputError(
            f"uqpot cannot keep Ray {ray.__version__} from contacting cloud metadata addresses. "
            "Install ray==2.61.0, or start Ray yourself and give its address."
        ) from None
    node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        node.start_api_server = start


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
