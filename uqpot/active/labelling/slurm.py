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
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from uqpot.active.config import Slurm
from uqpot.active.labelling.job import Job
from uqpot.active.store import Store
from uqpot.errors import InputError, require, warn
from uqpot.files import write_whole

_STRAGGLING = 0.25  # of a batch, at most
_GRACE = 0.5  # of the time that the others took
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds between looks at the queue
_ANSWER = 300  # seconds that squeue may take
_NOT_ITS_FAULT, _MOST_RESUBMISSIONS = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"), 5
# sbatch's variables override a script's flags. These would misplace the jobs or their logs.
_OWN_FLAGS = "array", "clusters", "error", "job-name", "open-mode", "output", "signal", "wait"
# Any other flag's variable is SBATCH_ and its name.
_VARIABLES = {
    "array": ["ARRAY_INX"],
    "time": ["TIMELIMIT"],
    "mem": ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"],
    "mem-per-cpu": ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"],
    "no-requeue": ["REQUEUE"],
}
_SLURM_ITSELF = "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_MPI_TYPE", "SLURM_HINT"


class _Ticket(NamedTuple):
    job_id: str
    clusters: str = ""  # that it was sent to, if not to this one


def check_slurm() -> None:
    require("slurm", "submitit")
    for program in "sbatch", "squeue", "srun":
        if shutil.which(program) is None:
            raise InputError(f"`slurm` is set, but {program} is not on PATH. Run on a login node.")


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
    import submitit

    store = jobs[0].store
    flags = {name.replace("_", "-"): value for name, value in options.flags.items()}
    if "no-requeue" not in flags:
        flags["requeue"] = True
    shell = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS") or ""
    if clusters := flags.pop("cluster", None) or flags.get("clusters") or shell:
        flags["clusters"] = clusters
    executor = submitit.SlurmExecutor(store.folder / "slurm")
    # Python starts once, without srun, and so the labeller's command can use all the tasks.
    executor.update_parameters(
        job_name="uqpot-label",
        time=None,
        wckey=None,
        use_srun=False,
        signal_delay_s=0,
        stderr_to_stdout=True,
        setup=options.setup,
        additional_parameters=flags,
    )
    try:
        with _hiding(_interfering([*flags, *_OWN_FLAGS])):
            submitted = executor.map_array(_attempt, jobs)
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        raise InputError(f"Slurm refused the labelling jobs: {error}") from None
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


def _interfering(flags: Iterable[str]) -> set[str]:
    """The variables that would override these flags, and those of a job that the campaign itself
    runs in, which the labelling jobs would inherit."""
    ends = (end for flag in flags for end in _VARIABLES.get(flag, [flag.upper().replace("-", "_")]))
    inherited = {name for name in os.environ if name.startswith("SLURM_")}
    if "SLURM_JOB_ID" not in os.environ:
        inherited = {"SLURM_CLUSTERS"}
    return {f"SBATCH_{end}" for end in ends} | inherited.difference(_SLURM_ITSELF)


@contextmanager
def _hiding(names: set[str]) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _queued(clusters: str = "") -> set[str] | None:
    """The user's unfinished jobs."""
    lines = _squeue(clusters, "--format=%i")
    return None if lines is None else {word for line in lines for word in line.split()}


def _squeue(clusters: str, *flags: str) -> list[str] | None:
    """None if the controller does not answer. sacct would need accounting, which not all have."""
    words = ["squeue", "--array", "--all", "--noheader", f"--user={os.getuid()}", *flags]
    words += [f"--clusters={clusters}" if clusters else "--federation"]
    unfiltered = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SLURM_CLUSTERS"))
    }
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", env=unfiltered, timeout=_ANSWER
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        warn(f"squeue failed, and will be asked again: {done.stderr.strip()}")
        return None
    return done.stdout.splitlines()
