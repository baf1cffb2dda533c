"""Muon (Jordan et al. 2024): momentum whose singular values are all set to about one.

torch's own needs version 2.9, takes matrices only, and cannot change its rate inside a CUDA graph.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cvmatch.training.precision import has_bfloat16

_MOMENTUM = 0.95
_WARM_UP = 0.01  # of the run
_NEWTON_SCHULZ = 5 * [(3.4445, -4.7750, 2.0315)]


class Muon(nn.Module):
    """A module, so that its state is saved and moved like any other. Each parameter has a rate and a decay."""

    def __init__(self, parameters: Sequence[tuple[nn.Parameter, float, float]]) -> None:
        super().__init__()
        self.entries = parameters
        for number, (parameter, _, _) in enumerate(parameters):
            self.register_buffer(f"momentum{number}", torch.zeros(parameter.shape, device=parameter.device))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], progress: Tensor) -> None:
        """The rate rises at first, and then falls in a line to zero as `progress` reaches 1."""
        schedule = torch.minimum(progress / _WARM_UP, 1 - progress)
        for (parameter, rate, decay), gradient, momentum in zip(self.entries, gradients, self.buffers(), strict=True):
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            matrix = gradient.lerp(momentum, _MOMENTUM).reshape(len(parameter), -1)
            gain = math.sqrt(max(1, matrix.shape[0] / matrix.shape[1]))
            direction = orthogonalise(matrix).reshape(parameter.shape)
            parameter.addcmul_(direction.add(parameter, alpha=decay / gain), schedule, value=-rate * gain)


def orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-20)
    if matrix.device.type == "cpu" and has_bfloat16(matrix.device):  # in float32, this would be half of a step
        matrix = matrix.to(torch.bfloat16, memory_format=torch.contiguous_format)
    for a, b, c in _NEWTON_SCHULZ if len(matrix) > 1 else ():
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix.float()
