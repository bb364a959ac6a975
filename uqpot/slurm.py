"""Sends jobs to Slurm, and looks at its queue."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from uqpot.errors import InputError, require, unknown_name, warn
from uqpot.files import PathLike, read_options

ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", coerce_numbers_to_str=True)]
_Flag = Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")]
_SLURM_TIME = r"^(\d+-)?\d+(:\d\d?){0,2}$"
_ANSWER = 300  # seconds that squeue may take
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds between looks at the queue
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


class Slurm(BaseModel):
    """Of each job."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    partition: _Line | None = None
    """As `sbatch` takes it."""
    account: _Line | None = None
    """As `sbatch` takes it."""
    time: Annotated[str, Field(pattern=_SLURM_TIME)] | None = None
    """The limit on each label, such as `2:00:00`."""
    tasks: PositiveInt = 1
    """For each label. Python starts once, and the labeller's `command` starts the tasks."""
    nodes: PositiveInt = 1
    """For each label."""
    cpus_per_task: PositiveInt | None = None
    """As `sbatch` takes it."""
    memory: _Line | None = None
    """For each node, such as `16G`."""
    setup: Annotated[list[str], ONE_OR_MORE] = []
    """Lines for the shell to run first."""
    options: dict[_Flag, Literal[True] | _Line] = {}
    """Any other flags of `sbatch`, such as `{qos: high, exclusive: true}`."""

    @property
    def flags(self) -> dict[str, Any]:
        """Under sbatch's names."""
        found = self.model_dump(exclude={"setup", "options"}, exclude_none=True)
        renamed = {"tasks": "ntasks", "memory": "mem"}
        return {renamed.get(name, name): value for name, value in found.items()} | self.options


def slurm_options(given: Any, path: PathLike) -> Any:
    """From the key `slurm` of the YAML file at ``path``. A bare one takes the defaults. YAML would
    read the time 2:00:00 as the number 7200."""
    if not isinstance(given, dict):
        return {} if given in (None, True) else given
    options = {str(name).replace("-", "_"): value for name, value in given.items()}
    for name in set(options).difference(Slurm.model_fields):
        raise unknown_name("slurm option", name, Slurm.model_fields)
    if options.get("time") is not None:
        typed = yaml.load(Path(path).read_bytes(), yaml.BaseLoader)["slurm"]
        options["time"] = typed.get("time", options["time"])
    return options


def read_slurm(path: PathLike) -> Slurm:
    """The file's other keys are passed over, so a campaign's serves."""
    if "slurm" not in (given := read_options(path)):
        raise InputError(f"{path} has no key `slurm`. Put the partition and the rest under it.")
    try:
        return Slurm.model_validate(slurm_options(given["slurm"], path))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path}: slurm {' '.join(map(str, fault['loc'][:1]))}: {fault['msg']}."
        ) from None


def check_slurm() -> None:
    require("slurm", "submitit")
    for program in "sbatch", "squeue", "srun":
        if shutil.which(program) is None:
            raise InputError(f"`slurm` is set, but {program} is not on PATH. Run on a login node.")


def submit(
    function: Callable[[Any], Any], items: Sequence[Any], options: Slurm, folder: Path, name: str
) -> tuple[list[Any], str]:
    """One job for each item. Gives submitit's jobs, and the clusters that they went to, if not
    this."""
    import submitit

    flags = {flag.replace("_", "-"): value for flag, value in options.flags.items()}
    if "no-requeue" not in flags:
        flags["requeue"] = True
    shell = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS") or ""
    if clusters := flags.pop("cluster", None) or flags.get("clusters") or shell:
        flags["clusters"] = clusters
    executor = submitit.SlurmExecutor(folder)
    # Python starts once, without srun, and so a job's own command can use all the tasks.
    executor.update_parameters(
        job_name=f"uqpot-{name}",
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
            return executor.map_array(function, items), clusters
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        raise InputError(f"Slurm refused the jobs: {error}") from None


def slurm_runner(
    options: Slurm, folder: Path, tasks: Sequence[Callable[[], Any]]
) -> Iterator[tuple[int, Any]]:
    """Yields each task's position with its result, or with an error if its job left none."""
    jobs, clusters = submit(_call, tasks, options, folder, "dynamics")
    waiting, absent, pause = dict(enumerate(jobs)), set[int](), _FIRST_PAUSE
    while waiting:
        time.sleep(pause := min(1.2 * pause, _LONGEST_PAUSE))
        listed = queued(clusters)
        gone = {k for k, job in waiting.items() if listed is not None and job.job_id not in listed}
        # A shared disk may be slow to show a result, so a job must be missed twice.
        for index in sorted(gone):
            job = waiting[index]
            if job.paths.result_pickle.exists():
                yield index, waiting.pop(index).result()
            elif index in absent:
                yield index, RuntimeError(f"See the log {waiting.pop(index).paths.stdout}.")
        absent = gone


def _call(task: Callable[[], Any]) -> Any:
    """An error is the result, so that it is not taken for a lost job."""
    try:
        return task()
    except Exception as error:
        return error


def _interfering(flags: Iterable[str]) -> set[str]:
    """The variables that would override these flags, and those of a job that this process
    runs in, which the new jobs would inherit."""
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


def queued(clusters: str = "") -> set[str] | None:
    """The user's unfinished jobs."""
    lines = squeue(clusters, "--format=%i")
    return None if lines is None else {word for line in lines for word in line.split()}


def squeue(clusters: str, *flags: str) -> list[str] | None:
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
