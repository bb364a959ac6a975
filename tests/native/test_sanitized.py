"""The C++ driver, built with sanitizers, on models of every shape."""

import os
import subprocess
from pathlib import Path

import pytest
from support import FUZZ_ROUNDS
from support.formats.n2p2 import COMPACT, write_potential
from support.long_range import with_far_terms
from support.second_hop import with_second_hop

import uqpot
from uqpot import _native

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build/native"
N_CASES = 5 * (2 * len(_native.instruction_sets()) + 1)


@pytest.fixture(scope="session")
def driver():
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", HERE], check=True)

    def run(mode, model, folder):
        model.save(folder / "m.uqpot")
        command = [BUILD / "driver", mode, folder / "m.uqpot", str(10 * FUZZ_ROUNDS)]
        environment = os.environ | {"UQPOT_CUDA_LIBRARY": str(BUILD / "emulator.so")}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert (done.returncode, done.stderr) == (0, "")
        return int(done.stdout)

    return run


@pytest.mark.parametrize("method", ["laplace", "mdn", "bnn"])
def test_every_back_end_agrees(driver, trained, tmp_path, method):
    assert driver("agree", trained(method=method), tmp_path) == N_CASES


@pytest.mark.parametrize("method", ["twin", "ensemble"])
def test_every_back_end_agrees_on_a_learned_model(driver, learned, tmp_path, method):
    assert driver("agree", learned(method=method), tmp_path) == N_CASES


def test_every_back_end_agrees_on_every_term(driver, learned, tmp_path):
    model = with_second_hop(with_far_terms(learned(method="twin")))
    assert driver("agree", model, tmp_path) == N_CASES


def test_every_back_end_agrees_on_triplets(driver, tmp_path):
    model = uqpot.import_n2p2(write_potential(tmp_path, {}), "angstrom-ev")
    assert driver("agree", model, tmp_path) == N_CASES


def test_every_processor_agrees_on_compact_functions(driver, tmp_path):
    model = uqpot.import_n2p2(write_potential(tmp_path, {}, COMPACT), "angstrom-ev")
    assert driver("agree", model, tmp_path) == N_CASES - 5
    assert driver("damage", model, tmp_path) > 5 * FUZZ_ROUNDS


def test_damaged_files_are_refused_or_run(driver, tmp_path):
    imported = uqpot.import_n2p2(write_potential(tmp_path, {}), "angstrom-ev")
    names = "1/potentials/mdn", "2/potentials/learned-ensemble", "3/potentials/long-range"
    for model in imported, *(uqpot.load(HERE.parent / f"archive/{each}.uqpot") for each in names):
        # Of 10 * FUZZ_ROUNDS files, many are spoiled only in text or numbers that change no result.
        assert 5 * FUZZ_ROUNDS < driver("damage", model, tmp_path) < 10 * FUZZ_ROUNDS
