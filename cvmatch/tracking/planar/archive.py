"""The file that holds a target. Keypoints are left out: learning them again takes milliseconds."""

import numpy as np

from cvmatch.core.checks import as_finite, as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, load_arrays, save_arrays
from cvmatch.finding.pictures import Levels
from cvmatch.geometry.homographies import is_plausible
from cvmatch.geometry.polygons import area
from cvmatch.tracking.planar.alignment import Appearance
from cvmatch.tracking.planar.plane import Plane
from cvmatch.tracking.planar.target import MAX_VIEWS, Target, as_quad

_KIND, _VERSION = "planar target", 1


def save(path: StrPath, target: Target, plane: Plane | None) -> None:
    arrays = {"quad": target.quad, "views": np.array(len(target.views))}
    for n, (levels, polygon, to_target, mask) in enumerate(target.views):
        arrays |= {f"picture_{n}": levels[0], f"polygon_{n}": polygon, f"homography_{n}": to_target}
        arrays |= {f"mask_{n}": mask[0]} if mask else {}
    if plane:
        arrays |= {
            "frame_width": np.array(plane.width),
            "is_box": np.array(plane.is_box),
            "sightings": plane.sightings,
            "errors": plane.errors,
        }
    save_arrays(path, _KIND, _VERSION, arrays)


def load(path: StrPath) -> tuple[Target, Plane | None]:
    arrays = load_arrays(path, _KIND, _VERSION)
    try:
        views = [_view(arrays, n) for n in range(as_int(int(arrays["views"]), "views", 1, MAX_VIEWS))]
        target = Target(as_quad(arrays["quad"]), views)
        return target, _plane(arrays, target.quad) if "sightings" in arrays else None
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
    mask = arrays.get(f"mask_{n}")
    if mask is not None and (mask.dtype, mask.shape) != (picture.dtype, picture.shape):
        raise error(f"mask_{n} does not fit picture_{n}")
    return Appearance(Levels(picture), polygon, to_target, None if mask is None else Levels(np.ascontiguousarray(mask)))


def _plane(arrays: dict[str, np.ndarray], quad: np.ndarray) -> Plane:
    sightings = as_finite(arrays["sightings"], "sightings", (-1, 4, 2))
    errors = as_finite(arrays["errors"], "errors", (len(sightings),))
    return Plane(quad, as_int(int(arrays["frame_width"]), "frame_width", 1), bool(arrays["is_box"]), sightings, errors)
