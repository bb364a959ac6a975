"""Downloads, from a server on this machine."""

import functools
import gzip
import hashlib
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from ase.io import read, write
from numpy.testing import assert_allclose
from support.structures import alloy_frames

from uqpot import datasets
from uqpot.structures.readers import read_frames

MLEARN = datasets.DATA_SETS["mlearn"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            served.asked.append(self.path)
            target.write(source.read(3 if self.path in served.cut else -1))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(Handler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        served.asked, served.cut = [], []
        served.address = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


@pytest.fixture
def mlearn(tmp_path, monkeypatch):
    """The names of its files, published with stand-in contents whose checksums are pinned."""
    elements = ("Cu", "Ge", "Li", "Mo", "Ni", "Si")
    names = [f"{each}/{part}.json" for each in elements for part in ("training", "test")]
    publish(tmp_path, names)
    pins = {name: hashlib.sha256(f"content of {name}".encode()).hexdigest() for name in names}
    monkeypatch.setitem(datasets.DATA_SETS, "mlearn", MLEARN._replace(checksums=pins))
    return names


def publish(tmp_path, names):
    for name in names:
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(f"content of {name}")


def fetched(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_cut_download_leaves_no_file_and_goes_on(cli, server, mlearn, tmp_path):
    folder, server.cut = tmp_path / "cache/uqpot/data/mlearn", ["/Ge/training.json"]
    status, _, err = cli("data", "fetch", "mlearn", "--source", server.address)
    assert (status, set(fetched(folder))) == (2, set(mlearn[:2]))
    assert "cut short" in err
    server.cut, server.asked = [], []
    status, out, err = cli("data", "fetch", "mlearn", "--source", server.address)
    assert (status, out, len(server.asked)) == (0, f"{folder}\n", 10)
    assert fetched(folder) == {name: f"content of {name}" for name in mlearn}
    assert "Zuo et al." in err


def test_a_wrong_checksum_is_refused_and_a_damaged_copy_replaced(cli, server, mlearn, tmp_path):
    words = "data", "fetch", "mlearn", "--source", server.address, "-o", tmp_path / "out"
    (tmp_path / "site/Cu/test.json").write_text("altered")
    status, _, err = cli(*words)
    assert (status, set(fetched(tmp_path / "out"))) == (2, {"Cu/training.json"})
    assert "SHA256" in err and "test.json" in err
    publish(tmp_path, mlearn)
    (tmp_path / "out/Cu/training.json").write_text("damaged")
    assert cli(*words)[0] == 0
    assert fetched(tmp_path / "out") == {name: f"content of {name}" for name in mlearn}
    modes = {(tmp_path / place / mlearn[0]).stat().st_mode for place in ("site", "out")}
    assert len(modes) == 1


def test_the_pinned_checksum_is_that_of_the_reference_copy(data):
    content = (data / "formats/mlearn-Mo-test.json").read_bytes()
    assert MLEARN.checksums["Mo/test.json"] == hashlib.sha256(content).hexdigest()


def test_a_web_page_is_not_taken_for_data(cli, server, tmp_path):
    publish(tmp_path, ["Carbon_GAP_20_Training_Set.xyz/index.html"])
    status, _, err = cli("data", "fetch", "gap20", "--source", server.address)
    assert (status, fetched(tmp_path / "cache")) == (2, {})
    assert "is a web page" in err


def test_chemcam_follows_the_listing_below_its_folder(cli, server, tmp_path):
    names = ["ccam_calibration_compositions.csv", "AGV 2/a_ccs.CSV", "bhvo2/b_ccs.csv"]
    publish(tmp_path, [*(f"calib/{name}" for name in names), "calib/a.pdf", "other/c.csv"])
    source = f"{server.address}/calib"
    assert cli("data", "fetch", "chemcam", "--source", source, "-o", tmp_path / "out")[0] == 0
    assert fetched(tmp_path / "out") == {name: f"content of calib/{name}" for name in names}


def test_nbmotaw_has_its_quaternary_frames_for_training_and_for_testing(cli, server, tmp_path):
    publish(tmp_path, datasets.DATA_SETS["nbmotaw"].files(""))
    assert cli("data", "fetch", "nbmotaw", "--source", server.address, "-o", tmp_path / "o")[0] == 0
    names = set(fetched(tmp_path / "o"))
    assert len(names) == 30 and {"Multinary_SQS.json", "Multinary_Test.json"} < names


def test_a_missing_file_is_named(cli, server):
    status, _, err = cli("data", "fetch", "gap20", "--source", server.address)
    assert status == 2
    assert "Carbon_GAP_20_Training_Set.xyz: HTTP Error 404" in err


def test_the_tutorials_outputs_come_with_the_package(cli, tmp_path):
    assert cli("data", "fetch", "tutorial", "-o", tmp_path)[0] == 0
    frames = read_frames(tmp_path)
    assert len(frames) == 32 and all(frame.stress is not None for frame in frames)


def test_the_benchmarks_sets_are_gathered_from_their_authors_formats(data, tmp_path, monkeypatch):
    import gather

    water, sample = alloy_frames(3), read(data / "mlearn/Mo-test.extxyz", ":")

    def stand_in(name):
        for file in datasets.DATA_SETS[name].files(""):
            (path := tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            arrays = {
                "box": [atoms.cell.array.ravel() for atoms in water],
                "coord": [atoms.positions.ravel() for atoms in water],
                "energy": [atoms.get_potential_energy() for atoms in water],
                "force": [atoms.get_forces().ravel() for atoms in water],
            }
            if path.suffix == ".json":
                shutil.copy(data / "formats/mlearn-Mo-test.json", path)
            elif path.suffix == ".xyz":
                write(path, water)
            elif path.suffix == ".npy":
                np.save(path, arrays[path.stem])
            else:
                path.write_text("0\n1\n" * 4 if path.name == "type.raw" else "O\nH\n")
        return tmp_path / name

    monkeypatch.setattr(gather, "fetch", stand_in)
    gather.gather(out := tmp_path / "out")
    found = read(out / "mlearn/Mo-test.extxyz", ":")
    assert_allclose(*(np.concatenate([a.get_forces() for a in own]) for own in (found, sample)))
    groups = {atoms.info["config_type"] for atoms in read(out / "nbmotaw/test.extxyz.gz", ":")}
    assert len(groups) == 11 and "Multinary_Test" in groups
    groups, measured_on = (
        set(re.findall(rb"config_type=(\w+)", gzip.decompress(path.read_bytes())))
        for path in (folder / "nbmotaw/train.extxyz.gz" for folder in (out, data))
    )
    assert len(groups) == 18 and groups == measured_on
    assert_allclose(
        read(out / "compounds/water/test.extxyz.gz").get_forces(), water[-1].get_forces(), atol=1e-7
    )
    assert (out / "peers/n2p2/Si-zuo/input.nn").exists()
