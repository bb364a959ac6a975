"""The scorecard in a copy of the tree, on its one table that takes no time."""

import re
import shutil
import subprocess
import sys

from support import ROOT

import uqpot

TABLE = re.compile(r"<!-- scorecard: (\w+) -->\n(.*?)<!-- end -->", re.S)


def tables(root):
    pages = sorted(root.glob("docs/*.md"))
    return [each for page in pages for each in TABLE.findall(page.read_text("utf-8"))]


def scorecard(root, *words):
    command = [sys.executable, root / "benchmarks/scorecard.py", *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_table_stands_once_in_the_manual(tmp_path):
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    refused = scorecard(tmp_path, "nothing")
    known = refused.stderr.rpartition("Tables: ")[2].split()
    assert refused.returncode == 1 and sorted(name for name, _ in tables(ROOT)) == sorted(known)
    assert all(text.count("\n|") > 2 for _, text in tables(ROOT))


def test_it_measures_what_is_missing_or_stale_and_writes_only_whole_tables(tmp_path, monkeypatch):
    monkeypatch.delenv("UQPOT_DATA", raising=False)
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    for name in "docs/page.md", "csrc/kernel.cpp":
        (tmp_path / name).parent.mkdir()
    page = "Before.\n\n<!-- scorecard: {} -->\nold\n<!-- end -->\n\nAfter.\n"
    (tmp_path / "docs/page.md").write_text(page.format("machine") + page.format("accuracy"))
    first = scorecard(tmp_path, "machine", "accuracy:Si")
    assert first.returncode == 1 and "accuracy:Si failed" in first.stdout
    found = dict(tables(tmp_path))
    assert f"| {uqpot.__version__} |" in found["machine"] and found["accuracy"] == "old\n"
    assert (tmp_path / "docs/page.md").read_text().count("After.") == 2

    (result,) = tmp_path.glob("build/**/machine*.json")
    result.write_text('[["Kept", 1, "", "", "", ""]]')
    assert "| Kept |" in scorecard(tmp_path, "machine").stdout
    (tmp_path / "csrc/kernel.cpp").write_text("// another kernel")
    assert "machine:this is measured" in scorecard(tmp_path, "machine").stdout
