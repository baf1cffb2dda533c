"""cv2.DescriptorMatcher's interface, written once for every matcher."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cvmatch.core.arrays import Array, copied, like, namespace, on_host
from cvmatch.core.checks import as_array, as_flag, as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.locks import lock_of
from cvmatch.gpu.devices import Placed, check_placed
from cvmatch.matching.arguments import (
    STORED,
    as_images,
    as_pair_mask,
    bind,
    check_alike,
    join_masks,
    plain_rows,
    unwrap,
)
from cvmatch.matching.dmatches import Matches, as_dmatches, by_query
from cvmatch.matching.guided import nearby_pairs
from cvmatch.matching.search import Found, Index, Query, Request
from cvmatch.matching.selection import FARTHEST
from cvmatch.matching.store import Store

MAX_NEIGHBOURS = 1 << 28  # in the result of one call
_FIRST_RADIUS_K = 32


class DescriptorMatcher(Placed):
    """A matcher supplies `_settings` and `_learn`, and where the defaults do not suit it `_as_rows` and `_encode`.

    One that takes a device sets `_device`, and supplies `_learn_tensor` and perhaps `_encode_tensor` too.
    """

    _cross_check = False
    _relearn = 0  # where learning is cheap: up to how many rows of many small `add` calls to learn again as one index
    _store = Store()

    def _as_rows(self, value: Any, name: str) -> Array:
        """Checked query or train rows from what a user passed, which is not None, empty or a UMat."""
        return plain_rows(value, name)

    def _learn(self, rows: np.ndarray) -> Index:
        """An index of one checked train row or more."""
        raise NotImplementedError

    def _encode(self, rows: np.ndarray) -> Query:
        """Checked query rows in the form that the indexes take."""
        return rows

    def _learn_tensor(self, rows: Any) -> Index:
        """`_learn` on the device."""
        raise NotImplementedError

    def _encode_tensor(self, rows: Any) -> Query:
        """`_encode` on the device."""
        return rows

    def add(self, descriptors: Any) -> None:
        """Store a copy of each image's rows, given as a list of arrays or as one array."""
        self._add(as_images(descriptors))

    def train(self) -> None:
        """Does nothing: `add` has done the work."""

    def clear(self) -> None:
        with lock_of(self):
            self._store = Store()

    def empty(self) -> bool:
        return not self._store.images

    def getTrainDescriptors(self) -> tuple[Array, ...]:
        return tuple(map(copied, self._store.images))

    def isMaskSupported(self) -> bool:
        return True

    def setImagePairInfo(
        self, queryKpts: Any, trainKpts: Any, queryImageSize: Any = None, trainImageSize: Any = None
    ) -> None:
        """Does nothing, as in OpenCV 5's own matchers that compare rows alone."""

    def clone(self, emptyTrainData: bool = False) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if as_flag(emptyTrainData, "emptyTrainData"):
            twin.clear()
        return twin

    def match(self, queryDescriptors: Any, *args: Any, **kwargs: Any) -> Matches:
        """Each query's nearest row, if it has one.

        match(queryDescriptors, trainDescriptors, mask=None) or, on the stored set, match(queryDescriptors, masks=None).
        """
        query, store, mask = self._operands(queryDescriptors, *bind("match", args, kwargs))
        return as_dmatches(store, *_listed(self._nearest(query, store, mask, 1)))

    def knnMatch(self, queryDescriptors: Any, *args: Any, **kwargs: Any) -> tuple[Matches, ...]:
        """Each query's k nearest rows, nearest first.

        knnMatch(queryDescriptors, trainDescriptors, k, mask=None, compactResult=False) or, on the stored set,
        knnMatch(queryDescriptors, k, masks=None, compactResult=False).
        """
        train, mask, k, compact = bind("knnMatch", args, kwargs, "k", "compactResult")
        k, compact = as_int(k, "k", 1), as_flag(compact, "compactResult")
        query, store, mask = self._operands(queryDescriptors, train, mask)
        return _by_query(store, len(query), compact, *_listed(self._nearest(query, store, mask, k)))

    def radiusMatch(self, queryDescriptors: Any, *args: Any, **kwargs: Any) -> tuple[Matches, ...]:
        """Each query's rows at up to maxDistance, nearest first. The forms are knnMatch's, with maxDistance for k."""
        train, mask, limit, compact = bind("radiusMatch", args, kwargs, "maxDistance", "compactResult")
        limit, compact = as_float(limit, "maxDistance"), as_flag(compact, "compactResult")
        query, store, mask = self._operands(queryDescriptors, train, mask)
        return _by_query(store, len(query), compact, *_within(query, store, mask, limit))

    def knnSearch(self, query: Any, train: Any = STORED, k: int = 2, mask: Any = None) -> tuple[Array, Array]:
        """int64 indices and float32 distances, both queries x k; -1 and infinity where there is no neighbour.

        Without `train`, the indices count through all stored rows: see `locate`.
        """
        k = as_int(k, "k", 1)
        encoded, store, mask = self._operands(query, train, mask, ("query", "train"))
        _check_size(len(encoded) * k)
        found = self._nearest(encoded, store, mask, k, home := self._device and query)
        if (width := found.indices.shape[1]) < k:
            some, found = found, Found.nothing(len(encoded), k).like(home)
            found.indices[:, :width], found.distances[:, :width] = some.indices, some.distances
        return found.indices, found.distances

    def matchArrays(
        self,
        query: Any,
        train: Any = STORED,
        ratio: float | None = 0.8,
        mutual: bool = True,
        mask: Any = None,
        *,
        maxDistance: float = math.inf,
        queryPoints: Any = None,
        trainPoints: Any = None,
        radius: Any = None,
        fundamental: Any = None,
    ) -> tuple[Array, Array]:
        """N x 2 (query, train) indices and N distances of the matches that pass the ratio test and are mutual.

        Guided matching compares a query only with the rows whose `trainPoints` lie within `radius` of its predicted
        position in `queryPoints` or, given `fundamental`, of that point's epipolar line `fundamental @ (x, y, 1)`.
        """
        ratio = None if ratio is None else as_float(ratio, "ratio", 0.01, 1)
        mutual, limit = as_flag(mutual, "mutual") or self._cross_check, as_float(maxDistance, "maxDistance")
        encoded, store, mask = self._operands(query, train, mask, ("query", "train"))
        request = Request(1 if ratio is None else 2, mask=mask, mutual=mutual, ratio=ratio)
        guide, home = (queryPoints, trainPoints, radius, fundamental), self._device and query
        if len(encoded) and store.count and any(argument is not None for argument in guide):
            pairs = nearby_pairs((len(encoded), store.count), *map(on_host, (mask, *guide)))
            found = store.index.search_pairs(encoded, request, pairs).like(home)
        else:
            found = _search(encoded, store, request, home)
        passes, xp = found.passes_ratio(ratio) & (found.distances[:, 0] <= min(limit, FARTHEST)), namespace(home)
        (kept,) = xp.where(passes & found.mutual if mutual else passes)
        return xp.column_stack([kept, found.indices[kept, 0]]), found.distances[kept, 0]

    def locate(self, indices: Any) -> tuple[Array, Array]:
        """imgIdx and trainIdx for the stored rows that an array method names; -1 stays -1 in both."""
        store, home, indices = self._store, self._device and indices, as_array(on_host(indices), "indices")
        if indices.size and (indices.dtype.kind not in "iu" or indices.min() < -1 or indices.max() >= store.count):
            raise error(f"indices must be integers from -1 to {store.count - 1}")
        images, rows = store.locate(indices.astype(np.int64))
        return like(images, home), like(np.where(images < 0, -1, rows), home)

    def _add(self, images: Sequence[Any], extras: Sequence[Any] | None = None) -> None:
        """`add`, keeping one extra value an image in `_store.extras`. On an error, nothing changes."""
        checked = []
        for position, image in enumerate(images):
            rows = self._rows(image, f"descriptors[{position}]")
            checked.append(np.empty((0, 0), np.float32) if rows is None else copied(rows))
        filled = [(position, rows) for position, rows in enumerate(checked) if len(rows)]
        with lock_of(self):
            store = self._store
            for position, rows in filled:
                others = (_sample(store), "the stored set") if store.count else (filled[0][1], "the first image")
                check_alike(rows, f"descriptors[{position}]", *others)
            self._store = store.extended(checked, extras or [None] * len(checked), self._indexed, self._relearn)

    def _rows(self, value: Any, name: str) -> Array | None:
        if (value := unwrap(value)) is None:
            return None
        check_placed(value, name, self._device)
        return self._as_rows(value if self._device else on_host(value), name)

    def _indexed(self, rows: Array) -> Index:
        return self._learn_tensor(self._upload(rows)) if self._device else self._learn(rows)

    def _encoded(self, rows: Array) -> Query:
        return self._encode_tensor(self._upload(rows)) if self._device else self._encode(rows)

    def _operands(
        self, query: Any, train: Any, mask: Any, names: tuple[str, str] = ("queryDescriptors", "trainDescriptors")
    ) -> tuple[Query, Store, Array | None]:
        """The encoded query, the store to search and one mask over all its rows."""
        query, store = self._rows(query, names[0]), self._store
        check_placed(mask, "mask", self._device)
        if train is not STORED:
            rows = self._rows(train, names[1])
            if rows is None or query is None:
                return () if query is None else query, Store((np.empty(0),), (None,), np.zeros(2, np.int64)), None
            check_alike(query, names[0], rows, names[1])
            mask = as_pair_mask(mask, (len(query), len(rows)))
            store = Store((rows,), (None,), np.array([0, len(rows)]), (self._indexed(rows),))
            return self._encoded(query), store, mask
        if query is None or not store.count:
            return () if query is None else query, store, None
        check_alike(query, names[0], _sample(store), "the stored set")
        return self._encoded(query), store, join_masks(mask, len(query), store.starts)

    def _nearest(self, query: Query, store: Store, mask: Array | None, k: int, home: Any = None) -> Found:
        """Up to k columns of neighbours, cross-checked if the matcher is set to."""
        if self._cross_check and k > 1:
            raise error(f"crossCheck needs k=1, not {k}; matchArrays makes both the mutual and the ratio test")
        found = _search(query, store, Request(k, mask=mask, mutual=self._cross_check), home)
        if self._cross_check and found.mutual is not None:
            found.indices[~found.mutual], found.distances[~found.mutual] = -1, np.inf
        return found

    def _configure(self, settings: dict[str, Any]) -> None:
        other = type(self)(**settings, **self._placement())
        other._add(self._store.images, self._store.extras)
        self.__dict__ = other.__dict__

    def __getstate__(self) -> dict[str, Any]:
        # An index is laid out for this processor or device, so the receiver learns again.
        store = self._store
        return {**self.__dict__, "_store": (tuple(map(on_host, store.images)), store.extras)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_store": Store()})
        self._add(*state["_store"])


def _by_query(
    store: Store, count: int, compact: bool, queries: np.ndarray, indices: np.ndarray, distances: np.ndarray
) -> tuple[Matches, ...]:
    if not store.images or not count:
        return ()
    return by_query(as_dmatches(store, queries, indices, distances), queries, count, compact)


def _sample(store: Store) -> Array:
    """The first image that has rows."""
    return store.images[np.searchsorted(store.starts, 0, side="right") - 1]


def _check_size(count: int) -> None:
    if count > MAX_NEIGHBOURS:
        raise error(f"the result would take {count:,} neighbours; the limit is {MAX_NEIGHBOURS:,} a call")


def _search(query: Query, store: Store, request: Request, home: Any = None) -> Found:
    """The result is where `home` is if that is a tensor, and otherwise in NumPy arrays."""
    if not len(query) or not store.count:
        return Found.nothing(len(query), 1).like(home)
    _check_size(len(query) * (k := min(request.k, store.count)))
    return store.index.search(query, request if k == request.k else request._replace(k=k)).like(home)


def _listed(found: Found) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, index and distance of every neighbour that was found."""
    present = (found.indices.ravel() >= 0).nonzero()[0]
    return present // found.indices.shape[1], found.indices.take(present), found.distances.take(present)


def _within(query: Query, store: Store, mask: Array | None, limit: float) -> list[np.ndarray]:
    """A radius search is a k-nearest search with a limit, repeated with more room for the queries that ran out."""
    waiting, k, batches = np.arange(len(query)), _FIRST_RADIUS_K, []
    while True:
        found = _search(query, store, Request(k, limit, mask))
        full = np.flatnonzero(found.indices[:, -1] >= 0) if k < store.count else waiting[:0]
        found.indices[full] = -1
        queries, indices, distances = _listed(found)
        batches.append((waiting[queries], indices, distances))
        if not len(full):
            break
        waiting, query, mask, k = waiting[full], query[full], None if mask is None else mask[full], k * 8
    columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]
