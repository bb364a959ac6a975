"""Labels as a Slurm job array. Each job stores its own result, so the campaign may come and go."""

import getpass
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from operator import call

from uqpot.active.config import Slurm
from uqpot.active.labelling.job import Job
from uqpot.active.store import Store
from uqpot.errors import InputError, require
from uqpot.files import write_whole

_STRAGGLING = 0.25  # of a batch, at most
_GRACE = 0.5  # of the time that the others took
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds between looks at the queue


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
        _wait(jobs, batch)
    finally:
        _forget_ended(store)


def _forget_ended(store: Store) -> None:
    """Without its ticket, a label whose failure is deleted goes out again."""
    for ticket in store.ticket("").parent.glob("*.job"):
        if store.is_settled(ticket.stem):
            ticket.unlink()


def _wait(jobs: Sequence[Job], batch: Collection[str] | None) -> None:
    store = jobs[0].store
    began, pause, deadline = time.monotonic(), _FIRST_PAUSE, None
    absent: set[str] = set()
    while waiting := {job.name for job in jobs if not store.is_settled(job.name)}:
        now, late = time.monotonic(), len(waiting.intersection(batch or ()))
        if batch is not None and late <= min(max(_STRAGGLING * len(batch), 1), len(batch) // 2):
            deadline = deadline or now + _GRACE * (now - began)
            if not late or now >= deadline:
                return
        tickets = {name: store.ticket(name) for name in waiting}
        if (queued := _queued()) is not None:
            gone = {name for name, path in tickets.items() if path.read_text() not in queued}
            # A shared disk may be slow to show a result, so a job must be missed twice.
            for name in gone & absent:
                if not store.is_settled(name):
                    store.settle(name, _last_words(jobs[0], tickets[name].read_text()))
            absent = gone
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE)


def _submit(jobs: Sequence[Job], options: Slurm) -> None:
    import submitit

    if not jobs:
        return
    store = jobs[0].store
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
        additional_parameters=options.flags,
    )
    try:
        submitted = executor.map_array(call, jobs)
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        raise InputError(f"Slurm refused the labelling jobs: {error}") from None
    for job, own in zip(jobs, submitted, strict=True):
        write_whole(store.ticket(job.name), own.job_id)


def _queued() -> set[str] | None:
    """None if the controller does not answer. sacct would need accounting, which not all have."""
    words = "squeue", "--array", "--all", "--noheader", "--format=%i", "--user", getpass.getuser()
    done = subprocess.run(words, capture_output=True, text=True)
    return None if done.returncode else set(done.stdout.split())


def _last_words(job: Job, job_id: str) -> str:
    logs = (job.store.folder / "slurm").glob(f"{job_id}_0_log.out")
    tail = "".join(path.read_text(errors="replace")[-1500:] for path in logs)
    return f"Slurm job {job_id} left the queue without a result.\n{tail}"
