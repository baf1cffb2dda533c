"""What a measurement returns, and how it is told which rows to make."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

Row = dict[str, float]
Table = dict[str, Row]
Wanted = Callable[[str], bool]
Entry = TypeVar("Entry")


def chosen(entries: Mapping[str, Entry], wanted: Wanted) -> dict[str, Entry]:
    return {name: entry for name, entry in entries.items() if wanted(name)}


def mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))


def percent(shares: Iterable[float]) -> float:
    return 100 * mean(shares)


def with_mean(row: Row) -> Row:
    return row | {"mean": mean(row.values())}
