"""cv2.DescriptorMatcher's interface, written once for every matcher."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, cast, overload

import numpy as np
from typing_extensions import Self

from cvmatch.core.arrays import Array, copied, like, namespace, on_host
from cvmatch.core.checks import as_array, as_flag, as_float, as_int, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.locks import lock_of
from cvmatch.core.types import Descriptors, Mask, Matches, Matrix, Points, Tensor
from cvmatch.gpu.devices import Placed
from cvmatch.matching.arguments import (
    STORED,
    as_pair_mask,
    bind,
    bind_match,
    by_image,
    check_alike,
    join_masks,
    plain_rows,
    unwrap,
)
from cvmatch.matching.dmatches import as_dmatches, by_query, in_groups, whole_rows
from cvmatch.matching.guided import nearby_pairs
from cvmatch.matching.search import Found, Index, Query, Request
from cvmatch.matching.selection import FARTHEST
from cvmatch.matching.store import NO_ROWS, Store

MAX_NEIGHBOURS = 1 << 28  # in the result of one call
_FIRST_RADIUS_K = 32
Masks: TypeAlias = Sequence[Mask] | None


class DescriptorMatcher(Placed):
    """The base of every matcher: cv2.DescriptorMatcher's methods, and quicker ones that return arrays.

    Ties go to the lowest imgIdx, then the lowest trainIdx. A descriptor that holds NaN or infinity never matches. Float
    distances can differ from OpenCV's in their last bits. Any number of threads can search one matcher and add to it.

    A subclass supplies `_settings` and `_learn`, and where the defaults do not suit it `_as_rows` and `_encode`.
    One that takes a device sets `_backend`; `_learn` and `_encode` then get tensors.
    """

    _cross_check = False
    _relearn = 1024  # up to how many rows of many small `add` calls to learn again as one index
    _store = Store()

    def _as_rows(self, value: Any, name: str) -> Array:
        """Checked query or train rows from what a user passed, which is not None, empty or a UMat."""
        return plain_rows(value, name)

    def _learn(self, rows: Array) -> Index:
        """An index of one checked train row or more."""
        raise NotImplementedError

    def _encode(self, rows: Array) -> Query:
        """Checked query rows in the form that the indexes take."""
        return rows

    def _small(self, query: Any, train: Any, k: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """What `knnSearch` gives for unchecked arguments, by any short cut, if no neighbour is missing."""
        return None

    def add(self, descriptors: Descriptors | Sequence[Descriptors]) -> None:
        """Store a copy of each image's N x D descriptors, given as a list of arrays or as one array."""
        self._add(by_image(descriptors))

    def remove(self, imgIdx: int | Sequence[int] | set[int] | Matrix) -> None:
        """Drop the descriptors of one stored image or of several. Their places stay empty, so no imgIdx changes."""
        with lock_of(self):
            store, given = self._store, imgIdx if is_sequence(imgIdx) or isinstance(imgIdx, range | set) else [imgIdx]
            if not store.images:
                raise error("the matcher has no stored image to remove")
            dropped = [as_int(image, "imgIdx", 0, len(store.images) - 1) for image in cast(Any, given)]
            self._store = store.without(dropped, self._indexed)

    def train(self) -> None:
        """Does nothing: `add` has done the work."""

    def clear(self) -> None:
        """Forget the stored set."""
        with lock_of(self):
            self._store = Store()

    def empty(self) -> bool:
        """Whether no image is stored."""
        return not self._store.images

    def getTrainDescriptors(self) -> tuple[Matrix, ...]:
        """A copy of each stored image's descriptors."""
        return tuple(map(copied, self._store.images))

    def isMaskSupported(self) -> bool:
        """Always true."""
        return True

    def setImagePairInfo(
        self, queryKpts: object, trainKpts: object, queryImageSize: object = None, trainImageSize: object = None
    ) -> None:
        """Does nothing, as in OpenCV 5's own matchers that compare rows alone."""

    def clone(self, emptyTrainData: bool = False) -> Self:
        """An independent copy, with the stored set or without it. It takes no memory of its own."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if as_flag(emptyTrainData, "emptyTrainData"):
            twin.clear()
        return twin

    @overload
    def match(self, queryDescriptors: Descriptors, trainDescriptors: Descriptors, mask: Mask = None) -> Matches: ...
    @overload
    def match(self, queryDescriptors: Descriptors, masks: Masks = None) -> Matches: ...
    def match(  # type: ignore[misc]
        self,
        queryDescriptors: Descriptors,
        trainOrMasks: Descriptors | Masks = STORED,
        mask: Mask = None,
        *,
        trainDescriptors: Descriptors = STORED,
        masks: Masks = None,
    ) -> Matches:
        """Each query's nearest neighbour, as a tuple of cv2.DMatch. A query that has none is left out.

        The arguments are those of `knnMatch`. The second is `trainDescriptors`, or the stored set's list of `masks`.
        """
        is_plain = mask is masks is None and trainDescriptors is STORED
        if is_plain and (few := self._small(queryDescriptors, trainOrMasks, 1)):
            return whole_rows(*few)
        train, mask = bind_match(trainOrMasks, mask, trainDescriptors, masks)
        query, store, allowed = self._operands(queryDescriptors, train, mask)
        return as_dmatches(store, *_listed(self._nearest(query, store, allowed, 1)))

    @overload
    def knnMatch(
        self,
        queryDescriptors: Descriptors,
        trainDescriptors: Descriptors,
        k: int,
        mask: Mask = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]: ...
    @overload
    def knnMatch(
        self, queryDescriptors: Descriptors, k: int, masks: Masks = None, compactResult: bool = False
    ) -> tuple[Matches, ...]: ...
    def knnMatch(  # type: ignore[misc]
        self,
        queryDescriptors: Descriptors,
        trainDescriptors: Descriptors = STORED,
        k: int | None = None,
        mask: Mask = None,
        compactResult: bool = False,
        *,
        masks: Masks = None,
    ) -> tuple[Matches, ...]:
        """For each query, a tuple of up to k cv2.DMatch, nearest first.

        Args:
            queryDescriptors: N x D.
            trainDescriptors: M x D. Leave it out, as in `knnMatch(query, 2)`, to search the set that `add` stored.
            k: How many neighbours.
            mask: N x M; zero forbids a pair. The stored set takes `masks`, a list with a mask or None for each image.
            compactResult: Leave out the queries that have no neighbour.

        Example:
            good = [m for m, n in matcher.knnMatch(query, train, k=2) if m.distance < 0.8 * n.distance]
        """
        is_plain = mask is masks is None and compactResult is False
        if is_plain and (few := self._small(queryDescriptors, trainDescriptors, k)):
            return in_groups(whole_rows(*few), few[0].shape[1])
        train, k, mask, compact = bind("k", trainDescriptors, k, mask, compactResult, masks)
        k, compact = as_int(k, "k", 1), as_flag(compact, "compactResult")
        query, store, allowed = self._operands(queryDescriptors, train, mask)
        return _by_query(store, len(query), compact, *_listed(self._nearest(query, store, allowed, k)))

    @overload
    def radiusMatch(
        self,
        queryDescriptors: Descriptors,
        trainDescriptors: Descriptors,
        maxDistance: float,
        mask: Mask = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]: ...
    @overload
    def radiusMatch(
        self, queryDescriptors: Descriptors, maxDistance: float, masks: Masks = None, compactResult: bool = False
    ) -> tuple[Matches, ...]: ...
    def radiusMatch(  # type: ignore[misc]
        self,
        queryDescriptors: Descriptors,
        trainDescriptors: Descriptors = STORED,
        maxDistance: float | None = None,
        mask: Mask = None,
        compactResult: bool = False,
        *,
        masks: Masks = None,
    ) -> tuple[Matches, ...]:
        """For each query, a tuple of all cv2.DMatch at up to maxDistance, nearest first.

        The other arguments are those of `knnMatch`.
        """
        train, limit, mask, compact = bind("maxDistance", trainDescriptors, maxDistance, mask, compactResult, masks)
        limit, compact = as_float(limit, "maxDistance"), as_flag(compact, "compactResult")
        query, store, allowed = self._operands(queryDescriptors, train, mask)
        return _by_query(store, len(query), compact, *_within(query, store, allowed, limit))

    def knnSearch(
        self, query: Descriptors, train: Descriptors = STORED, k: int = 2, mask: Mask | Masks = None
    ) -> tuple[Matrix, Matrix]:
        """int64 indices and float32 distances, both queries x k; -1 and infinity where there is no neighbour.

        Without `train`, the indices count through all stored descriptors: see `locate`. `mask` is then a list with a
        mask or None for each image, or one mask over them all.
        """
        if mask is None and (few := self._small(query, train, k)):
            return few
        k = as_int(k, "k", 1)
        encoded, store, allowed = self._operands(query, train, mask, ("query", "train"))
        _check_size(len(encoded) * k)
        found = self._nearest(encoded, store, allowed, k, home := self._backend.home(query))
        if (width := found.indices.shape[1]) < k:
            some, found = found, Found.nothing(len(encoded), k).like(home)
            found.indices[:, :width], found.distances[:, :width] = some.indices, some.distances
        return found.indices, found.distances

    def matchArrays(
        self,
        query: Descriptors,
        train: Descriptors = STORED,
        ratio: float | None = 0.8,
        mutual: bool = True,
        mask: Mask | Masks = None,
        *,
        maxDistance: float = math.inf,
        queryPoints: Points | None = None,
        trainPoints: Points | None = None,
        radius: float | Matrix | None = None,
        fundamental: Matrix | None = None,
        lineRange: tuple[float, float] | Matrix | None = None,
        scaleRange: tuple[float, float] | Matrix | None = None,
        trainScales: Matrix | Sequence[float] | None = None,
    ) -> tuple[Matrix, Matrix]:
        """N x 2 (query, train) indices and N distances of the matches that pass the ratio test and are mutual.

        Given points and a radius, the search is guided: a query is compared only with the train keypoints nearby, and
        the two tests see only those. Results are tensors if the query is one and the matcher has a device.

        Args:
            query, train: N x D and M x D descriptors. Without `train`, the stored set is searched: see `locate`.
            ratio: The nearest distance must be under this share of the second. None skips the test.
            mutual: The query must also be the train descriptor's nearest.
            mask: As for `knnSearch`.
            maxDistance: The greatest distance to accept.
            queryPoints, trainPoints: N x 2, N x 1 x 2 or keypoints: where each query is predicted, and where each train
                descriptor lies. A NaN point, such as one behind the camera, matches nothing.
            radius: In pixels, inclusive: one number, or one for each query.
            fundamental: 3 x 3, as from cv2.findFundamentalMat(queryPoints, trainPoints). `queryPoints` are then the
                queries' own positions, and `radius` is the distance from their epipolar lines.
            lineRange: The part of that line to keep: N x 2 x 2 end points, or (low, high) pixels from the query's own
                position, counted to the right, or downwards on a line steeper than 45 degrees.
            scaleRange: The (low, high) that a train keypoint's scale must lie in. A range is inclusive, and is one for
                all queries or one for each. A NaN one matches nothing.
            trainScales: A number for each train keypoint, such as its level. By default, its size.
        """
        ratio = None if ratio is None else as_float(ratio, "ratio", 0.01, 1)
        mutual, limit = as_flag(mutual, "mutual") or self._cross_check, as_float(maxDistance, "maxDistance")
        encoded, store, allowed = self._operands(query, train, mask, ("query", "train"))
        request = Request(1 if ratio is None else 2, mask=allowed, mutual=mutual, ratio=ratio)
        guide = queryPoints, trainPoints, radius, fundamental, lineRange, scaleRange, trainScales
        home = self._backend.home(query)
        if len(encoded) and store.count and any(argument is not None for argument in guide):
            pairs = nearby_pairs((len(encoded), store.count), *map(on_host, (allowed, *guide)))
            found = store.index.search_pairs(encoded, request, pairs).like(home)
        else:
            found = _search(encoded, store, request, home)
        passes, xp = found.passes_ratio(ratio) & (found.distances[:, 0] <= min(limit, FARTHEST)), namespace(home)
        (kept,) = xp.where(passes & found.mutual if mutual else passes)
        return xp.column_stack([kept, found.indices[kept, 0]]), found.distances[kept, 0]

    def locate(self, indices: Matrix | Tensor | Sequence[int]) -> tuple[Matrix, Matrix]:
        """imgIdx and trainIdx for the stored rows that an array method names; -1 stays -1 in both."""
        store, home, named = self._store, self._backend.home(indices), as_array(on_host(indices), "indices")
        if named.size and (named.dtype.kind not in "iu" or named.min() < -1 or named.max() >= store.count):
            raise error(f"indices must be integers from -1 to {store.count - 1}")
        images, rows = store.locate(named.astype(np.int64))
        return like(images, home), like(np.where(images < 0, -1, rows), home)

    def _add(self, images: Sequence[Any], extras: Sequence[Any] | None = None) -> None:
        """`add`, keeping one extra value an image in `_store.extras`. On an error, nothing changes."""
        checked = []
        for position, image in enumerate(images):
            rows = self._rows(image, f"descriptors[{position}]")
            checked.append(NO_ROWS if rows is None else copied(rows))
        filled = [(position, rows) for position, rows in enumerate(checked) if len(rows)]
        with lock_of(self):
            store = self._store
            for position, rows in filled:
                others = (store.sample, "the stored set") if store.count else (filled[0][1], "the first image")
                check_alike(rows, f"descriptors[{position}]", *others)
            self._store = store.extended(checked, extras or [None] * len(checked), self._indexed, self._relearn)

    def _rows(self, value: Any, name: str) -> Array | None:
        if (value := unwrap(value)) is None:
            return None
        return self._as_rows(self._backend.accept(value, name), name)

    def _indexed(self, rows: Array) -> Index:
        return self._learn(self._backend.upload(rows))

    def _encoded(self, rows: Array) -> Query:
        return self._encode(self._backend.upload(rows))

    def _operands(
        self, query: Any, train: Any, mask: Any, names: tuple[str, str] = ("queryDescriptors", "trainDescriptors")
    ) -> tuple[Query, Store, Array | None]:
        """The encoded query, the store to search and one mask over all its rows."""
        query, store = self._rows(query, names[0]), self._store
        self._backend.check(mask, "mask")
        if train is not STORED:
            rows = self._rows(train, names[1])
            if rows is None or query is None:
                return () if query is None else query, Store.of(NO_ROWS, None), None
            check_alike(query, names[0], rows, names[1])
            mask = as_pair_mask(mask, (len(query), len(rows)))
            store = Store.of(rows, self._indexed(rows))
            return self._encoded(query), store, mask
        if query is None or not store.count:
            return () if query is None else query, store, None
        check_alike(query, names[0], store.sample, "the stored set")
        return self._encoded(query), store, None if mask is None else join_masks(mask, len(query), store.starts)

    def _nearest(self, query: Query, store: Store, mask: Array | None, k: int, home: Any = None) -> Found:
        """Up to k columns of neighbours, cross-checked if the matcher is set to."""
        if self._cross_check and k > 1:
            raise error(f"crossCheck needs k=1, not {k}; matchArrays makes both the mutual and the ratio test")
        found = _search(query, store, Request(k, mask=mask, mutual=self._cross_check), home)
        if self._cross_check and found.mutual is not None:
            found.indices[~found.mutual], found.distances[~found.mutual] = -1, np.inf
        return found

    def _configure(self, settings: dict[str, Any]) -> None:
        other = self.clone(emptyTrainData=True)
        super(DescriptorMatcher, other)._configure(settings)
        other._add(self._store.images, self._store.extras)
        self.__dict__ = other.__dict__

    def _contents(self) -> dict[str, np.ndarray]:
        store = self._store
        filled = [on_host(rows) for rows in store.images if len(rows)]
        return {"descriptors": np.concatenate(filled) if filled else np.empty(0), "starts": store.starts}

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        matcher = cls(**settings)
        if contents:
            rows, starts = contents["descriptors"], contents["starts"].tolist()
            if starts[:1] != [0] or starts != sorted(starts) or starts[-1] != len(rows):
                raise error("its images do not add up to its descriptors")
            matcher._add([rows[start:stop] for start, stop in pairwise(starts)])
        return matcher

    def __getstate__(self) -> dict[str, Any]:
        # An index is laid out for this processor or device, so the receiver learns again.
        store = self._store
        return {**self.__dict__, "_store": (tuple(map(on_host, store.images)), store.extras)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_store": Store()}
        self._add(*state["_store"])


def _by_query(
    store: Store, count: int, compact: bool, queries: np.ndarray, indices: np.ndarray, distances: np.ndarray
) -> tuple[Matches, ...]:
    if not store.images or not count:
        return ()
    return by_query(as_dmatches(store, queries, indices, distances), queries, count, compact)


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
