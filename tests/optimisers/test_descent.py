import torch
from numpy.testing import assert_array_equal

from uqpot.optimisers.descent import Descent, Schedule, by_autograd
from uqpot.optimisers.placement import seeded


def test_adam_takes_the_steps_of_torchs_own():
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    inputs = torch.randn(5, 3, generator=seeded(0))
    gradients = by_autograd(ours, lambda batch: ours(batch).square().mean())
    descent = Descent(ours, gradients, [inputs], float, Schedule(9, 0.1, "constant"), seeded(0))
    adam = torch.optim.Adam(theirs.parameters(), 0.1, fused=True)
    for _ in range(9):
        descent.step()
        adam.zero_grad()
        theirs(inputs).square().mean().backward()
        adam.step()
    assert_array_equal(ours.weight.detach(), theirs.weight.detach())
