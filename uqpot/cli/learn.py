import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_ADVICE = {
    "converged": "No walker stops any more.",
    "budget spent": "Raise the budget, and run this again to go on.",
    "waiting for labels": "Label each frame in to-label, put the result in labelled "
    "under the same name, and run this again.",
    "stuck": "Walkers stop, but every frame that they saved has exploded. "
    "Shorten the timestep or the interval.",
}
_ADVICE_ON_GOALS = {"converged": "Every goal is met.", "stuck": "No frame would narrow the rest."}


def run(
    config: Annotated[Path, Argument(help="The campaign's YAML file.")],
    as_json: Annotated[bool, Option("--json", help="End by printing the outcome as JSON.")] = False,
) -> None:
    """Run or resume an active-learning campaign: label, train, explore and pick.

    Example: uqpot learn campaign.yaml
    """
    from uqpot.active.campaign import learn

    outcome = learn(config)
    if as_json:
        print(json.dumps(outcome.summary))
        return
    advice = _ADVICE | (_ADVICE_ON_GOALS if outcome.goals else {})
    print(
        f"{outcome.status.capitalize()}, at {outcome.n_labels} label(s). {advice[outcome.status]}"
    )
    for name, standing in outcome.goals.items():
        print(f"{name} is {standing}.")
    if outcome.error is not None and outcome.target is not None:
        cut_short = f" But {outcome.stopped} walker(s) stopped, so not all was tested."
        target = "" if outcome.goals else f", for a target of {1e3 * outcome.target:.3g}"
        print(
            f"The force error on the last random sample was {1e3 * outcome.error:.3g} meV/Å"
            f"{target}.{cut_short * bool(outcome.stopped)}"
        )
    elif outcome.error is not None:
        print(
            f"The force error on real labels that were left out is {1e3 * outcome.error:.3g} meV/Å."
        )
    elif outcome.status == "budget spent":
        print("No random sample could be labelled, so the error is not known.")
    if outcome.model is not None:
        print(f"In {outcome.folder}: model.uqpot, record.h5 and report.html")
