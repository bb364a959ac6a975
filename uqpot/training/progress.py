"""Progress on standard error: a bar in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

Step = TypeVar("Step")


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._shown = shown

    def say(self, message: str) -> None:
        if self._shown:
            print(message, file=sys.stderr, flush=True)

    def follow(
        self, title: str, steps: Iterable[Step], total: int, describe: Callable[[Step], str]
    ) -> Step | None:
        """Run ``steps`` to its end, showing each value that it yields, and return the last."""
        value = None
        console, start = Console(stderr=True), time.monotonic()
        live = self._shown and console.is_terminal
        columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Bar(
            *columns, TextColumn("{task.description}"), console=console, disable=not live
        ) as bar:
            task = bar.add_task("", total=total)
            for count, value in enumerate(steps, 1):
                bar.update(task, completed=count, description=describe(value))
                if not live and (count % max(total // 10, 1) == 0 or count == total):
                    elapsed = time.monotonic() - start
                    self.say(f"{title} {count}/{total}, {elapsed:.0f} s: {describe(value)}")
        return value
