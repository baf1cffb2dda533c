"""Stereo pairs with ground truth, in the layouts of Middlebury's downloads or in a plain one."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.core.checks import as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, read_text
from cvmatch.io.images import decode_image
from cvmatch.stereo.views import read_views, shrink

_SUFFIXES = (".png", ".ppm", ".pgm", ".pfm")
_MASKS = ("visible", "nonocc", "occl", "mask0nocc")  # white where a pixel is visible


@dataclass(frozen=True)
class StereoScene:
    name: str
    left: np.ndarray
    right: np.ndarray
    truth: np.ndarray  # float32: the left view's disparity in pixels, NaN where unknown
    visible: np.ndarray  # bool: the truth is known, and the right view sees the point
    levels: int  # the range to search, from 0


class _Layout(NamedTuple):
    left: str
    right: str
    truth: str
    scales: Mapping[range, int]  # Middlebury states the truth's scale only on its web pages; the width tells it


_SCALES_TO_2003 = {
    range(384, 385): 16,
    range(284, 436): 8,
    range(450, 451): 4,
    range(900, 901): 2,
    range(1800, 1801): 1,
}
_SCALES_FROM_2005 = {range(410, 470): 3, range(615, 705): 2, range(1230, 1410): 1}
_LAYOUTS = (
    _Layout("left", "right", "truth", {}),
    _Layout("scene1.row3.col3", "scene1.row3.col4", "truedisp.row3.col3", _SCALES_TO_2003),
    _Layout("im2", "im6", "disp2", _SCALES_TO_2003),
    _Layout("imL", "imR", "groundtruth", _SCALES_TO_2003),
    _Layout("view1", "view5", "disp1", _SCALES_FROM_2005),
    _Layout("Illum1/Exp1/view1", "Illum1/Exp1/view5", "disp1", _SCALES_FROM_2005),
    _Layout("im0", "im1", "disp0GT", {}),
    _Layout("im0", "im1", "disp0", _SCALES_TO_2003),
)


def read_stereo_scenes(folder: StrPath, max_width: int = 750) -> list[StereoScene]:
    """The scenes in and below `folder`, each shrunk by the smallest whole factor that brings it to `max_width`."""
    root, max_width = as_path(folder, "folder"), as_int(max_width, "max_width", 1)
    if not root.is_dir():
        raise error(f"{folder} is not a folder")
    scenes = []
    for place in [root, *sorted(path for path in root.rglob("*") if path.is_dir())]:
        for layout in _LAYOUTS:
            paths = [path for stem in layout[:3] if (path := _find(place, str(stem)))]
            if len(paths) == 3:
                name = root.resolve().name if place == root else place.relative_to(root).as_posix()
                try:
                    scenes.append(_read_scene(name, paths, layout.scales, max_width))
                except error as cause:
                    raise error(f"{place}: {cause}") from None
                break
    if not scenes:
        raise error(
            f"{folder} holds no stereo pair with ground truth: expected Middlebury's folders, "
            "or folders with left.png, right.png, truth.png and info.json"
        )
    return scenes


def visibility(truth: np.ndarray) -> np.ndarray:
    """Where the known pixels land inside the right view, and nothing over a pixel nearer lands on them."""
    width = truth.shape[1]
    landing = np.rint(np.arange(width) - truth)
    rows, columns = np.nonzero((landing >= 0) & (landing < width))
    targets, disparities = (rows, landing[rows, columns].astype(int)), truth[rows, columns]
    nearest, visible = np.full(truth.shape, -np.inf, truth.dtype), np.zeros(truth.shape, bool)
    np.maximum.at(nearest, targets, disparities)
    visible[rows, columns] = nearest[targets] <= disparities + 1
    return visible


def _find(folder: Path, stem: str) -> Path | None:
    return next((path for suffix in _SUFFIXES if (path := folder / f"{stem}{suffix}").is_file()), None)


def _read_scene(name: str, paths: list[Path], scales: Mapping[range, int], max_width: int) -> StereoScene:
    folder, views = paths[2].parent, read_views(paths[0], paths[1])
    height, width = views[0].shape[:2]
    info, stored = _read_info(folder), _read_map(paths[2], (height, width))
    usual = (
        1 if stored.dtype.kind == "f" else next((scale for widths, scale in scales.items() if width in widths), None)
    )
    if info.get("scale", usual) is None:
        raise error(f'the scale of {paths[2].name} is unknown; add an info.json such as {{"scale": 4}}')
    scale = as_float(info.get("scale", usual), "scale", 1e-6, 1e6)
    truth = np.where(np.isfinite(stored) & (stored > 0), stored / scale, np.nan).astype(np.float32)
    mask = next((path for stem in _MASKS if (path := _find(folder, stem))), None)
    # Middlebury's later masks have grey for occluded pixels.
    visible = visibility(truth) if mask is None else ((marks := _read_map(mask, truth.shape)) == max(marks.max(), 1))

    factor = -(-width // max_width)
    left, right = (shrink(view, factor) for view in views)
    centres = tuple(slice(factor // 2, length * factor, factor) for length in left.shape[:2])
    truth, visible = truth[centres] / factor, visible[centres] & np.isfinite(truth[centres])
    if not visible.any():
        raise error(f"{paths[2].name} holds no visible pixel of known disparity")
    levels = -(-as_int(info["levels"], "levels", 1) // factor) if "levels" in info else math.ceil(np.nanmax(truth)) + 2
    return StereoScene(name, left, right, truth, visible, levels)


def _read_info(folder: Path) -> dict[str, object]:
    """The `scale` and `levels` that the folder states."""
    info: dict[str, object] = {}
    if (calibration := folder / "calib.txt").is_file() and (
        found := re.search(r"ndisp\s*=\s*(\d+)", read_text(calibration))
    ):
        info["levels"] = int(found[1])
    if (path := folder / "info.json").is_file():
        try:
            stated = json.loads(read_text(path))
        except json.JSONDecodeError as cause:
            raise error(f"info.json is not JSON: {cause}") from None
        if not isinstance(stated, dict) or not stated.keys() <= {"scale", "levels"}:
            raise error('info.json must be an object with "scale", "levels" or both')
        info |= stated
    return info


def _read_map(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The numbers as stored, which `read_image` would rescale."""
    values = decode_image(path, cv2.IMREAD_ANYDEPTH)
    values = values[..., 0] if values.ndim == 3 else values
    if values.shape != shape:
        raise error(f"{path.name} is {values.shape[1]} x {values.shape[0]} but the views are {shape[1]} x {shape[0]}")
    return values
