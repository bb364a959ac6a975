"""Downloads, from a server on this machine."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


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
        threading.Thread(target=served.serve_forever).start()
        yield served
        served.shutdown()


def publish(tmp_path, names):
    for name in names:
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(f"content of {name}")


def fetched(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_cut_download_leaves_no_file_and_goes_on(cli, server, tmp_path):
    elements = ("Cu", "Ge", "Li", "Mo", "Ni", "Si")
    names = [f"{each}/{part}.json" for each in elements for part in ("training", "test")]
    publish(tmp_path, names)
    folder, server.cut = tmp_path / "cache/uqpot/data/mlearn", ["/Ge/training.json"]
    status, _, err = cli("data", "fetch", "mlearn", "--source", server.address)
    assert (status, set(fetched(folder))) == (2, set(names[:2]))
    assert "cut short" in err
    server.cut, server.asked = [], []
    status, out, err = cli("data", "fetch", "mlearn", "--source", server.address)
    assert (status, out, len(server.asked)) == (0, f"{folder}\n", 10)
    assert fetched(folder) == {name: f"content of {name}" for name in names}
    assert "Zuo et al." in err


def test_chemcam_follows_the_listing_below_its_folder(cli, server, tmp_path):
    names = ["ccam_calibration_compositions.csv", "AGV 2/a_ccs.CSV", "bhvo2/b_ccs.csv"]
    publish(tmp_path, [*(f"calib/{name}" for name in names), "calib/a.pdf", "other/c.csv"])
    source = f"{server.address}/calib"
    assert cli("data", "fetch", "chemcam", "--source", source, "-o", tmp_path / "out")[0] == 0
    assert fetched(tmp_path / "out") == {name: f"content of calib/{name}" for name in names}


def test_a_missing_file_is_named(cli, server):
    status, _, err = cli("data", "fetch", "gap20", "--source", server.address)
    assert status == 2
    assert "Carbon_GAP_20_Training_Set.xyz: HTTP Error 404" in err
