"""A matcher's train images. A store never changes, so searches need no lock while another thread adds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

import numpy as np

from cvmatch.core.arrays import Array, joined
from cvmatch.core.checks import INT32_MAX
from cvmatch.core.errors import error
from cvmatch.matching.search import Chain, Index

NO_ROWS = np.empty((0, 0), np.float32)


class Log(Sequence[Any]):
    """A sequence that never changes, and that `plus` lengthens without a copy: the longer one shares its list."""

    def __init__(self, items: list[Any]) -> None:
        self._items, self._length = items, len(items)
        self._claims = [True]  # whoever pops this may append to the list

    def plus(self, more: Iterable[Any]) -> "Log":
        try:
            self._claims.pop()
        except IndexError:  # a clone has gone its own way from here
            return Log([*self, *more])
        self._items.extend(more)
        return Log(self._items)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: Any) -> Any:
        chosen = range(self._length)[place]
        return [self._items[one] for one in chosen] if isinstance(chosen, range) else self._items[chosen]

    def __iter__(self) -> Iterator[Any]:
        return islice(self._items, self._length)

    def __reduce__(self) -> tuple[Any, ...]:
        return Log, (list(self),)


@dataclass
class Store:
    images: Log = field(default_factory=lambda: Log([]))  # the rows of each image
    extras: Log = field(default_factory=lambda: Log([]))  # whatever else the matcher keeps about each
    parts: tuple[Index, ...] = ()  # of whole images, end to end
    count: int = 0  # of rows
    sample: Array = field(default_factory=lambda: NO_ROWS)  # an image that has rows, if there is one

    @classmethod
    def of(cls, rows: Array, index: Index | None) -> "Store":
        """One image."""
        return cls(Log([rows]), Log([None]), () if index is None else (index,), len(rows), rows)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each image's first row; then the count."""
        return np.fromiter(accumulate(map(len, self.images), initial=0), np.int64)

    @property
    def index(self) -> Index:
        return self.parts[0] if len(self.parts) == 1 else Chain(self.parts)

    def locate(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image of each row, and its place in that image."""
        images = np.searchsorted(self.starts, indices, side="right") - 1
        return images, indices - self.starts[images]

    def extended(
        self, images: Sequence[Array], extras: Sequence[Any], learn: Callable[[Array], Index], relearn: int
    ) -> "Store":
        """With more images. Small parts are learned again together with the new rows, up to `relearn` rows in all."""
        filled, parts = [rows for rows in images if len(rows)], list(self.parts)
        added = count = sum(map(len, filled))
        if self.count + added > INT32_MAX:
            raise error(f"a matcher holds up to {INT32_MAX:,} rows, not {self.count + added:,}")
        if added:
            # Merging only parts of like size keeps both their number and each row's moves logarithmic.
            while parts and parts[-1].count <= min(2 * count, relearn - count):
                count += parts.pop().count
            parts.append(learn(joined([*self._last(count - added), *filled])))
        sample = filled[0] if filled else self.sample
        return Store(self.images.plus(images), self.extras.plus(extras), tuple(parts), self.count + added, sample)

    def without(self, dropped: Collection[int], learn: Callable[[Array], Index]) -> "Store":
        """With these images left empty, so that the others keep their numbers. Only their parts are learned again."""
        images, extras, parts = list(self.images), list(self.extras), []
        for image in dropped:
            images[image], extras[image] = NO_ROWS, None
        ends = self.starts.searchsorted(list(accumulate(part.count for part in self.parts))).tolist()
        for part, first, end in zip(self.parts, [0, *ends], ends, strict=False):
            filled = [rows for rows in images[first:end] if len(rows)]
            if filled:
                parts.append(part if sum(map(len, filled)) == part.count else learn(joined(filled)))
        sample = next((rows for rows in images if len(rows)), NO_ROWS)
        return Store(Log(images), Log(extras), tuple(parts), sum(part.count for part in parts), sample)

    def _last(self, count: int) -> list[Array]:
        """The images that hold the last `count` rows."""
        images, place = [], len(self.images)
        while count:
            place -= 1
            images.append(self.images[place])
            count -= len(images[-1])
        return [rows for rows in reversed(images) if len(rows)]
