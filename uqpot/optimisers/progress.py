"""Progress on standard error: a bar in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar

Item = TypeVar("Item")
_SECONDS_BETWEEN_LINES = 60


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self.shown = shown

    def say(self, message: str) -> None:
        if self.shown:
            print(f"{message}\n", end="", file=sys.stderr, flush=True)  # Threads keep lines whole.

    def follow(self, title: str, steps: Iterable[str], total: int, done: int = 0) -> None:
        """Run ``steps`` to its end, showing each description that it yields."""
        for _ in self._showing(title, steps, total, done):
            pass

    def over(self, title: str, items: Sequence[Item]) -> Iterator[Item]:
        shown = self._showing(title, ("" for _ in items), len(items), 0)
        return (item for _, item in zip(shown, items, strict=True))

    def _showing(self, title: str, steps: Iterable[str], total: int, done: int) -> Iterator[None]:
        console, start = Console(stderr=True), time.monotonic()
        live = self.shown and console.is_terminal
        columns = TextColumn(title), BarColumn(12), MofNCompleteColumn()
        with Bar(
            *columns, TextColumn("{task.description}"), console=console, disable=not live
        ) as bar:
            task, said = bar.add_task("", total=total, completed=done), start
            for count, description in enumerate(steps, done + 1):
                now = time.monotonic()
                left = _duration((now - start) * (total - count) / (count - done))
                times = f"{left} left" if count < total else f"took {_duration(now - start)}"
                text = ", ".join(filter(None, (description, times)))
                bar.update(task, completed=count, description=text)
                due = count % max(total // 10, 1) == 0 or now - said > _SECONDS_BETWEEN_LINES
                if not live and (due or count == total):
                    self.say(f"{title} {count}/{total}: {text}")
                    said = now
                yield


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
