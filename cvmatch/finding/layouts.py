"""Proposals that need no keypoints: the whole target is slid over the scene at a coarse size."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cvmatch.finding.consensus import Proposal
from cvmatch.finding.edges import edge_field, softened
from cvmatch.finding.looks import fitted
from cvmatch.finding.pictures import Picture
from cvmatch.geometry.homographies import invert, lifted, zoom
from cvmatch.geometry.polygons import area
from cvmatch.kernels.threads import parallel_map

_TEMPLATE = 32**2  # pixels of a target that is slid by its brightness
_LIKELY = 0.5  # correlation
_FIELD, _POOL = 64**2, 4  # samples of the smaller edge field, and the pixels across each
_BLACK = 3  # grey levels above the darkest

# Turns in degrees, and scales, as far apart as a field of that size allows.
LEVEL = [(turn, 1.09**step) for turn in (0, -8, 8, -16, 16) for step in range(-5, 6) if turn == 0 or abs(step) < 4]
EXACT = [(turn, 1.09**step) for turn in (0, -8, 8) for step in (-1, 0, 1)]
TURNED = [(turn, 1.09**step) for turn in np.arange(22.5, 340, 7.5).tolist() for step in (-1, 0, 1)]


def by_brightness(target: Picture, scene: Picture, scale: float, count: int) -> Iterator[Proposal]:
    """For an icon or a crop: the places where the target fits best, upright and magnified by `scale`."""
    template = fitted(target, _TEMPLATE, most=scale)
    shrink = 1 / (template.to_picture[0, 0] * scale)
    seen = fitted(scene, shrink**2 * area(scene.polygon))
    if any(own > other for own, other in zip(template.image.shape, seen.image.shape, strict=True)):
        return
    image = template.image.copy()
    if template.mask is not None and template.mask.any():
        image[~template.mask] = image[template.mask].mean()
    scores = cv2.matchTemplate(seen.image, image, cv2.TM_CCOEFF_NORMED)
    height, width = image.shape
    if seen.mask is not None:
        scores *= seen.mask[height // 2 :, width // 2 :][: len(scores), : scores.shape[1]]
    for _ in range(count):
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        if best < _LIKELY:
            return
        scores[max(y - height // 2, 0) : y + height // 2, max(x - width // 2, 0) : x + width // 2] = 0
        yield Proposal(seen.to_picture @ zoom(1, -x, -y) @ invert(template.to_picture))


def by_edges(
    target: Picture, scene: Picture, poses: Sequence[tuple[float, float]], ratio: float, count: int
) -> Iterator[Proposal]:
    """For another season or sensor: the places where the run of the edges fits best.

    The scene is taken to show about `ratio` times the target's ground. `poses` are the turns and scales to try.
    """
    own, own_to_target = _pooled_field(target, _FIELD * max(1 / ratio, 1))
    seen, seen_to_scene = _pooled_field(scene, _FIELD * max(ratio, 1))
    size = [
        cv2.getOptimalDFTSize(max(pair) + min(pair) // 2) for pair in zip(own.shape[:2], seen.shape[:2], strict=True)
    ]
    spectrum = cv2.dft(np.pad(seen, ((0, size[0] - seen.shape[0]), (0, size[1] - seen.shape[1]), (0, 0))))
    height, width = spectrum.shape[:2]
    middle, seen_middle = ((np.array(some.shape[1::-1]) - 1) / 2 for some in (own, seen))

    def slide(pose: tuple[float, float]) -> tuple[float, np.ndarray]:
        turn, scale = pose
        warp = cv2.getRotationMatrix2D(middle.tolist(), -turn, scale)
        warp[:, 2] += (width / 2, height / 2) - middle
        placed = cv2.warpAffine(own, warp, (width, height))
        placed.view(np.complex64)[:] *= np.complex64(np.exp(2j * math.radians(turn)))
        scores = cv2.idft(cv2.mulSpectrums(spectrum, cv2.dft(placed), 0, conjB=True))[..., 0]
        # A rim or a horizon gives a broad ridge; the right place gives a sharp peak.
        scores = np.roll(scores, (height - round(seen_middle[1]), width - round(seen_middle[0])), (0, 1))
        scores = cv2.subtract(scores, cv2.blur(scores, (5, 5)))
        _, best, _, (x, y) = cv2.minMaxLoc(scores)
        warp[:, 2] += np.array([x, y]) + seen_middle.round() - (width, height)
        return best / (float(cv2.norm(scores)) + 1e-9), warp

    found = sorted(parallel_map(slide, poses), key=lambda some: -some[0])
    for _, warp in found[:count]:
        yield Proposal(seen_to_scene @ lifted(warp) @ invert(own_to_target))


def _pooled_field(picture: Picture, samples: float) -> tuple[np.ndarray, np.ndarray]:
    """H x W x 2, without its local mean, and the homography from it to the picture."""
    look = fitted(picture, samples * _POOL**2, most=math.inf)
    soft, square = softened(look.image), np.ones((5, 5), np.uint8)
    # The black surround of a round or a turned image has an edge that two such images share, whatever they show.
    void = cv2.morphologyEx((soft < soft.min() + _BLACK).view(np.uint8), cv2.MORPH_OPEN, square)
    void = void if look.mask is None else void | ~look.mask
    field = edge_field(soft) * (cv2.dilate(void, square, iterations=3) == 0)
    pooled = cv2.pyrDown(cv2.pyrDown(cv2.merge(list(field))))
    return pooled - cv2.blur(pooled, (9, 9)), look.to_picture @ zoom(_POOL)
