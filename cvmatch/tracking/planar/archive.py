"""The file that holds a target. Keypoints are left out: learning them again takes milliseconds."""

import numpy as np

from cvmatch.core.checks import as_finite, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, load_arrays, save_arrays
from cvmatch.geometry.homographies import is_plausible
from cvmatch.geometry.polygons import area
from cvmatch.tracking.planar.alignment import Appearance
from cvmatch.tracking.planar.frames import Levels
from cvmatch.tracking.planar.target import MAX_VIEWS, Target, as_quad

_KIND, _VERSION = "planar target", 1


def save(path: StrPath, target: Target) -> None:
    arrays = {"quad": target.quad, "views": np.array(len(target.views))}
    for n, (levels, polygon, to_target) in enumerate(target.views):
        arrays |= {f"picture_{n}": levels[0], f"polygon_{n}": polygon, f"homography_{n}": to_target}
    save_arrays(path, _KIND, _VERSION, arrays)


def load(path: StrPath) -> Target:
    arrays = load_arrays(path, _KIND, _VERSION)
    try:
        views = [_view(arrays, n) for n in range(as_int(int(arrays["views"]), "views", 1, MAX_VIEWS))]
        return Target(as_quad(arrays["quad"]), views)
    except (KeyError, TypeError, ValueError) as cause:
        raise error(f"{path} is a damaged planar target ({cause})") from None


def _view(arrays: dict[str, np.ndarray], n: int) -> Appearance:
    picture = np.ascontiguousarray(arrays[f"picture_{n}"])
    polygon = as_finite(arrays[f"polygon_{n}"], f"polygon_{n}", (-1, 2))
    to_target = as_finite(arrays[f"homography_{n}"], f"homography_{n}", (3, 3))
    if picture.dtype != np.uint8 or picture.ndim != 2 or not picture.size:
        raise error(f"picture_{n} is not an 8-bit grey image")
    if not (area(polygon) > 0 and np.abs(polygon).max() <= max(picture.shape) and is_plausible(to_target, polygon)):
        raise error(f"view {n} does not show the target")
    return Appearance(Levels(picture), polygon, to_target)
