"""A fingerprint of whatever in a labeller can alter a label, and of nothing else."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uqpot.files import fingerprint

# Options of the built-in labellers that say only where, how fast or for how long they run.
_HARMLESS = {"command", "device", "verbosity", "print_level", "debug", "txt", "set_pos_file"}
_HARMLESS |= {"ncore", "npar", "kpar", "nsim", "lplane", "nelm", "lwave", "lcharg", "max_scf"}
_HARMLESS |= {"max_seconds", "electron_maxstep", "disk_io", "outdir", "wfcdir", "prefix"}
_HARMLESS |= {"max_iterations", "pseudo_dir"}
# A potential is known by its content. Any other file may be one that the labeller writes to.
_POTENTIALS = {".upf", ".pt", ".pth", ".pb", ".model", ".uqpot", ".yace", ".mtp", ".ckpt"}
_POTENTIALS |= {".eam", ".alloy", ".fs", ".adp", ".meam", ".sw", ".tersoff"}


def of_built_in(name: str, options: dict[str, Any]) -> str:
    kept = {key.lower(): value for key, value in options.items() if key.lower() not in _HARMLESS}
    if name == "espresso":
        files = kept["pseudopotentials"].items()
        kept["pseudopotentials"] = {k: str(Path(options["pseudo_dir"], v)) for k, v in files}
    return fingerprint(name, _as_text(kept))


def of_callable(name: str, options: dict[str, Any], source: Path | None, home: Path) -> str:
    """With the code of its module and of those that it imports from ``home``, less the comments."""
    sources = _code(source, home, set()) if source and source.suffix == ".py" else ()
    return fingerprint(name, _as_text(options), *sources)


def _as_text(options: dict[str, Any]) -> str:
    return json.dumps(_plain(options), sort_keys=True, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, str) and Path(value).suffix.lower() in _POTENTIALS:
        return fingerprint(Path(value).read_bytes()) if Path(value).is_file() else value
    return float(value) if isinstance(value, int) else value


def _code(path: Path, home: Path, seen: set[Path]) -> Iterator[str]:
    seen.add(path)
    tree = ast.parse(path.read_bytes())
    yield ast.unparse(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            base, names = home, [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1] if node.level else home
            module = node.module or ""
            names = [module, *(f"{module}.{each.name}" for each in node.names)]
        else:
            continue
        for stem in (base.joinpath(*name.split(".")) for name in names):
            for file in stem.with_name(f"{stem.name}.py"), stem / "__init__.py":
                if file.is_file() and file not in seen and file.is_relative_to(home):
                    yield from _code(file, home, seen)
