"""The feature pipelines that are compared, and OpenCV's usual way of matching them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import cvmatch

BUDGET = 1000


class RootSIFT:
    def __init__(self, budget: int = BUDGET) -> None:
        self.sift = cv2.SIFT.create(budget)

    def detectAndCompute(self, image: np.ndarray, mask: None) -> tuple:
        return self._rooted(*self.sift.detectAndCompute(image, mask))

    def compute(self, image: np.ndarray, keypoints: tuple) -> tuple:
        return self._rooted(*self.sift.compute(image, keypoints))

    def defaultNorm(self) -> int:
        return cv2.NORM_L2

    @staticmethod
    def _rooted(keypoints: tuple, descriptors: np.ndarray) -> tuple:
        return keypoints, np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1))


class Teblid:
    """TEBLID's 256 bits on ORB's keypoints; or, in `compute`, on SIFT's."""

    def __init__(self) -> None:
        self.orb = cv2.ORB.create(BUDGET)
        self.for_orb, for_sift = (cv2.xfeatures2d.TEBLID.create(scale, 103) for scale in (1.0, 6.75))
        self.compute, self.defaultNorm = for_sift.compute, for_sift.defaultNorm

    def detectAndCompute(self, image: np.ndarray, mask: None) -> tuple:
        return self.for_orb.compute(image, self.orb.detect(image, mask))


class Aliked:
    def __init__(self, data: Path) -> None:
        import kornia
        import torch

        self.network = kornia.feature.ALIKED("aliked-n16", BUDGET, -1).eval().requires_grad_(False)
        self.network.load_state_dict(torch.load(data / "peers/aliked-n16.pth", "cpu", weights_only=True))

    def detectAndCompute(self, image: np.ndarray, mask: None) -> tuple:
        import torch

        found = self.network(torch.from_numpy(image)[None, None] / 255)[0]
        return cv2.KeyPoint.convert(found.keypoints.numpy()), found.descriptors.numpy()


OURS: dict[str, Callable[..., Any]] = {
    "cvmatch.CNN": partial(cvmatch.CNN.create, BUDGET),
    "cvmatch.CNN accurate": partial(cvmatch.CNN.create, BUDGET, model="accurate"),
    "cvmatch.DeepCD": partial(cvmatch.DeepCD.create, BUDGET),
}
MODES = {f"cvmatch.DeepCD {mode}": partial(cvmatch.DeepCD.create, BUDGET, mode=mode) for mode in ("compact", "real")}


def makers(data: Path) -> dict[str, Callable[[], Any]]:
    peers: dict[str, Callable[[], Any]] = {
        "ORB": partial(cv2.ORB.create, BUDGET),
        "ORB+TEBLID": Teblid,
        "SIFT": partial(cv2.SIFT.create, BUDGET),
        "RootSIFT": RootSIFT,
    }
    if hasattr(cv2, "XFeat") and (model := data / "peers/xfeat_640x640.onnx").exists():
        peers["XFeat"] = partial(cv2.XFeat.create, str(model), BUDGET, 0.0)
    return peers | OURS | MODES


def matcher_for(name: str, features: Any, cross_check: bool) -> Any:
    """OpenCV's own matcher, but for the one kind of descriptor that it cannot read."""
    if name == "cvmatch.DeepCD real":
        return cvmatch.DeepCDMatcher.create(crossCheck=cross_check)
    return cv2.BFMatcher(features.defaultNorm(), cross_check)


def positions(keypoints: Sequence[cv2.KeyPoint]) -> np.ndarray:
    return np.array([keypoint.pt for keypoint in keypoints], np.float64).reshape(-1, 2)


def extract(features: Any, image: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """N x 2 points and their descriptors."""
    keypoints, descriptors = features.detectAndCompute(image, mask)
    return positions(keypoints), descriptors


def matched_points(
    matches: Sequence[cv2.DMatch], query: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return query[[match.queryIdx for match in matches]], train[[match.trainIdx for match in matches]]


def mutual_points(matcher: Any, first: tuple, second: tuple) -> tuple[np.ndarray, np.ndarray]:
    """The points of two results of `extract` that a cross-checking matcher pairs."""
    matches = matcher.match(first[1], second[1]) if len(first[0]) and len(second[0]) else ()
    return matched_points(matches, first[0], second[0])


def ratio_test(neighbours: Sequence[Sequence[cv2.DMatch]]) -> list[cv2.DMatch]:
    return [best for best, second in neighbours if best.distance < 0.8 * second.distance]
