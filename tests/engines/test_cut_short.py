"""What is left when a kill or a full disk ends a write."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from ase.io import read
from support.lammps import PAIR, TYPES, setup
from support.structures import alloy

import uqpot
from uqpot.files import write_whole
from uqpot.structures.writers import write_frames

PATH = Path("saved.extxyz")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hidden():
    return [name for name in map(str, Path().iterdir()) if name.startswith(".")]


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_sigterm_keeps_the_drivers_frames_and_ends_its_lammps(model):
    model.save("m.uqpot")
    move = "velocity all create 300 1\nfix md all nve\nrun 100000000\n"
    Path("in").write_text(setup(alloy(29), TYPES) + PAIR + move)
    code = f"import uqpot; uqpot.run_lammps('in', 0, 1e9, '{PATH}', novelty_stop=1e9, interval=500)"
    job = subprocess.Popen([sys.executable, "-c", code])
    try:
        while job.poll() is None and not (PATH.exists() and PATH.read_text().count("step") > 2):
            time.sleep(0.05)
        (child,) = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    finally:
        job.terminate()
    assert job.wait(60) == -signal.SIGTERM
    assert not Path("/proc", child).exists() and not hidden()
    steps = [frame.info["step"] for frame in read(PATH, ":")]
    assert len(steps) > 2 and steps == list(range(0, 500 * len(steps), 500))


@pytest.mark.filterwarnings("ignore:The last frame")
def test_frames_can_be_added_wherever_a_file_was_cut():
    frames = [alloy(seed, (3, 1, 1)) for seed in range(3)]
    write_frames(PATH, frames[:1])
    first = PATH.read_bytes()
    write_frames(PATH, frames[:2])
    content = PATH.read_bytes()
    write_frames(PATH, frames[2:])
    last = PATH.read_bytes()
    for end in (*range(0, len(content), 23), 1, len(first) + 1, len(content) - 1, len(content)):
        PATH.write_bytes(content[:end])
        write_frames(PATH, frames[2:], append=True)
        kept = max((whole for whole in (b"", first, content) if len(whole) <= end), key=len)
        assert PATH.read_bytes() == kept + last


def test_the_cut_part_is_kept_and_another_kind_of_file_is_left_alone():
    write_frames(PATH, [alloy(0), alloy(1, (9, 9, 3))])
    content = PATH.read_bytes()[:-5]
    PATH.write_bytes(content)
    with pytest.warns(uqpot.UqpotWarning, match="saved.extxyz.cut"):
        write_frames(PATH, [alloy(2)], append=True)
    assert [len(frame) for frame in read(PATH, ":")] == [8, 8]
    assert content.endswith(Path("saved.extxyz.cut").read_bytes().removesuffix(b"\n"))
    PATH.write_text("my notes\n")
    with pytest.raises(uqpot.InputError, match="not an XYZ file"):
        write_frames(PATH, [alloy(2)], append=True)
    assert PATH.read_text() == "my notes\n"


@pytest.mark.parametrize("append", [False, True])
def test_a_full_disk_names_the_file_and_leaves_it_as_it_was(append):
    write_frames(PATH, [alloy(0)])
    content = PATH.read_bytes()
    with pytest.raises(OSError, match=r"saved\.extxyz'$") as raised, room_for(len(content) + 99):
        write_frames(PATH, [alloy(1, (3, 3, 3))], append=append)
    assert raised.value.errno == errno.EFBIG
    assert PATH.read_bytes() == content and not hidden()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_save_leaves_nothing_beyond_the_next_save(ending):
    code = (
        "import signal, sys\nfrom uqpot.files import replacing\n"
        "with replacing('model') as path:\n"
        "    path.write_text('half')\n    print(flush=True)\n    sys.stdin.read()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as job:
        job.stdout.readline()
        write_whole("other", "")
        assert len(hidden()) == 1  # Its owner is alive.
        job.send_signal(ending)
        assert job.wait(60) == -ending
    assert len(hidden()) == (ending == signal.SIGKILL)
    write_whole("other", "")
    assert [*map(str, Path().iterdir())] == ["other"]


def test_another_machines_file_is_removed_only_once_it_is_a_day_old():
    fresh, old = (Path(f".uqpot-00000000-7-{token * 8}-model") for token in "ab")
    fresh.touch(), old.touch()
    os.utime(old, (time.time() - 25 * 3600,) * 2)
    write_whole("other", "")
    assert hidden() == [fresh.name]
