"""Tables of figures, as Markdown."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

Row = list[Any]


def _cell(value: object) -> str:
    if isinstance(value, float):
        text = f"{value:#.3g}" if 0 < abs(value) < 99.95 else f"{value:,.0f}"
        return text.replace("-", "−")
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def markdown(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    names = list(header)
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (names, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(names), *lines[1:]])


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n{title}\n\n{markdown(header, rows)}", flush=True)


class Table(NamedTuple):
    """One that the scorecard puts in the manual. ``measure`` gives the rows of one case, as plain
    values, and ``summary`` may turn those of all cases into others."""

    header: Sequence[str]
    measure: Callable[[str], Iterable[Row]]
    cases: Sequence[str]
    in_view: Collection[str] = ()  # the cases that were in view when a rule was chosen
    summary: Callable[[list[Row]], Iterable[Row]] = list

    def text(self, measured: dict[str, list[Row]]) -> str:
        rows = [
            [f"{first} †" if case in self.in_view else first, *rest]
            for case, own in measured.items()
            for first, *rest in own
        ]
        return markdown(self.header, self.summary(rows))

    def show(self, cases: Sequence[str] = ()) -> None:
        print("\n" + self.text({case: [*self.measure(case)] for case in cases or self.cases}))
