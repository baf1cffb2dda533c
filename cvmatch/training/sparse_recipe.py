"""The recipe of `cvmatch train sparse`. docs/reference/recipes.md explains the keys. Needs no torch."""

# ruff: noqa: RUF009

from dataclasses import dataclass

from cvmatch.core.errors import error
from cvmatch.core.records import choice, number, section, whole
from cvmatch.descriptors.sparse.model import SparseShape
from cvmatch.training.recipe import Recipe


@dataclass(frozen=True)
class Dictionary:
    taper: float = number(0.6, 0.1, 10)
    whiten: float = number(0.6, 0, 1)
    steps: int = whole(40, 0, 10_000)
    batch: int = whole(4096, 16, 65_536)


@dataclass(frozen=True)
class SparseRecipe(Recipe):
    kind: str = choice("sparse")
    supervision: str = choice("correspondences")
    network: SparseShape = section(SparseShape)  # type: ignore[assignment]
    dictionary: Dictionary = section(Dictionary)

    def __post_init__(self) -> None:
        if self.start:
            raise error("start is for a cnn or a deepcd, not for sparse codes")
