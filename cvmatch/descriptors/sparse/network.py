"""The network that judges a pair of sparse codes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from cvmatch.core.errors import error
from cvmatch.descriptors.sparse.model import SparseModel, SparseShape


class SparseNetwork(nn.Module):
    """Fully connected layers on two concatenated codes, whose first matrix is factored through a shared projection.

    The projection keeps the weights few, and gives a cheap distance to draw a shortlist with. The layers say by what
    factor to correct that distance, so the result is zero for equal codes.
    """

    whitening: Tensor  # pixels x dimensions: from a standardised patch to the signal that is coded, up to its length
    atoms: Tensor
    power: Tensor  # that distances are raised to, so that a ratio of 0.8 means what it does for L2

    def __init__(self, shape: SparseShape) -> None:
        super().__init__()
        self.shape = shape
        for name in ("whitening", "atoms", "power"):
            self.register_buffer(name, torch.ones(shape.array_shapes()[name]))
        self.projection = nn.Linear(shape.atoms, shape.projection, bias=False)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(shape.widths))

    @classmethod
    def load(cls, model: SparseModel) -> "SparseNetwork":
        with torch.device("meta"):
            network = cls(model.shape)
        network.load_state_dict(
            {name: torch.tensor(array).float() for name, array in model.arrays.items()}, assign=True
        )
        return network

    def export(self) -> SparseModel:
        arrays = {name: tensor.cpu().half().numpy() for name, tensor in self.state_dict().items()}
        try:
            return SparseModel.of(self.shape, arrays)
        except error:
            raise error("training diverged; lower training.learning_rate") from None

    def forward(self, codes: Tensor) -> Tensor:
        """Unit-length projections."""
        return normalize(self.projection(codes).float())

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """Between projections of one shape. The layers see each pair in both orders, so the result is symmetric."""
        return self.raw_distances(first, second) ** self.power

    def raw_distances(self, first: Tensor, second: Tensor) -> Tensor:
        values = torch.stack([torch.cat([first, second], -1), torch.cat([second, first], -1)])
        for number, layer in enumerate(self.layers):
            values = layer(values.relu() if number else values)
        return torch.linalg.vector_norm(first - second, dim=-1) * values.float().mean(0)[..., 0].exp()
