"""One-way learning and search on a torch device. Every sum is of whole numbers, so the results are the CPU's."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from cvmatch.core.arrays import joined, on_host
from cvmatch.gpu.search import TILE, Estimate, Formula, Table, padded
from cvmatch.gpu.tensors import constant, products, square_root, upload, without_autocast
from cvmatch.matching.device import DeviceIndex
from cvmatch.oneway.basis import COMPARED, ROW_TOP, TINY, Basis
from cvmatch.oneway.search import SCALE

_BIAS, _SQUARE = COMPARED, COMPARED + 1  # the columns of a code after its vector
_WIDTH = COMPARED + 8
_OFFSET = 2048  # taken from half a squared length, to leave a number that float16 holds
_FORMULA = Formula(offset=2.0 * _OFFSET, roots=1, divisor=float(SCALE))


def patch_rows(basis: Basis, patches: Tensor) -> Tensor:
    """`basis.rows`."""
    coordinates = patches.flatten(1) @ _matrices(basis, patches.device)[0]
    return pad(normalize(coordinates, eps=math.sqrt(TINY)), (0, 1), value=float(basis.tag))


def encode(basis: Basis, rows: Tensor) -> Tensor:
    """Float32 codes of queries. The squared length of one that is flat or not finite is NaN."""
    whole, squares = _quantised(rows, _matrices(basis, rows.device)[1])
    codes = rows.new_ones((len(rows), _WIDTH))
    codes[:, :COMPARED], codes[:, _SQUARE] = whole[:, 0], squares[:, 0]
    return codes


class DevicePoseIndex(DeviceIndex):
    table: "_PoseTable"

    def __init__(self, basis: Basis, rows: Tensor) -> None:
        super().__init__(_PoseTable(basis, rows))

    def best_poses(self, query: Tensor, trains: np.ndarray) -> np.ndarray:
        step = TILE[self.device.type] // self.table.pair_cost + 1
        batches = zip(query.split(step), upload(trains, self.device).split(step), strict=True)
        with without_autocast(self.device):
            return on_host(joined([self.table.by_pose(*batch).argmin(0) for batch in batches]))


class _PoseTable(Table):
    """A pose gives ceil(|t|^2 / 2) - q . t - _OFFSET. A score is |q|^2 plus twice the least of those."""

    def __init__(self, basis: Basis, rows: Tensor) -> None:
        super().__init__(rows)
        poses, means = len(basis.poses), _matrices(basis, rows.device)[2]
        self.cost, self._scale = poses + 2, rows.new_full((), SCALE)  # CUDA would multiply by a number's reciprocal
        self.codes = padded(rows, poses * _WIDTH).view(poses, -1, _WIDTH)
        step = TILE[rows.device.type] // (8 * len(means)) + 1
        for some, codes in zip(rows.split(step), self.codes[:, : self.count].transpose(0, 1).split(step), strict=True):
            whole, squares = _quantised(some, means)
            unusable = squares.sum(1, keepdim=True).isnan()
            codes[..., :COMPARED] = whole.neg_()
            codes[..., _BIAS] = squares.mul_(0.5).ceil_().sub_(_OFFSET).masked_fill_(unusable, math.inf)

    @property
    def pair_cost(self) -> int:
        return 2 * len(self.codes) * _WIDTH

    def estimate(self, query: Tensor) -> Estimate:
        return Estimate(_scores(query, self.codes), _FORMULA)

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        some = query[queries]
        squares = some[:, _SQUARE].add(self.by_pose(some, trains).amin(0).add_(_OFFSET), alpha=2)
        return square_root(squares).div_(self._scale)

    def by_pose(self, query: Tensor, trains: Tensor) -> Tensor:
        """Poses x pairs: the scores of each query against its own train row."""
        return (self.codes[:, trains] * query).sum(2)

    def backward(self, query: Tensor, trains: Tensor) -> tuple[Table, Tensor]:
        return _QueryTable(self, query), trains[:, None]


class _QueryTable(Table):
    """The queries, searched by train rows, which are given by their indices: the distance is not symmetric."""

    def __init__(self, forward: _PoseTable, query: Tensor) -> None:
        super().__init__(query)
        self._forward, self.cost = forward, forward.cost + 1

    @property
    def pair_cost(self) -> int:
        return self._forward.pair_cost

    def estimate(self, query: Tensor) -> Estimate:
        codes = padded(self.rows, _WIDTH, torch.float32)
        codes[: self.count] = self.rows
        scores = _scores(codes, self._forward.codes[:, query[:, 0]])
        return Estimate(scores.nan_to_num_(math.inf, math.inf).T.contiguous(), _FORMULA)

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        return self._forward.measure(self.rows, trains, query[queries, 0])


def _scores(query: Tensor, codes: Tensor) -> Tensor:
    least = products(query.half(), codes.flatten(0, 1)).view(len(query), len(codes), -1).amin(1)
    return query[:, _SQUARE, None].add(least, alpha=2)


def _quantised(rows: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """`search.quantise` of the basis's unit vectors, but with NaN as the squared length of an unusable one."""
    whole_rows = (rows / rows.abs().amax(1, keepdim=True)).mul_(ROW_TOP).round_()
    with without_autocast(rows.device):
        vectors = products(whole_rows.half(), matrix).view(len(rows), -1, COMPARED)
    gains = vectors.double().square_().sum(2, keepdim=True).add_(TINY).sqrt_().reciprocal_().float()
    whole = vectors.mul_(gains).mul_(SCALE).round_().nan_to_num_(0)
    squares = whole.square().sum(2)
    return whole, squares.masked_fill_(squares <= SCALE**2 / 2, math.nan)


@lru_cache(maxsize=8)
def _matrices(basis: Basis, device: torch.device) -> tuple[Tensor, ...]:
    maps = (np.ascontiguousarray(matrix.T, np.float16) for matrix in basis.whole_maps)
    return tuple(constant(matrix, device) for matrix in (basis.analysis, *maps))
