"""The table for DeepCD's product of two distances, which descriptors/deepcd/search.py defines."""

import torch
from torch import Tensor

from cvmatch.gpu.norms import BitTable, SquaredTable
from cvmatch.gpu.search import Estimate, Formula, Table
from cvmatch.gpu.tensors import square_root
from cvmatch.matching.device import DeviceIndex
from cvmatch.matching.search import Index
from cvmatch.nets.architecture import BITS

COMPLEMENTARY = slice(-BITS // 8, None)  # the columns of a row's bytes
_MOST = 2 * (BITS + 1)  # that the complementary bits multiply a score by


def fused_indexes(rows: Tensor) -> tuple[Index, Index]:
    """By the product, and by the complementary bits alone."""
    table = FusedTable(rows)
    return DeviceIndex(table), DeviceIndex(table.complementary)


class FusedTable(Table):
    """Rows and queries are the bytes of real or of binary rows. A score is the product, up to a factor."""

    cost = 2

    def __init__(self, rows: Tensor) -> None:
        super().__init__(rows)
        leading, complementary = _split(rows)
        self._leading = SquaredTable(leading) if leading.is_floating_point() else BitTable(leading)
        self.complementary = BitTable(complementary.contiguous())

    def estimate(self, query: Tensor) -> Estimate:
        leading, complementary = _split(query)
        factors = self.complementary.estimate(complementary).scores.add_(BITS + 2)  # twice (differing bits + 1)
        scores, formula, growth, margin, share, squares = self._leading.estimate(leading)
        if squares is None:
            return Estimate(scores.add_(BITS).mul_(factors), Formula(gain=0.25, roots=1))
        # With |q|^2 / 2 added, growth covers a part of the share. The rest of the error is multiplied too.
        scores.add_(squares[:, None], alpha=0.5).mul_(factors)
        formula = formula._replace(bits=(complementary, self.complementary.rows), roots=2)
        return Estimate(scores, formula, growth, margin * _MOST, (share - (growth - 1) / 2) * _MOST, squares)

    def measure(self, query: Tensor, queries: Tensor, trains: Tensor) -> Tensor:
        leading, complementary = _split(query)
        factors = self.complementary.measure(complementary, queries, trains).add_(1)
        roots = square_root(factors * self._leading.measure(leading, queries, trains))
        return roots if isinstance(self._leading, BitTable) else square_root(roots)


def _split(rows: Tensor) -> tuple[Tensor, Tensor]:
    leading = rows[:, : COMPLEMENTARY.start]
    return leading if leading.shape[1] == BITS // 8 else leading.view(torch.float32), rows[:, COMPLEMENTARY]
