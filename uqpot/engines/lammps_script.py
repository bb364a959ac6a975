"""Copies a LAMMPS input, and the files that it brings in, with a guard before every run."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from uqpot.errors import InputError
from uqpot.files import write_whole
from uqpot.potentials.model.potential import load

_RUNS = (["run"], ["minimize"])
_QUOTED = re.compile(r'"""(.*?)"""|"(.*?)"|\'(.*?)\'', re.DOTALL)
_MODEL, _MODEL_FILE = "model.uqpot", re.compile(r""""[^"]*\.uqpot"|'[^']*\.uqpot'|\S*\.uqpot\b""")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w)")


def guarded_copy(path: Path, work: Path, options: str, model: Path | None = None) -> Path:
    """``work`` is a folder beside ``path``, and ``options`` are those of fix uqpot/guard."""
    (work / "fix").write_text(f"fix uqpot all uqpot/guard {options}\n", "utf-8")
    (work / "guard").write_text(
        f'if "$(is_defined(fix,uqpot)) == 0" then "include {work.name}/fix"\n'
    )
    if model is not None:
        write_whole(work / _MODEL, load(model).content)
    copier = _Copier(path.parent, work, model is not None)
    name = copier.copy(path)
    if not copier.has_run:
        raise InputError(f"{path} has no run or minimize command to watch.")
    if model is not None and not copier.has_model:
        raise InputError(f"{path} names no .uqpot file. Give one in its pair_coeff.")
    return path.parent / name


class _Copier:
    def __init__(self, home: Path, work: Path, swaps_model: bool) -> None:
        self._home, self._work, self._copies = home, work, dict[Path, str]()
        self._values: dict[str, str | None] = {}
        self._swaps_model, self.has_run, self.has_model = swaps_model, False, False

    def copy(self, path: Path) -> str:
        """Gives the copy's name."""
        if (key := path.resolve()) not in self._copies:
            name = self._copies[key] = f"{self._work.name}/in{len(self._copies)}"
            text = "\n".join(line for each in _commands(path) for line in self._watched(each))
            (self._home / name).write_text(text + "\n", "utf-8", "surrogateescape")
        return self._copies[key]

    def _watched(self, text: str) -> list[str]:
        """The commands that take the place of one."""
        words = _words(text)
        names_model = any(word.endswith(".uqpot") for word in words)
        if self._swaps_model and names_model and words[0] in ("pair_coeff", "variable"):
            text, self.has_model = _MODEL_FILE.sub(f"{self._work.name}/{_MODEL}", text), True
        if words[:1] == ["variable"] and len(words) > 3:
            is_text = words[2] in ("string", "index") and len(words) == 4
            known = self._values.setdefault(words[1], words[3]) == words[3]
            self._values[words[1]] = words[3] if is_text and known else None
        elif words[:1] in (["include"], ["jump"]) and words[1:2] not in ([], ["SELF"]):
            return [" ".join([words[0], self.copy(self._file(words[1])), *words[2:]])]
        elif words[:1] == ["if"]:
            return [_QUOTED.sub(self._within_if, text)]
        elif words[:1] in _RUNS:
            self.has_run = True
            return [f"include {self._work.name}/guard", text]
        return [text]

    def _within_if(self, quoted: re.Match[str]) -> str:
        inner = next(each for each in quoted.groups() if each is not None)
        if (commands := self._watched(inner)) == [inner]:
            return quoted[0]
        return " ".join(f'"""{each} """' for each in commands)

    def _file(self, word: str) -> Path:
        name = _VARIABLE.sub(lambda found: self._values.get(found[1] or found[2]) or "$", word)
        if "$" in name:
            raise InputError(
                f"Which file '{word}' names is known only to LAMMPS, so a run in it could not be "
                "watched. Write the name out."
            )
        return self._home / name


def _commands(path: Path) -> Iterator[str]:
    """Each command's text, which & or triple quotes may carry over several lines."""
    try:
        lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read the LAMMPS input {path}: {error.strerror}.") from None
    text = ""
    for line in lines:
        text += line
        if line.rstrip().endswith("&") or text.count('"""') % 2:
            text += "\n"
        else:
            yield text
            text = ""


def _words(text: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"&\s*\n", " ", text), comments=True)
    except ValueError:  # LAMMPS allows an apostrophe inside a word.
        return text.split()
