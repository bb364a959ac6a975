"""Labels that disagree with the rest are named, and the plainly wrong ones set aside."""

import re
import warnings

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import write
from support.structures import alloy_frames, labelled
from support.training import LEARNED, SMALL, SMALLER, VALID, alloys_of, force_error

import uqpot
from uqpot.potentials.settings import Settings
from uqpot.tuning.problems import PotentialProblem

KINDS = {"fixed": SMALLER, "learned": LEARNED | {"method": "laplace", "epochs": 100}}


def trained(frames, kind="fixed", valid=VALID, **options):
    """The model, and all that training said."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        model = uqpot.train(frames, valid=valid, progress=False, **KINDS[kind] | options)
    return model, "\n".join(str(each.message) for each in heard)


def named(said):
    return {int(number) for number in re.findall(r"frame (\d+):", said)}


def spoiled():
    frames, rng = alloy_frames(40), np.random.default_rng(0)
    frames[3].calc.results["energy"] += 8.0
    frames[11].calc.results["forces"] = frames[11].get_forces()[::-1]
    frames[20].calc.results["forces"] += rng.normal(0, 0.6, (8, 3))
    return frames


@pytest.mark.parametrize("kind", KINDS)
def test_wrong_labels_are_named_and_do_no_harm(kind):
    sound = alloy_frames(40)
    del sound[3].calc.results["energy"], sound[20], sound[11]
    (clean, silence), (model, said) = (trained(each, kind) for each in (sound, spoiled()))
    assert not named(silence) and named(said) == {3, 11, 20}
    assert re.search(r"frame 3: energy off by \+(1|0.9)", said) and "set aside" in said
    assert sum(model.info["training_frames"].values()) == 38, "frame 3 keeps its forces"
    assert force_error(model, VALID) == pytest.approx(force_error(clean, VALID), rel=1e-6)


def test_they_can_be_kept(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train.xyz", spoiled())
    write("valid.xyz", VALID)
    (tmp_path / "o.yaml").write_text(str(SMALLER))
    words = "train train.xyz --valid valid.xyz --config o.yaml -o m --keep-outliers"
    with pytest.warns(uqpot.UqpotWarning, match=r"are kept(?s:.*)train.xyz, frame 11: forces off"):
        uqpot.train(
            "train.xyz", valid="valid.xyz", config="o.yaml", keep_outliers=True, progress=False
        )
    assert cli(*words.split())[0] == 0
    assert sum(uqpot.load("m").info["training_frames"].values()) == 40


def test_a_wrong_element_is_told_from_a_real_impurity():
    frames = alloys_of(["Cu"], 60)
    frames[5].numbers[2] = frames[5].calc.atoms.numbers[2] = 47
    frames[9].numbers[1] = 79
    labelled(frames[9])
    model, said = trained(frames, valid=alloys_of(["Cu"], 12, 100))
    assert named(said) == {5} and "atom 2 as Cu, not Ag" in said
    assert model.elements == ("Cu", "Au")


def test_a_file_with_another_zero_of_energy_is_named(tmp_path):
    frames = alloy_frames(45)
    for atoms in frames[30:]:
        atoms.calc.results["energy"] -= 0.3 * len(atoms)
    write(tmp_path / "old.xyz", frames[:30])
    write(tmp_path / "new.xyz", frames[30:])
    model, said = trained([tmp_path / "old.xyz", tmp_path / "new.xyz"], **SMALL)
    shift = re.search(r"more than one zero.*off: \S*new.xyz by (\S+)", said)[1]
    assert float(shift) == pytest.approx(-0.3, rel=0.1) and not named(said)
    assert uqpot.evaluate(model, VALID)["all"]["energy"]["rmse"] < 0.005


@pytest.mark.parametrize(
    ("path", "part"),
    [
        ("{kind}/{k}/out.xyz", "dft/new"),
        ("{k}.xyz", "12 frames with"),
    ],
)
def test_another_zero_is_found_where_each_frame_has_a_file(tmp_path, path, part):
    for k, atoms in enumerate(alloy_frames(36)):
        atoms.calc.results["energy"] += 0.15 * len(atoms) * (k >= 24)
        file = tmp_path / "dft" / path.format(kind="new" if k >= 24 else "old", k=k)
        file.parent.mkdir(parents=True, exist_ok=True)
        write(file, atoms)
    model, said = trained(tmp_path / "dft", "learned")
    shift = re.search(rf"more than one zero.*off: \S*{part}.* by (\S+)", said)[1]
    assert float(shift) == pytest.approx(0.15, rel=0.2)
    assert uqpot.evaluate(model, VALID)["all"]["energy"]["rmse"] < 0.01


def test_a_search_sets_aside_what_training_does():
    with pytest.warns(uqpot.UqpotWarning, match="set aside") as heard:
        problem = PotentialProblem(spoiled(), VALID, Settings.resolve(None, KINDS["learned"]))
    assert named("\n".join(str(each.message) for each in heard)) == {3, 11, 20}
    assert "38 training frames" in problem.summary


def test_valid_extremes_draw_no_warning():
    squeezed = bulk("Cu", a=2.7, cubic=True)
    squeezed.rattle(0.15, 1)
    cluster = Atoms("Cu2Au", [[0, 0, 0], [0, 0, 2.2], [0, 2.3, 1]], cell=[14] * 3, pbc=True)
    extremes = [squeezed, cluster, Atoms("Au", cell=[14] * 3, pbc=True)]
    said = trained([*alloy_frames(40), *map(labelled, extremes)])[1]
    assert not re.search("frame|zero", said)


@pytest.mark.parametrize(("kind", "cost"), [("learned", 1.001), ("fixed", 1.25)])
def test_lone_atoms_get_their_energies_at_little_cost_to_the_rest(kind, cost):
    """Four hidden units on fixed functions pay a tenth or more, even when fitted to all at once."""
    lone = [Atoms(symbol) for symbol in ("Cu", "Au", "Xe")]
    for atoms, energy in zip(lone, (3.5, 3.8, 0.0), strict=True):
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=np.zeros((1, 3)))
    frames, usual_size = alloy_frames(60), {"size": None, "descriptor": kind}
    (model, said), (plain, _) = (
        trained(each, kind, **usual_size) for each in (lone + frames, frames)
    )
    assert "frame" not in said and model.elements == ("Cu", "Au")
    assert [model.predict(atoms)["energy"] for atoms in lone[:2]] == pytest.approx(
        [3.5, 3.8], abs=2e-3
    )
    assert force_error(model, VALID) < cost * force_error(plain, VALID)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "mdn", "hidden": [8]}, {"activation": "tanh", "hidden": [6, 5, 4]}],
    ids=str,
)
def test_a_lone_atom_leaves_a_fast_model_as_it_is(options):
    lone = Atoms("Cu", info={"config_type": "IsolatedAtom", "REF_energy": 3.5})
    options = {"preset": "fast", "epochs": 10, "progress": False, "valid": VALID} | options
    model, plain = (uqpot.train([*extra, *alloy_frames(20)], **options) for extra in ([lone], []))
    assert model.predict(lone)["energy"] == pytest.approx(3.5, abs=1e-6)
    for name in "energy", "forces", "force_sigma":
        assert model.predict(VALID[0])[name] == pytest.approx(
            plain.predict(VALID[0])[name], abs=1e-3
        )
    for distance in 1.5, 1.8, 2.1, 2.4:
        dimer = Atoms("Cu2", [[0, 0, 0], [0, 0, distance]])
        energies = [each.predict(dimer)["energy"] for each in (model, plain)]
        assert energies[0] == pytest.approx(energies[1], abs=0.05), "a collision is no solitude"
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        tuned = uqpot.train([lone, *alloy_frames(20)], start=model, **options | {"epochs": 1})
    assert not any("no effect" in str(each.message) for each in heard)
    assert tuned.predict(lone)["energy"] == pytest.approx(3.5, abs=1e-6)


def test_a_rough_fit_sets_aside_only_what_is_off_by_a_unit():
    """Every label is noisy, so that no fit comes near, and one frame is much the noisiest."""
    frames, rng = alloy_frames(40), np.random.default_rng(0)
    size = np.std([frame.get_forces() for frame in frames])
    for index, frame in enumerate(frames):
        noise = rng.normal(0, {7: 5, 9: 27}.get(index, 0.5) * size, (8, 3))
        frame.calc.results["forces"] += noise - noise.mean(axis=0)
    model, said = trained(frames, "learned", epochs=20)
    assert named(said) == {7, 9}
    assert sum(model.info["training_frames"].values()) == 39
