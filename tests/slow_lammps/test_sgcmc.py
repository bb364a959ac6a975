import numpy as np
from support.lammps import lmp, swapping


def test_one_rank_and_two_find_the_same_composition(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.uqpot")
    means, errors = [], []
    for ranks in (1, 2):
        lmp(
            swapping(5, length=2)
            + "pair_style uqpot precision mixed\npair_coeff * * m.uqpot Cu Au\n"
            + f"fix mc all sgcmc 1 0.5 1500 0.0 randseed {ranks} atomic/energy yes\n"
            + 'fix log all print 1 "$(f_mc[4])" file out.txt screen no\nrun 140\n',
            ranks,
        )
        blocks = np.loadtxt("out.txt")[-120:].reshape(12, 10).mean(axis=1)
        means.append(blocks.mean())
        errors.append(blocks.std(ddof=1) / np.sqrt(12))
    print(means, errors)
    assert abs(means[0] - means[1]) < 3.5 * np.hypot(*errors) < 0.02
    assert abs(means[0] - 0.5) > 0.05  # where it started, and where no energy at all would leave it
