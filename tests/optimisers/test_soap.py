import numpy as np
import torch

from uqpot.optimisers.soap import Soap


def test_soap_solves_an_ill_conditioned_problem_that_adam_cannot():
    generator = torch.Generator().manual_seed(0)
    left, right = (
        torch.logspace(0, -2, n)[:, None]
        * torch.linalg.qr(torch.randn(n, n, generator=generator)).Q
        for n in (6, 9)
    )
    target, errors = torch.randn(6, 9, generator=generator), {}
    for name in ("soap", "adam"):
        weight = torch.nn.Parameter(torch.zeros(6, 9))
        soap, adam = Soap([weight]), torch.optim.Adam([weight])
        for rate in np.linspace(0.1, 0, 400):
            weight.grad, adam.param_groups[0]["lr"] = None, rate
            (left @ (weight - target) @ right.T).square().sum().backward()
            soap.step(rate) if name == "soap" else adam.step()
        errors[name] = (weight - target).detach().norm() / target.norm()
    assert errors["soap"] < 0.3 * errors["adam"]
