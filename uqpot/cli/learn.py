from pathlib import Path
from typing import Annotated

from typer import Argument

_ADVICE = {
    "converged": "No walker stops any more.",
    "budget spent": "Walkers still stop. Raise the budget, and run this again to go on.",
    "waiting for labels": "Label each frame in to-label, put the result in labelled "
    "under the same name, and run this again.",
    "stuck": "Walkers stop, but every frame that they saved has exploded. "
    "Shorten the timestep or the interval.",
}


def run(config: Annotated[Path, Argument(help="The campaign's YAML file.")]) -> None:
    """Run or resume an active-learning campaign: train, explore, select, label.

    Example: uqpot learn campaign.yaml
    """
    from uqpot.active.campaign import learn

    outcome = learn(config)
    print(
        f"{outcome.status.capitalize()}, at {outcome.n_labels} label(s). {_ADVICE[outcome.status]}"
    )
    print(f"In {outcome.folder}: model.uqpot, record.h5 and report.html")
