"""Labels as a Slurm job array. Each job stores its own result, so the campaign may come and go.

Slurm may run a job again, however its last attempt ended. So a failure counts only once the job has
left the queue, which is when its ticket is removed.
"""

import os
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from uqpot.active.labelling.job import Job
from uqpot.active.store import Store
from uqpot.files import write_whole
from uqpot.slurm import Slurm, submit
from uqpot.slurm import queued as _queued
from uqpot.slurm import squeue as _squeue

_STRAGGLING = 0.25  # of a batch, at most
_GRACE = 0.5  # of the time that the others took
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds between looks at the queue
_NOT_ITS_FAULT, _MOST_RESUBMISSIONS = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"), 5


class _Ticket(NamedTuple):
    job_id: str
    clusters: str = ""  # that it was sent to, if not to this one


def label_on_slurm(jobs: Sequence[Job], options: Slurm, batch: Collection[str] | None) -> None:
    """Returns when all jobs have ended or, given a ``batch``, when only its stragglers have not."""
    store = jobs[0].store
    _submit([job for job in jobs if not store.ticket(job.name).exists()], options)
    try:
        _wait(jobs, options, batch)
    finally:
        for ticket in store.ticket("").parent.glob("*.job"):
            if store.has_label(ticket.stem):
                ticket.unlink()


def _wait(jobs: Sequence[Job], options: Slurm, batch: Collection[str] | None) -> None:
    store = jobs[0].store
    began, pause, deadline = time.monotonic(), _FIRST_PAUSE, None
    absent, resubmissions = set[str](), Counter[str]()
    while waiting := {job.name: job for job in jobs if not store.is_settled(job.name)}:
        now, late = time.monotonic(), len(waiting.keys() & set(batch or ()))
        if batch is not None and late <= min(max(_STRAGGLING * len(batch), 1), len(batch) // 2):
            deadline = deadline or now + _GRACE * (now - began)
            if not late or now >= deadline:
                return
        tickets = {name: _Ticket(*store.ticket(name).read_text().split()) for name in waiting}
        gone = _unlisted(tickets)
        # A shared disk may be slow to show a result, so a job must be missed twice.
        ended = {name: tickets[name] for name in gone & absent if not store.has_label(name)}
        again = sorted(
            name
            for name, ticket in ended.items()
            if resubmissions[name] < _MOST_RESUBMISSIONS and _was_interrupted(ticket)
        )
        resubmissions.update(again)
        _submit([waiting[name] for name in again], options)
        for name in ended.keys() - set(again):
            _give_up(store, name, ended[name].job_id)
        absent = gone - ended.keys()
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE)


def _unlisted(tickets: dict[str, _Ticket]) -> set[str]:
    """The labels whose jobs are known to have left the queue."""
    queues = {each: _queued(each) for each in {ticket.clusters for ticket in tickets.values()}}
    return {
        name
        for name, (job_id, clusters) in tickets.items()
        if (queue := queues[clusters]) is not None and job_id not in queue
    }


def _was_interrupted(ticket: _Ticket) -> bool:
    """Slurm knows for some minutes how a job has ended. One that ends within its grace time may be
    called complete, and then only its time of pre-emption tells."""
    fields = "--Format=JobArrayID:64,State:32,PreemptTime:64"
    rows = (line.split(None, 2) for line in _squeue(ticket.clusters, "--states=all", fields) or ())
    return any(
        row[0] == ticket.job_id and (row[1] in _NOT_ITS_FAULT or re.search(r"\d", row[2]))
        for row in rows
        if len(row) == 3
    )


def _give_up(store: Store, name: str, job_id: str) -> None:
    if not store.failure(name).exists():
        logs = (store.folder / "slurm").glob(f"{job_id}_0_log.out")
        tail = "".join(path.read_text(errors="replace")[-1500:] for path in logs)
        store.settle(name, f"Slurm job {job_id} left the queue without a result.\n{tail}")
    store.ticket(name).unlink()


def _submit(jobs: Sequence[Job], options: Slurm) -> None:
    if not jobs:
        return
    store = jobs[0].store
    submitted, clusters = submit(_attempt, jobs, options, store.folder / "slurm", "label")
    for job, own in zip(jobs, submitted, strict=True):
        write_whole(store.ticket(job.name), f"{own.job_id} {clusters}".strip())


def _attempt(job: Job) -> None:
    """Runs in the job. If pre-empted it requeues itself, as the campaign may not be watching."""
    if job.store.has_label(job.name):
        return
    job.store.retry([job.name])
    if isinstance(job(), str) and shutil.which("scontrol") and shutil.which("squeue"):
        array, task = (os.environ.get(f"SLURM_ARRAY_{each}_ID") for each in ("JOB", "TASK"))
        job_id = f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID", "")
        if _was_interrupted(_Ticket(job_id)):
            subprocess.run(["scontrol", "requeue", job_id])
