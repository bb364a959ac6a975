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
        stop.model.save(output)
        print(f"Wrote the best model so far to {output}. Add --resume to go on.")
        show(stop.model)
        raise Exit(130) from None
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {output}")
    show(model)
