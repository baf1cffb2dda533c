"""Pairs of patches: how well a method's distance tells those that show one point from those that do not."""

import time
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.core.checks import as_array, as_int
from cvmatch.core.errors import error
from cvmatch.descriptors.baselines import Pixels
from cvmatch.evaluation.brown import PatchPairs
from cvmatch.evaluation.describing import cut_patches, describe_patches
from cvmatch.evaluation.methods import as_methods
from cvmatch.evaluation.metrics import error_at_recall, roc_curve
from cvmatch.evaluation.overlap import inside, map_frames, nearby_pairs
from cvmatch.evaluation.reports import PatchReport
from cvmatch.evaluation.scenes import Scene, Warped, image_pairs
from cvmatch.methods import Method
from cvmatch.patches.pyramid import build_scale_space

WINDOW = 12.0  # keypoint sizes across a patch
# Two detections are one point within the UBC set's tolerances, and different points beyond twice the shift.
MAX_SHIFT, MAX_OCTAVES, MAX_TURN = 5 / 64, 0.25, np.pi / 8  # the shift is a share of the patch's width
_KEYPOINTS = 2000
_PAIRS_DESCRIBED = 2048  # at a time
_PAIRS_MATCHED = 64


def cut_patch_pairs(scenes: Sequence[Scene], per_view: int = 250, seed: int = 0, progress: bool = False) -> PatchPairs:
    """Up to `per_view` matching pairs from each view of each scene, and about as many others.

    SIFT's detector runs on both images, so the patches carry a real detector's errors, as the UBC set's do.
    """
    per_view, rng = as_int(per_view, "per_view", 1), np.random.default_rng(as_int(seed, "seed"))
    detect = Pixels(_KEYPOINTS, detector=cv2.SIFT.create()).detectFrames
    patches, pairs, same, count, current = [], [], [], 0, None
    for _, _, reference, warped in image_pairs(scenes, progress):
        if reference is not current:
            current, pyramid, firsts = reference, build_scale_space(reference), detect(reference)
        seconds = detect(warped.image)
        ours, theirs = rng.permutation(corresponding_frames(firsts, seconds, warped))[:per_view].T
        patches += [cut_patches(pyramid, firsts[ours], WINDOW)]
        patches += [cut_patches(build_scale_space(warped.image), seconds[theirs], WINDOW)]
        own, others, targets = np.arange(len(ours)), rng.permutation(len(ours)), seconds[theirs]
        apart = np.linalg.norm(targets[:, :, 2] - targets[others, :, 2], axis=1) > 2 * _reach(targets)
        pairs.append(count + np.column_stack([np.append(own, own[apart]), len(own) + np.append(own, others[apart])]))
        same.append(np.arange(len(pairs[-1])) < len(own))
        count += 2 * len(own)
    if np.concatenate(same).all():
        raise error("too few keypoints were found again in the other views to make pairs; check the homographies")
    return PatchPairs(np.concatenate(patches), np.concatenate(pairs), np.concatenate(same))


def corresponding_frames(firsts: np.ndarray, seconds: np.ndarray, warped: Warped) -> np.ndarray:
    """K x 2 indices of round frames that show one point, each frame of `firsts` at most once."""
    expected = map_frames(firsts, warped.mapping)
    visible = np.flatnonzero(inside(expected[:, :, 2], warped.image.shape))
    ours, theirs = nearby_pairs(expected[visible, :, 2], seconds[:, :, 2], _reach(expected[visible])).T
    ours = visible[ours]
    (a, b), (c, d) = (np.linalg.inv(seconds[theirs, :, :2]) @ expected[ours, :, :2]).transpose(1, 2, 0)
    agree = (np.abs(np.log2(np.abs(a * d - b * c))) <= 2 * MAX_OCTAVES) & (np.abs(np.arctan2(c - b, a + d)) <= MAX_TURN)
    return np.column_stack([ours, theirs])[agree][np.unique(ours[agree], return_index=True)[1]]


def _reach(frames: np.ndarray) -> np.ndarray:
    """MAX_SHIFT in pixels of the image."""
    return MAX_SHIFT * 2 * WINDOW * np.sqrt(np.abs(np.linalg.det(frames[:, :, :2])))


def evaluate_patches(data: PatchPairs, methods: Any, *, progress: bool = False) -> PatchReport:
    """Each method's ROC curve and error at 95% recall, with its window fitted to the patches."""
    data, methods = _checked(data), as_methods(methods)
    rows, curves = [], {}
    with tqdm(total=len(methods) * len(data.pairs), unit="pair", disable=not progress, leave=False) as bar:
        for method in methods:
            bar.set_description(method.name)
            _distances(method, data.patches, data.pairs[:1])  # compiles kernels and loads models off the clock
            start, parts = time.perf_counter(), []
            for first in range(0, len(data.pairs), _PAIRS_DESCRIBED):
                parts.append(_distances(method, data.patches, data.pairs[first : first + _PAIRS_DESCRIBED]))
                bar.update(len(parts[-1]))
            seconds, distances = time.perf_counter() - start, np.concatenate(parts)
            curves[method.name] = false_rate, true_rate = roc_curve(distances, data.same)
            rows.append(
                {
                    "method": method.name,
                    "error_at_95": 100 * error_at_recall(distances, data.same),
                    "roc_area": 100 * float(np.diff(false_rate) @ (true_rate[1:] + true_rate[:-1]) / 2),
                    "seconds": seconds,
                }
            )
    return PatchReport(rows, {"pairs": len(data.pairs), "matching": int(data.same.sum())}, curves)


def _checked(data: PatchPairs) -> PatchPairs:
    if not isinstance(data, PatchPairs):
        raise error("data must be PatchPairs, as read_brown_pairs and cut_patch_pairs give")
    patches, pairs, same = map(as_array, data, data._fields)
    if patches.dtype != np.uint8 or patches.ndim != 3 or not 8 <= patches.shape[1] == patches.shape[2] <= 512:
        raise error(f"patches must be N x side x side uint8, 8 to 512 a side, not {patches.shape} {patches.dtype}")
    if pairs.dtype.kind not in "iu" or same.ndim != 1 or pairs.shape != (len(same), 2) or not len(same):
        raise error("pairs must be M x 2 integers, and same M booleans")
    if pairs.min() < 0 or pairs.max() >= len(patches):
        raise error(f"pairs must hold indices of the {len(patches)} patches")
    return PatchPairs(patches, pairs, same.astype(bool))


def _distances(method: Method, patches: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    used, places = np.unique(pairs, return_inverse=True)
    rows, places = describe_patches(method.features, patches[used]), places.reshape(-1, 2)
    distances = np.full(len(pairs), np.inf)
    # cv2's interface has no call for listed pairs, but a diagonal mask makes any matcher score them.
    for start in range(0, len(pairs), _PAIRS_MATCHED):
        trains, queries = places[start : start + _PAIRS_MATCHED].T
        for match in method.matcher.match(rows[queries], rows[trains], np.eye(len(queries), dtype=np.uint8)):
            distances[start + match.queryIdx] = match.distance
    return distances
