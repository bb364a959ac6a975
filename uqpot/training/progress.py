"""Progress on standard error: a bar in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

Item = TypeVar("Item")


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._shown = shown

    def say(self, message: str) -> None:
        if self._shown:
            print(message, file=sys.stderr, flush=True)

    def follow(self, title: str, steps: Iterable[str], total: int, done: int = 0) -> None:
        """Run ``steps`` to its end, showing each description that it yields."""
        for _ in self._showing(title, steps, total, done):
            pass

    def over(self, title: str, items: Sequence[Item]) -> Iterator[Item]:
        shown = self._showing(title, ("" for _ in items), len(items), 0)
        return (item for _, item in zip(shown, items, strict=True))

    def _showing(self, title: str, steps: Iterable[str], total: int, done: int) -> Iterator[None]:
        console, start = Console(stderr=True), time.monotonic()
        live = self._shown and console.is_terminal
        columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Bar(
            *columns, TextColumn("{task.description}"), console=console, disable=not live
        ) as bar:
            task = bar.add_task("", total=total, completed=done)
            for count, description in enumerate(steps, done + 1):
                bar.update(task, completed=count, description=description)
                if not live and (count % max(total // 10, 1) == 0 or count == total):
                    elapsed = time.monotonic() - start
                    self.say(
                        f"{title} {count}/{total}, {elapsed:.0f} s: {description}".rstrip(": ")
                    )
                yield
