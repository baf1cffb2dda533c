"""`findTarget`: proposals go before the judge until one convinces it."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cvmatch.core.checks import as_int
from cvmatch.core.types import Device, Mask
from cvmatch.finding.consensus import TOLERANCE, Matches
from cvmatch.finding.inputs import ImageOrFile, as_scene, as_target, unusable
from cvmatch.finding.judge import Fault, Verdict, choose, is_new, judge, outweighs
from cvmatch.finding.pictures import Picture
from cvmatch.finding.proposals import Proposer, Stage
from cvmatch.finding.result import TargetResult
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import centre, outline
from cvmatch.methods import create_method

_FEATURES, _MOST_FEATURES = 1000, 100_000
_ENOUGH = 2.0  # certainty that ends the search when a stage ends
_TOLERANCE_PER_PIXEL = 1 / 600  # of an inlier, by the scene's long side
_NEAREST = 0.05  # of the depth of the matched part; an outline stops before its plane comes nearer than this


def findTarget(
    target: ImageOrFile,
    scene: ImageOrFile,
    *,
    targetMask: Mask = None,
    sceneMask: Mask = None,
    method: str = "auto",
    nfeatures: int = _FEATURES,
    device: Device = "cpu",
) -> TargetResult:
    """Find a flat picture in a scene, and say so only if it is there.

    Args:
        target: the picture to look for, as an array or a file. Its transparent pixels are not part of it.
        scene: the image to look in, as an array or a file.
        targetMask: nonzero on the part of the target that counts, with the target's height and width.
        sceneMask: nonzero where to look, with the scene's height and width.
        method: "auto" tries the cheap ways first, and works harder only if it must. A name such as "sift", "oneway" or
            "cnn:FILE" has that method alone propose places. The same judge rules on them.
        nfeatures: the most keypoints that a named method takes from each image. With "auto", the number grows with
            the images, in proportion to this.
        device: where keypoints are described and matched.

    Returns:
        A `TargetResult`, with `found`, `homography`, `outline`, the matched points and, if not found, the `reason`.

    Example:
        >>> result = cvmatch.findTarget("data/box.png", "data/box_in_scene.png")
        >>> result.found
        True
    """
    start, nfeatures = time.perf_counter(), as_int(nfeatures, "nfeatures", 1, _MOST_FEATURES)
    named = None if isinstance(method, str) and method.lower() == "auto" else create_method(method, nfeatures, device)
    own, seen = as_target(target, targetMask), as_scene(scene, sceneMask)
    if reason := unusable(own, "target") or unusable(seen, "scene"):
        return TargetResult(False, reason=reason)
    proposer = Proposer(own, seen, nfeatures / _FEATURES, device)
    verdict, matches = _hear(own, seen, [proposer.by_method(named)] if named else proposer.stages())
    fault = _fault(own, seen, proposer, verdict)
    if verdict and fault is None:
        result = _found(own, seen, verdict, matches)
        result = result if named else _inliers_of(result)  # the rest were never more than candidates
    else:
        reason = (fault or Fault.CHANCE).value
        result = _with_matches(TargetResult(False, reason=reason), proposer.matches if named else None, 0)
    seconds = proposer.learning_seconds, time.perf_counter() - start - proposer.learning_seconds
    return replace(result, keypointCounts=proposer.keypoint_counts, seconds=seconds)


def _fault(target: Picture, scene: Picture, proposer: Proposer, verdict: Verdict | None) -> Fault | None:
    """The verdict's fault, unless the target's mirror image explains the scene better. Layouts are often symmetric."""
    fault = verdict.fault if verdict else Fault.CHANCE
    if fault is Fault.AMBIGUOUS or (verdict and verdict.convincing):
        return fault
    mirror = target.mirrored()
    mirrored, _ = _hear(mirror, scene, [proposer.mirrored(mirror)])
    if not mirrored or mirrored.fault:
        return fault
    return None if verdict and not fault and not outweighs(mirror.polygon, mirrored, verdict) else Fault.MIRRORED


def _hear(target: Picture, scene: Picture, stages: Iterable[Stage]) -> tuple[Verdict | None, Matches | None]:
    """The judge's choice among the proposals, and the matches that led to it."""
    verdicts: list[Verdict] = []
    matches: dict[int, Matches | None] = {}
    best = None
    for stage in stages:
        for proposal in stage:
            if not is_new(target.polygon, proposal.homography, verdicts):
                continue
            verdicts.append(verdict := judge(target, scene, proposal.homography, proposal.support))
            matches[id(verdict)] = proposal.matches
            if verdict.convincing:
                break
        best = choose(target.polygon, verdicts)
        if best and (best.convincing or (best.fault is None and best.certainty > _ENOUGH)):
            break
    return best, matches.get(id(best))


def _found(target: Picture, scene: Picture, verdict: Verdict, matches: Matches | None) -> TargetResult:
    homography = verdict.homography / (verdict.homography[2, 2] or 1)
    corners = _outline(homography, target.shape, centre(verdict.points))
    result = TargetResult(True, homography, corners, score=verdict.evidence.agreement)
    result = _with_matches(result, matches, max(TOLERANCE, _TOLERANCE_PER_PIXEL * max(scene.shape)))
    if result.inliers.sum() >= 4:
        return result
    # It was found without keypoints, so the blocks that confirm it stand for the matches.
    points, everyone = verdict.points, np.ones(len(verdict.points), bool)
    return replace(
        result, targetPoints=points, scenePoints=project(points, homography), inliers=everyone, localHomographies=None
    )


def _with_matches(result: TargetResult, matches: Matches | None, tolerance: float) -> TargetResult:
    if matches is None:
        return result
    own, seen = (np.array(some[:, :, 2], np.float64) for some in (matches.target, matches.scene))
    misses = (
        np.full(len(own), np.inf)
        if result.homography is None
        else np.hypot(*(project(own, result.homography) - seen).T)
    )
    return replace(
        result, targetPoints=own, scenePoints=seen, inliers=misses < tolerance, localHomographies=matches.poses
    )


def _inliers_of(result: TargetResult) -> TargetResult:
    kept, poses = result.inliers, result.localHomographies
    own, seen, poses = result.targetPoints[kept], result.scenePoints[kept], None if poses is None else poses[kept]
    return replace(result, targetPoints=own, scenePoints=seen, inliers=kept[kept], localHomographies=poses)


def _outline(homography: np.ndarray, shape: tuple[int, ...], focus: np.ndarray) -> np.ndarray:
    """Corners past the plane's horizon have no place in the scene, so the target is shrunk until they are before it."""
    corners = outline(shape)
    depths = (np.c_[corners, np.ones(4)] @ homography[2]) / (homography[2] @ (*focus, 1))
    shrink = (1 - _NEAREST) / max(1 - depths.min(), 1 - _NEAREST)
    return project(focus + shrink * (corners - focus), homography)
