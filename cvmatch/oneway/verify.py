"""The steps of `matchWithPose` after the coarse search: rectify seeds, grow regions, and share out the keypoints."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cvmatch.alignment.rectify import SCORE, SPREAD, STEP, Images, refine
from cvmatch.alignment.references import References
from cvmatch.oneway.growth import Region, grow_region
from cvmatch.oneway.nearby import Nearby
from cvmatch.patches.pyramid import ScaleSpace

REACH = 7.99  # pixels from a refined match to its query keypoint; a hair under 8, for rounding
_SEED_SCORE, _SEED_DRIFT = 0.8, 3.0  # NCC; cells from its query keypoint
_SEARCHED, _RECTIFIED = 512, 48  # keypoints and seeds at a time, before looking at which are still needed
_COVER = 6.0  # cells around a match that count as explained by it
_CHALLENGES = 2  # on repeated texture, the first region may be a whole period out


class Seeds(NamedTuple):
    """Coarse candidates, the most distinctive first."""

    queries: np.ndarray
    images: np.ndarray
    trains: np.ndarray
    poses: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Seeds":
        return Seeds(*(column[chosen] for column in self))


Search = Callable[[np.ndarray], Seeds]  # the seeds of some query keypoints, counting through those alone


class Verified(NamedTuple):
    queries: np.ndarray
    images: np.ndarray
    trains: np.ndarray
    poses: np.ndarray
    scores: np.ndarray


def verify(pyramid: ScaleSpace, points: np.ndarray, search: Search, references: Sequence[References]) -> Verified:
    """One-to-one matches for the query keypoints at `points`, in their order."""
    nearby = Nearby(points)
    regions = _find_regions(pyramid, nearby, search, references)
    regions.sort(key=lambda found: -found[1].evidence)
    return _share_out(nearby, regions, references)


def _proof(queries: int, trains: int) -> float:
    """The evidence that a region needs. The more there is to choose from, the better the best wrong choice looks.

    One patch can give enough only when few are learned; hundreds call for four or five patches that agree.
    """
    return 0.2 + 1.65 * math.log(trains) + 0.3 * math.log(queries)


def _find_regions(
    pyramid: ScaleSpace, nearby: Nearby, search: Search, references: Sequence[References]
) -> list[tuple[int, Region]]:
    """Grow regions from the seeds that none explains yet, and from a few that contradict one."""
    proof = _proof(len(nearby.points), sum(len(some.frames) for some in references if some))
    regions: list[tuple[int, Region]] = []
    explained, challenges = np.zeros(len(nearby.points), bool), _CHALLENGES
    for seeds in _unexplained_seeds(search, explained):
        for seed, pose, quality in _rectified(pyramid, nearby.points, seeds, references):
            image, train = int(seeds.images[seed]), int(seeds.trains[seed])
            if explained[seeds.queries[seed]]:
                if not challenges or any(owner == image and region.has(train, pose) for owner, region in regions):
                    continue
                challenges -= 1
            if region := grow_region(Images.of(pyramid, references[image]), train, pose, quality, proof):
                regions.append((image, region))
                _explain(nearby, region, explained)
    return regions


def _unexplained_seeds(search: Search, explained: np.ndarray) -> Iterator[Seeds]:
    """Batches of seeds. The caller marks `explained` in between, and what it has marked is never searched."""
    unsearched = np.arange(len(explained))
    while len(unsearched):
        queries, unsearched = unsearched[:_SEARCHED], unsearched[_SEARCHED:]
        seeds = search(queries)
        seeds = seeds._replace(queries=queries[seeds.queries])
        while len(seeds.queries):
            yield seeds.take(slice(_RECTIFIED))
            seeds = seeds.take(_RECTIFIED + np.flatnonzero(~explained[seeds.queries[_RECTIFIED:]]))
        unsearched = unsearched[~explained[unsearched]]


def _explain(nearby: Nearby, region: Region, explained: np.ndarray) -> None:
    nearby.mark(region.poses[:, :2, 2], _COVER * region.quality[:, STEP], explained)


def _rectified(
    pyramid: ScaleSpace, points: np.ndarray, seeds: Seeds, references: Sequence[References]
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """The seeds that verify, in order, each with its pose and quality."""
    passed: list[tuple[int, np.ndarray, np.ndarray]] = []
    for image in set(seeds.images.tolist()):
        own = np.flatnonzero(seeds.images == image)
        poses, images = seeds.poses[own], Images.of(pyramid, references[image])
        # The second pass draws the reference again under the better pose.
        for least in (_SEED_SCORE - 0.15, _SEED_SCORE):
            quality = refine(images, seeds.trains[own], poses)
            kept = quality[:, SCORE] >= least
            own, poses, quality = own[kept], poses[kept], quality[kept]
        kept = quality[:, SPREAD] <= images.max_spread
        kept &= np.hypot(*(poses[:, :2, 2] - points[seeds.queries[own]]).T) <= np.maximum(
            REACH, _SEED_DRIFT * quality[:, STEP]
        )
        passed += zip(own[kept].tolist(), poses[kept], quality[kept], strict=True)
    return sorted(passed, key=lambda seed: seed[0])


def _share_out(nearby: Nearby, regions: list[tuple[int, Region]], references: Sequence[References]) -> Verified:
    """Pair each region's members with query keypoints. A region that mostly contradicts stronger ones is dropped."""
    free, explained = np.ones(len(nearby.points), bool), np.zeros(len(nearby.points), bool)
    taken = {image: np.zeros(len(references[image].frames), bool) for image, _ in regions}
    nothing = np.empty(0, np.int64)
    found = [Verified(nothing, nothing, nothing, np.empty((0, 3, 3)), np.empty(0))]
    for image, region in regions:
        _, trains, poses, quality = region
        queries = nearby.pair_up(poses[:, :2, 2], REACH)
        paired = queries >= 0
        kept = paired & ~taken[image][trains] & ~explained[queries]
        if 2 * kept.sum() <= paired.sum():
            continue
        kept &= free[queries]
        taken[image][trains], free[queries[kept]] = True, False
        _explain(nearby, region, explained)
        found.append(
            Verified(queries[kept], np.full(kept.sum(), image), trains[kept], poses[kept], quality[kept, SCORE])
        )
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    order = np.argsort(columns[0])
    return Verified(*(column[order] for column in columns))
