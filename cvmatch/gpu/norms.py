"""Tables for OpenCV's norms. Their distances are those of the CPU's kernels, bit for bit."""

import math
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cvmatch.core.arrays import joined
from cvmatch.gpu import tensors
from cvmatch.gpu.search import TILE, Estimate, Formula, Table, padded
from cvmatch.gpu.tensors import constant, products, square_root

_LANES = 16  # running sums in a float distance
_SAMPLE = 32  # rows that decide the centre
_LONGEST = 64.0  # no train row's code is longer
_HALF_MAX = torch.finfo(torch.float16).max
_SMALLEST = 1e-12  # the least spread that is scaled up; below it, the squares of gaps start to underflow


def ordered_sum(terms: Tensor) -> Tensor:
    """Each row's sum as matching/bounded.py takes it: in sixteen lanes, which are then folded in halves."""
    if terms.shape[1] % _LANES:
        terms = pad(terms, (0, -terms.shape[1] % _LANES))
    sums, *chunks = terms.split(_LANES, 1)
    for chunk in chunks:
        sums = sums + chunk
    while sums.shape[1] > 1:
        sums = torch.add(*sums.chunk(2, 1))
    return sums[:, 0]


class SquaredTable(Table):
    """NORM_L2SQR. A score is |t|^2 / 2 - q . t of float16 codes: rows moved to their centre and scaled to fit.

    Rounding makes 2 score + |q|^2 miss the scaled distance d by at most `error` (|q|^2 + |t|^2) + `floor`. Since
    |t|^2 <= 2 |q|^2 + 2 d, the bound needs no longest train row. A poor centre or scale costs time, never accuracy.
    """

    _roots = 0

    def __init__(self, rows: Tensor) -> None:
        super().__init__(rows)
        width = rows.shape[1]
        self.error = 1.6 * 2.0**-10 + 3e-7 * width  # of the codes, and of float32 sums
        self.floor = 2.0**-23 + 2.0**-33 * width  # of codes too small for float16
        self._top, self._kernels = _LONGEST / math.sqrt(width), tensors.fused_kernels(rows.device)
        # Rows are halved as they are moved, so that no finite one overflows.
        sample = rows[:: self.count // _SAMPLE + 1]
        self._shift = sample.sum(0, dtype=torch.float32).mul_(-0.5 / len(sample)).nan_to_num_(0, 0, 0)
        self._codes = padded(rows, width + 1)
        if self._kernels:
            self._peak = self._kernels.find_peak(rows, self._shift)
            self._kernels.encode(rows, self._shift, self._peak, self._top, _SMALLEST, self._codes, False)
            return
        batches = rows.split(TILE[rows.device.type] // (4 * width) + 1)
        self._peak = joined(
            [self._shift.add(some, alpha=0.5).abs_().nan_to_num_(0, 0).amax(1) for some in batches]
        ).amax()
        for some, codes in zip(batches, self._codes[: self.count].split(len(batches[0])), strict=True):
            scaled = self._scaled(some)
            codes[:, width] = scaled.square().sum(1).mul_(0.5).nan_to_num_(math.inf, math.inf)
            codes[:, :width] = scaled.nan_to_num_(0, 0, 0).neg_()

    def estimate(self, query: Tensor) -> Estimate:
        # A query that has to be clipped to float16 gets a margin that admits every row.
        codes = self._codes.new_empty((query.shape[0], self._codes.shape[1]))
        if self._kernels:
            squares = self._kernels.encode(query, self._shift, self._peak, self._top, _SMALLEST, codes, True)
        else:
            scaled = self._scaled(query).clamp_(-_HALF_MAX, _HALF_MAX)
            codes[:, : query.shape[1]], codes[:, query.shape[1] :], squares = scaled, 1, scaled.square().sum(1)
        growth = (1 + 2 * self.error) / (1 - 2 * self.error)
        margin, share = self.floor * (growth + 1) / 2, (3 * self.error * (growth + 1) + growth - 1) / 2
        formula = Formula((query, self.rows), roots=self._roots)
        return Estimate(products(codes, self._codes), formula, growth, margin, share, squares)

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        gaps = _gaps(query, queries, self.rows, trains)
        squares = ordered_sum(gaps.mul_(gaps))
        return square_root(squares) if self._roots else squares

    def _scaled(self, rows: Tensor) -> Tensor:
        return self._shift.add(rows, alpha=0.5).mul_(self._top / self._peak.clamp_min(_SMALLEST))


class EuclideanTable(SquaredTable):
    _roots = 1


class AbsoluteTable(Table):
    """NORM_L1, which no matrix product gives. A score is the distance, summed in torch's own order."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__(rows)
        self._codes = self._as_codes(rows)

    def estimate(self, query: Tensor) -> Estimate:
        scores = torch.cdist(self._as_codes(query)[: len(query)], self._codes, p=1).nan_to_num_(math.inf, math.inf)
        return Estimate(
            scores, Formula((query, self.rows), absolute=True), (1 + 2.0**-23) ** (2 * query.shape[1] + _LANES), 1e-37
        )

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        return ordered_sum(_gaps(query, queries, self.rows, trains).abs_())

    @staticmethod
    def _as_codes(rows: Tensor) -> Tensor:
        codes = padded(rows, rows.shape[1], torch.float32)
        codes[: len(rows), : rows.shape[1]] = rows * 0.5  # a sum that overflows in one order only is still a candidate
        return codes


class BitTable(Table):
    """NORM_HAMMING. Bits become signs, whose products are whole numbers, so the scores are exact."""

    _cell = 1  # bits that count as one

    def __init__(self, rows: Tensor) -> None:
        super().__init__(rows)
        self._signs, negated, self._counts = _byte_tables(self._cell, rows.device)
        self._codes = padded(rows, 8 * self._cell * rows.shape[1])
        step, words = TILE[rows.device.type] // (4 * self._codes.shape[1]) + 1, self._codes.view(negated.dtype)
        for start in range(0, self.count, step):
            some = rows[start : start + step]
            words[start : start + some.shape[0]] = negated[some.long()].flatten(1)

    def estimate(self, query: Tensor) -> Estimate:
        # Equal cells add 2 cell - 1 to a product, and unequal ones -1.
        gain, cells = 0.5 / self._cell, 8 // self._cell * query.shape[1]
        signs = self._signs[query.long()].flatten(1).view(torch.float16)
        return Estimate(products(signs, self._codes), Formula(gain=gain, offset=gain * (2 * self._cell - 1) * cells))

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        return self._counts[query[queries].bitwise_xor_(self.rows[trains]).long()].sum(1)


class BitPairTable(BitTable):
    """NORM_HAMMING2. A pair of bits becomes a corner of a tetrahedron, which is equally far from the other three."""

    _cell = 2


TABLES = {
    cv2.NORM_L1: AbsoluteTable,
    cv2.NORM_L2: EuclideanTable,
    cv2.NORM_L2SQR: SquaredTable,
    cv2.NORM_HAMMING: BitTable,
    cv2.NORM_HAMMING2: BitPairTable,
}


def _gaps(query: Tensor, queries: Tensor, train: Tensor, trains: Tensor) -> Tensor:
    return query.index_select(0, queries).float().sub_(train.index_select(0, trains))


@cache
def _byte_tables(cell: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each value of a byte: its signs, those negated, and how many of its cells are not zero."""
    cells = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).reshape(256, -1, cell)
    signs = 1 - 2 * cells.astype(np.float16)
    if cell == 2:
        third = signs.prod(2, keepdims=True)
        signs = np.concatenate([signs, third, 0 * third], 2)
    # Eight float16 go as one element of the widest type, which torch looks up many times faster than a short row.
    words = [constant(values.reshape(256, -1).view(np.complex128).squeeze(), device) for values in (signs, -signs)]
    return words[0], words[1], constant(cells.any(2).sum(1, np.float32), device)
