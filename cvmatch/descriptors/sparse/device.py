"""Sparse codes, and the network's judgement of them, on a device."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from cvmatch.descriptors.sparse.model import SparseModel
from cvmatch.descriptors.sparse.network import SparseNetwork
from cvmatch.gpu.norms import EuclideanTable
from cvmatch.gpu.search import Table
from cvmatch.gpu.tensors import without_autocast
from cvmatch.matching.device import DeviceIndex
from cvmatch.matching.search import Index

_STEP, _RELAXATION = 0.6, 1.9
_TOLERANCE = 3e-4  # the largest change to a code that counts as none
_STEPS_PER_CHECK, _MAX_CHECKS = 8, 50  # a check waits for the device


def sparse_codes(model: SparseModel, patches: Tensor) -> Tensor:
    """The codes that descriptors/sparse/coder.py defines, of standardised patches.

    Coordinate descent takes one atom at a time. Douglas-Rachford splitting reaches the same minimum in a few dozen
    matrix products, by turns shrinking the codes and fitting them to the signals.
    """
    signals = normalize(patches.flatten(1) @ _network(model, patches.device).whitening)
    atoms, fit = _dictionary(model, patches.device)
    threshold, shrink = _STEP * model.shape.penalty, 1 / (1 + _STEP * model.shape.ridge)
    state = signals.new_full((len(signals), len(atoms)), -threshold)  # the codes are its positive part, shrunk
    for _ in range(_MAX_CHECKS):
        for _ in range(_STEPS_PER_CHECK):
            positive = state.relu()
            change = torch.rsub(state, -threshold).add_(positive, alpha=shrink)
            change.addmm_(torch.addmm(signals, change.add(positive, alpha=shrink), atoms, alpha=-1), fit)
            state.add_(change, alpha=_RELAXATION)
        if change.abs_().amax() <= _TOLERANCE:
            break
    return state.relu_().mul_(shrink)


def prepare(model: SparseModel, codes: Tensor) -> Tensor:
    """Each code's projection."""
    with without_autocast(codes.device):
        return _network(model, codes.device)(codes)


def judged_indexes(model: SparseModel, prepared: Tensor, projections: Tensor) -> tuple[Index, Index]:
    """One that measures listed pairs by the network, and one that searches the projections."""
    return DeviceIndex(_JudgedTable(model, prepared)), DeviceIndex(EuclideanTable(projections))


class _JudgedTable(Table):
    """Of projections. It can only measure: a shortlist says which pairs."""

    def __init__(self, model: SparseModel, rows: Tensor) -> None:
        super().__init__(rows)
        self._network = _network(model, rows.device)

    @property
    def pair_cost(self) -> int:
        return 6 * sum(self._network.shape.widths)

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        return self._network.distances(query[queries], self.rows[trains])


@lru_cache(maxsize=8)
def _network(model: SparseModel, device: torch.device) -> SparseNetwork:
    return SparseNetwork.load(model).requires_grad_(False).to(device)


@lru_cache(maxsize=8)
def _dictionary(model: SparseModel, device: torch.device) -> tuple[Tensor, Tensor]:
    """Unit atoms, and the map from a residual to the damped least-squares change of its code."""
    atoms = normalize(torch.tensor(model.arrays["atoms"], dtype=torch.float64, device="cpu"))
    gram = atoms.T @ atoms
    gram.diagonal().add_(1 / _STEP)
    return atoms.float().to(device), torch.linalg.solve(gram, atoms.T).float().to(device)
