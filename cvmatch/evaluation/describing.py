"""Rows for patches and affine frames from any feature object, though OpenCV's take only keypoints."""

from typing import Any

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.pyramid import ScaleSpace
from cvmatch.patches.sampler import sample_patches

SIDE = 32  # of patches cut from images; at 64, most would be enlargements, and SIFT would describe their noise
SIFT_WINDOW = 6.0  # keypoint sizes across SIFT's 4 x 4 cells
_WINDOWS = {"AKAZE": 10.0, "BRISK": 3.0, "KAZE": 12.0, "SURF": 2.7}  # the same for others, in their own sizes
_SCALED = ("BoostDesc", "VGG")  # whose scale factor is their window
_SHEET_SIDE = 16  # patches across the image that one call of `compute` gets


def cut_patches(pyramid: ScaleSpace, frames: np.ndarray, window: float) -> np.ndarray:
    """N x SIDE x SIDE uint8."""
    return np.rint(sample_patches(pyramid, frames, SIDE, window)).astype(np.uint8)


def describe_patches(features: Any, patches: np.ndarray) -> np.ndarray:
    """A row for each of one upright uint8 patch or more, with the descriptor's window fitted to the patch."""
    count = _SHEET_SIDE**2
    return np.concatenate([_describe_sheet(features, patches[n : n + count]) for n in range(0, len(patches), count)])


def _describe_sheet(features: Any, patches: np.ndarray) -> np.ndarray:
    if isinstance(features, cv2.ORB):  # it reads a fixed number of pixels, whatever the keypoint's size
        shrunk = (features.getPatchSize(),) * 2
        patches = np.stack([cv2.resize(patch, shrunk, interpolation=cv2.INTER_AREA) for patch in patches])
    side = patches.shape[1]
    # Our networks also look around their window, where they must not see the next patch.
    sheet, centres = _lay_out(patches, side if isinstance(features, Feature2D) else side // 4)
    if isinstance(features, Feature2D):
        frames = np.zeros((len(patches), 2, 3))
        frames[:, :, :2], frames[:, :, 2] = np.eye(2) * side / (2 * features.getPatchWindow()), centres
        return features.computeFrames(sheet, frames)
    name = type(features).__name__
    size = side / (features.getScaleFactor() if name in _SCALED else _WINDOWS.get(name, SIFT_WINDOW))
    # KAZE reads class_id as its level of blur, and gives NaN at level 0.
    keypoints = [cv2.KeyPoint(x, y, size, 0, class_id=1) for x, y in centres.tolist()]
    try:
        kept, rows = features.compute(sheet, keypoints)
    except cv2.error as cause:
        raise error(f"{name} cannot describe given keypoints: {cause.err or 'it only detects'}") from None
    if len(kept) != len(patches):
        raise error(f"{name} dropped {len(patches) - len(kept)} keypoints, so it cannot describe patches")
    return rows


def _lay_out(patches: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """One image of the patches, and their centres. Margins keep blurs and border rules from reaching a patch."""
    count, side = patches.shape[:2]
    border = 2 * side
    cells = np.pad(patches, ((0, -count % _SHEET_SIDE), (margin, margin), (margin, margin)), "edge")
    pitch = cells.shape[1]
    sheet = cells.reshape(-1, _SHEET_SIDE, pitch, pitch).swapaxes(1, 2).reshape(-1, _SHEET_SIDE * pitch)
    places = np.column_stack(np.divmod(np.arange(count), _SHEET_SIDE)[::-1])
    return np.pad(sheet, border, "edge"), border + places * pitch + (pitch - 1) / 2
