"""Where the benchmarks keep what they make. A folder is named by the code behind its contents, so
nothing that other code made is ever measured."""

import hashlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
# No fit and no step of dynamics imports these, as the layers in pyproject.toml ensure.
_USES = "active", "cli", "properties", "report"


def _fingerprint(*left_out: str) -> str:
    package = (
        p for p in ROOT.glob("uqpot/**/*.py") if p.relative_to(ROOT).parts[1] not in left_out
    )
    files = sorted([*package, *ROOT.glob("csrc/**/*.*")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


PEERS = ROOT / "build/bench/peers"  # what uqpot has no part in
WORK = ROOT / "build/bench" / _fingerprint(*_USES)  # models
RUNS = WORK / _fingerprint()  # campaigns, and properties
RUNS.mkdir(parents=True, exist_ok=True)
