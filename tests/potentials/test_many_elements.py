"""A model of many elements is stored compactly, and a run expands only those that it meets."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.lj import LennardJones
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols
from numpy.testing import assert_allclose
from support import reference
from support.lammps import dump, dumped, lmp, setup

import uqpot
from uqpot import tensor_files
from uqpot.potentials.trust.members import ensemble_of, member_models

ELEMENTS = chemical_symbols[21:31]
pytestmark = pytest.mark.filterwarnings("ignore::uqpot.UqpotWarning")


def mixture(symbols, seed=0):
    atoms = bulk("Cu", a=3.7, cubic=True).repeat((2, 1, 1))
    atoms.symbols = np.resize(symbols, len(atoms))
    atoms.rattle(0.12, seed)
    return atoms


def frames(seeds):
    for seed in seeds:
        atoms = mixture(np.random.default_rng(seed).choice(ELEMENTS, 4, replace=False), seed)
        pair = LennardJones(sigma=2.3, epsilon=0.2, rc=4.0)
        labels = {"energy": pair.get_potential_energy(atoms), "forces": pair.get_forces(atoms)}
        atoms.calc = SinglePointCalculator(atoms, **labels)
        yield atoms


@functools.cache
def trained():
    options = {"cutoff": 4.0, "size": 300, "epochs": 4, "progress": False, "keep_outliers": True}
    return uqpot.train([*frames(range(60))], valid=[*frames(range(60, 90))], **options)


def in_use(calculator):
    return set(calculator._predictor.runner.neighbourhood.elements)


def test_the_factors_and_the_network_are_stored_once():
    names = tensor_files.from_bytes(trained().content)[0]
    assert {"descriptor.radials1.shared", "network1.layer0", "novelty.whitening"} <= set(names)
    assert not [name for name in names if ".network" in name or name.endswith("tables")]


def test_the_splines_follow_their_formula():
    descriptor = trained().descriptor
    for table, factors in zip(descriptor.tables, descriptor.factors, strict=True):
        assert_allclose(table, reference.radial_table(descriptor.shape, factors), atol=1e-9)
    atoms = mixture(["Zn", "Ti", "Fe"])
    expected = reference.learned_descriptor(descriptor, atoms)
    assert_allclose(descriptor.values(atoms), expected, atol=1e-9)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_calculator_expands_what_it_meets_and_agrees_with_dense_tables(device, request):
    model = trained()
    if device == "cuda":
        request.getfixturevalue("gpu")
    dense = replace(model.descriptor, dense=model.descriptor.tables, factors=())
    whole = uqpot.Model.from_parameters(replace(model.parameters, descriptor=dense))
    whole, met = whole.predictor("double"), set()
    whole.predict(mixture(ELEMENTS[:5]) + mixture(ELEMENTS[5:], 1))
    calculator = uqpot.Calculator(model, "double", device=device)
    for symbols in ["Zn", "Fe"], ["Fe"], ["Ti", "Zn"], ["Zn", "Fe"], ["Cu", "Sc", "Ni"]:
        atoms = mixture(symbols)
        atoms.set_distance(0, 1, 1.2, fix=0)  # inside the core
        for name, expected in whole.predict(atoms).items():
            assert_allclose(calculator.get_property(name, atoms), expected, 1e-8, 1e-9)
        assert in_use(calculator) == (met := met | set(symbols))
    with pytest.raises(uqpot.InputError, match="It knows " + ", ".join(ELEMENTS)):
        calculator.get_forces(mixture(["Fe", "O"]))


def test_a_batch_may_bring_new_elements():
    model, structures = trained(), [mixture(["Zn"]), mixture(["Co", "Ti"]), mixture(["Zn", "V"])]
    predictor = model.predictor("double")
    predictor.runner.batch_atoms = 20
    found = predictor.predict_many((("", each) for each in structures), ["forces"], closest=True)
    for atoms, each in zip(structures, found, strict=True):
        assert_allclose(each.checked()["forces"], model.predict(atoms)["forces"], atol=1e-10)
        closest = model.descriptor.neighbour_list(atoms).closest(len(ELEMENTS))
        assert_allclose(each.checked()["closest"], closest)


def test_lammps_reads_two_of_the_elements(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained().save("m")
    atoms, style = mixture(["Zn", "Fe"]), "pair_style uqpot precision double\npair_coeff * * m Zn"
    novelty = "compute n all uqpot/atom novelty\ncompute top all reduce max c_n\n"
    run = novelty + "thermo_style custom c_top\nrun 0\n" + dump("fx fy fz c_n")
    lmp(setup(atoms, ["Zn", "Fe"]) + f"{style} Fe\n" + run)
    expected = trained().predict(atoms)
    assert_allclose(
        dumped(), np.column_stack([expected["forces"], expected["novelty"]]), 1e-7, 1e-9
    )
    refused = lmp(setup(atoms, ["Zn", "Fe"]) + f"{style} O\n", check=False)
    assert "It knows " + " ".join(ELEMENTS) in refused.stdout


def test_pooled_novelty_is_one_at_the_edge_of_the_data_and_large_outside():
    model, data = trained(), [*frames(range(60))]
    novelty = np.concatenate([each["novelty"] for each in model.predict_many(data, ["novelty"])])
    symbols = np.concatenate([each.symbols for each in data])
    for symbol in ELEMENTS:
        assert np.quantile(novelty[symbols == symbol], 0.99) == pytest.approx(1, abs=1e-4)
    squeezed = mixture(["Zn", "Fe"])
    squeezed.set_cell(0.85 * squeezed.cell, scale_atoms=True)
    assert model.predict(squeezed)["novelty"].min() > 3


def test_members_and_ensembles_keep_the_terms():
    model, atoms = trained(), mixture(["Zn", "Fe"])
    atoms.set_distance(0, 1, 1.0, fix=0)
    ensemble = uqpot.Model.from_parameters(ensemble_of([model, model], False))
    expected = model.predict(atoms)
    for other in next(member_models(model)), ensemble:
        assert other.info["terms"] == ["core"]
        assert_allclose(other.predict(atoms)["forces"], expected["forces"], atol=1e-8)
    assert_allclose(ensemble.predict(atoms)["novelty"], expected["novelty"])


def test_damage_to_an_element_that_the_check_lacks_is_found(tmp_path):
    arrays, metadata = tensor_files.from_bytes(trained().content)
    arrays["Zn.shift"] = arrays["Zn.shift"] + 1e-3
    (tmp_path / "m").write_bytes(tensor_files.to_bytes(arrays, metadata))
    with pytest.raises(uqpot.InputError, match="checksum"):
        uqpot.load(tmp_path / "m")
