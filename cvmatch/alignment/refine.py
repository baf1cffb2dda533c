"""Matches to a fraction of a pixel: each keypoint's patch is aligned to the other image, coarse to fine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cvmatch.alignment.aligner import CELLS, align, box_of, sample, scale_of, set_scaling, stiffness, stretch_of
from cvmatch.alignment.neighbours import COLUMNS, NEIGHBOURS, Field, new_field, propose, support
from cvmatch.core.arrays import on_host
from cvmatch.core.checks import as_array, as_finite, is_sequence
from cvmatch.core.errors import error
from cvmatch.core.types import Image, Matrix, Points
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel, routine
from cvmatch.kernels.literals import plain
from cvmatch.kernels.threads import parallel_map, parallel_ranges
from cvmatch.patches.keypoints import Detection, point_table
from cvmatch.patches.pyramid import Pyramid, ScaleSpace
from cvmatch.patches.sampler import plane_for
from cvmatch.patches.sizes import frames_of, to_frames

_PRIOR = stiffness(np.inf, 0.02, 0.02)
_POINT_SIZE = 4.0  # of a keypoint that is only a position
_MOST_GUIDES = 2000  # aligned matches that the others take their neighbours from
_GRAIN = 16  # matches
_STOP = 0.2, 0.0, 0.5
_STEP_PER_RADIUS = 1.3  # at first; a wide patch converges from afar, and the finer ones must then prove better
_STAGE, _WORTH_A_STAGE = 3.0, 1.5  # the ratio of one step to the next, and the least that is tried
_MIN_SCORE = 0.8
_MOST_SPREAD = 0.25  # pixels of the image that shows the patch smaller
_MOST_ZOOM, _MOST_STRETCH = 64, 2.5
_LEAST_REACH, _REACH_PER_RADIUS = 3.0, 1.5  # pixels; a point that moves farther has found another feature


class RefinedMatches(NamedTuple):
    """What `refineMatches` returns, with a row for each of M matches.

    Attributes:
        points1: M x 2 positions in the first image, which are its keypoints' own.
        points2: M x 2 positions in the second.
        aligned: M flags. A match that did not align keeps its keypoints' positions, and is more often a wrong one.
    """

    points1: NDArray[np.float32]
    points2: NDArray[np.float32]
    aligned: NDArray[np.bool_]


def refineMatches(
    image1: Image,
    keypoints1: Points | Detection,
    image2: Image,
    keypoints2: Points | Detection,
    pairs: Matrix | Sequence[cv2.DMatch],
) -> RefinedMatches:
    """Move each match's second point to where the first one's patch fits, under an affine warp and any exposure.

    Args:
        image1, image2: Grey, BGR or BGRA, of any depth and size, or their Pyramids.
        keypoints1, keypoints2: From any detector, or N x 2 positions. Sizes and angles give the first guess.
        pairs: M x 2 indices into the two, as `matchArrays` gives them, or a sequence of M cv2.DMatch.

    Returns:
        `points1`, `points2` and `aligned`, with a row for each match.
    """
    pyramids = Pyramid.of(image1, "image1", holes=True), Pyramid.of(image2, "image2", holes=True)
    pairs = _as_pairs(pairs)
    if len(pairs):
        parallel_map(lambda pyramid: pyramid.patch_space, pyramids)
    first = _matched_frames(keypoints1, pyramids[0], pairs[:, 0], "keypoints1")
    second = _matched_frames(keypoints2, pyramids[1], pairs[:, 1], "keypoints2")
    points1, points2, aligned = first[:, :, 2].copy(), second[:, :, 2].copy(), np.zeros(len(pairs), np.bool_)
    if len(pairs):
        motions, radii = _first_guesses(first, second)
        matches = _Matches(points1, points2, radii, motions, aligned)
        _align_all(pyramids[0].patch_space, pyramids[1].patch_space, matches)
        points2[aligned] = motions[aligned, :, 2]
    return RefinedMatches(points1, points2, aligned)


class _Matches(NamedTuple):
    points1: np.ndarray
    points2: np.ndarray
    radii: np.ndarray  # of the first keypoints
    motions: np.ndarray  # M x 2 x 3: the linear map about each first point, and in the last column where it goes
    aligned: np.ndarray


def _as_pairs(pairs: Any) -> np.ndarray:
    if isinstance(pairs, list | tuple) and all(isinstance(match, cv2.DMatch) for match in pairs):
        return np.array([(match.queryIdx, match.trainIdx) for match in pairs], np.int64).reshape(-1, 2)
    array = as_array(on_host(pairs), "pairs")
    if array.size and (array.dtype.kind not in "iu" or array.shape[1:] != (2,)):
        raise error(
            f"pairs must be M x 2 integers or a sequence of cv2.DMatch, not {array.dtype} of shape {array.shape}"
        )
    return array.astype(np.int64).reshape(-1, 2)


def _matched_frames(keypoints: Any, pyramid: Pyramid, indices: np.ndarray, name: str) -> np.ndarray:
    if not len(indices):
        return np.empty((0, 2, 3), np.float32)
    keypoints = on_host(keypoints)
    if isinstance(keypoints, Detection) or _are_keypoints(keypoints):
        frames = frames_of(keypoints, pyramid, None)
    else:
        points = as_array(keypoints, name)
        points = as_finite(points[:, 0] if points.shape[1:] == (1, 2) else points, name, (-1, 2), np.float32)
        frames = to_frames(point_table(points, _POINT_SIZE), pyramid, 1.0)
    if indices.min() < 0 or indices.max() >= len(frames):
        raise error(
            f"pairs names indices from {indices.min()} to {indices.max()}, but {name} has {len(frames)} keypoints"
        )
    return frames.take(indices, axis=0)


def _are_keypoints(value: Any) -> bool:
    return is_sequence(value) and len(value) > 0 and isinstance(value[0], cv2.KeyPoint)


def _first_guesses(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The similarities between the keypoints, and the first ones' radii."""
    (axes1, points1), (axes2, points2) = (
        (frames[:, 0] + 1j * frames[:, 1].astype(np.float64))[:, ::2].T for frames in (first, second)
    )
    turns, radii = axes2 / axes1, np.abs(axes1)
    if np.ptp(radii) + np.ptp(np.abs(axes2)) < 1e-3:  # a detector of one scale: the matches' layout tells the zoom
        spans1, spans2 = (np.abs(points - np.roll(points, len(points) // 2)) for points in (points1, points2))
        if (apart := np.minimum(spans1, spans2) > 1).any():
            turns *= np.median(spans2[apart] / spans1[apart]) / np.abs(turns)
    motions = np.empty((len(first), 2, 3))
    motions[:, 0, 0] = motions[:, 1, 1] = turns.real
    motions[:, 1, 0], motions[:, 0, 1] = turns.imag, -turns.imag
    return motions, radii


def _align_all(first: ScaleSpace, second: ScaleSpace, matches: _Matches) -> None:
    """Under a steep view a similarity is a poor guess, so those that fail start again from their neighbours' warps."""

    def attempt(field: Field, rows: np.ndarray) -> None:
        parallel_ranges(lambda a, b: _refine(first, second, matches, field, rows[a:b]), len(rows), _GRAIN)

    attempt(new_field(0), np.arange(len(matches.aligned)))
    guides = np.flatnonzero(matches.aligned)
    if 0 < len(guides) < len(matches.aligned):
        guides = guides[:: len(guides) // _MOST_GUIDES + 1]
        field = new_field(len(guides))
        field.sources[:, : len(guides)], field.motions[:] = matches.points1[guides].T, matches.motions[guides]
        attempt(field, np.flatnonzero(~matches.aligned))


@kernel
def _refine(first: ScaleSpace, second: ScaleSpace, matches: _Matches, field: Field, rows: np.ndarray) -> None:
    proposals = scratch(np.float64, NEIGHBOURS, COLUMNS)
    for n in rows:
        x, y, motion = np.float64(matches.points1[n, 0]), np.float64(matches.points1[n, 1]), matches.motions[n]
        motion[0, 2], motion[1, 2] = matches.points2[n, 0], matches.points2[n, 1]
        if len(field.motions):
            count = propose(field, x, y, plain(-1), proposals, motion)
            if not support(proposals, count, motion[0, 2], motion[1, 2]):
                continue
        zoom = scale_of(motion)
        if not 1 / _MOST_ZOOM < zoom < _MOST_ZOOM:
            continue
        finest = max(1.0, 1 / zoom)  # a cell is never less than a pixel of either image
        step = max(_STEP_PER_RADIUS * matches.radii[n], finest)
        spread = _improve(first, second, x, y, step, np.inf, motion)
        while step > _WORTH_A_STAGE * finest and spread < np.inf:
            step, before = max(step / _STAGE, finest), spread
            spread = _improve(first, second, x, y, step, before, motion)
            if spread == before:
                break
        moved = math.hypot(motion[0, 2] - matches.points2[n, 0], motion[1, 2] - matches.points2[n, 1])
        reach = max(_LEAST_REACH, _REACH_PER_RADIUS * matches.radii[n] * zoom)
        matches.aligned[n] = spread / finest < _MOST_SPREAD and moved < reach


@routine
def _improve(
    first: ScaleSpace, second: ScaleSpace, x: float, y: float, step: float, best: float, motion: np.ndarray
) -> float:
    """Align with cells of `step` pixels. Take the result if its spread is under `best`, and return the lesser."""
    origin, warp, patch = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3), scratch(np.float32, 1, CELLS)
    set_scaling(origin, step, x, y)
    sample(first.pixels, first.planes, plane_for(first.planes, step), origin, patch, plain(0))
    set_scaling(warp, 1.0, motion[0, 2], motion[1, 2])
    for i in range(2):
        warp[i, 0], warp[i, 1] = motion[i, 0] * step, motion[i, 1] * step
    plane, box = plane_for(second.planes, scale_of(warp)), box_of(first.planes)
    score, spread, _ = align(patch, plain(0), origin, box, second.pixels, second.planes, plane, warp, _PRIOR, _STOP)
    if not (score > _MIN_SCORE and spread * step < best and stretch_of(warp) < _MOST_STRETCH):
        return best
    for i in range(2):
        motion[i, 0], motion[i, 1], motion[i, 2] = warp[i, 0] / step, warp[i, 1] / step, warp[i, 2]
    return spread * step
