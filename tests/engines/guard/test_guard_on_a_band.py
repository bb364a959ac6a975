"""Apart from the guard's other tests, since the NEB of KLIFF's old ASE needs an old SciPy."""

import math
import pickle

import pytest
from ase.io import read
from ase.mep import NEB
from ase.optimize import BFGS
from support.structures import alloy

from uqpot import Calculator, Guard, UncertaintyStop

NO_NOVELTY = {"novelty_save": math.inf, "novelty_stop": math.inf}


@pytest.mark.parametrize("shared", [False, True])
def test_a_band_is_stopped_by_its_worst_image(model, tmp_path, shared):
    images, one = (
        [alloy(26, rattle=rattle) for rattle in (0.0, 0.1, 0.3, 0.2, 0.0)],
        Calculator(model),
    )
    for image in images:
        image.calc = one if shared else Calculator(model)
    band = NEB(images, method="improvedtangent", allow_shared_calculator=shared)
    worst = [model.predict(image)["force_sigma"].max() for image in images]
    optimiser, path = BFGS(band, logfile=None), tmp_path / "band.extxyz"
    Guard(band, 0.99 * worst[3], 0.99 * worst[3], path, **NO_NOVELTY).watch(optimiser)
    with pytest.raises(UncertaintyStop, match="of image 2") as raised:
        optimiser.run(steps=1)
    assert pickle.loads(pickle.dumps(raised.value)).image == 2
    assert raised.value.value == pytest.approx(worst[2])
    assert [frame.info["image"] for frame in read(path, ":")] == [2, 3]
