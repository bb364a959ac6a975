"""Training with a checkpoint beside the output, for both kinds of model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from typer import Exit

from uqpot.errors import TrainingInterrupted


def train_and_save(train: Callable[..., Any], output: Path, show: Callable[[Any], None]) -> None:
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    try:
        model = train(checkpoint=checkpoint)
    except TrainingInterrupted as stop:
        # What is there may be a finished model, which an unfinished one never replaces.
        beside = output.with_name(f"{output.stem}.unfinished{output.suffix}")
        stop.model.save(path := beside if output.exists() else output)
        kept = f", and left {output} as it was" if path == beside else ""
        print(f"Wrote the best model so far to {path}{kept}. Add --resume to go on.")
        show(stop.model)
        raise Exit(130) from None
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {output}")
    show(model)
