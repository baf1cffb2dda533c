"""Camera calibrations, as calibration tools and data sets write them.

Tools differ mostly in how they spell and nest the same few entries. So a file is first split into one flat group of
entries for each camera, and every group is then read by the same rules.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.io.documents import read_document

LensModel = Literal["pinhole", "fisheye"]
Entries = dict[str, Any]
PINHOLE_COUNTS = 4, 5, 8, 12, 14  # how many distortion coefficients OpenCV's standard lens takes

# Keys and the names of models are compared in lower case and without punctuation.
_MATRIX_KEYS = (
    *("cameramatrix", "k", "mtx", "m", "intrinsics", "intrinsicmatrix", "intrinsic", "cammatrix", "matrix"),
    *("prect", "p", "projectionmatrix"),  # of rectified images, which have no distortion
)
_DISTORTION_KEY = re.compile(r"d|coeffs|(lens|camera)?dist(ortion)?(coef+(icient)?s?|param(eter)?s|matrix|vector)?")
_TERMS: tuple[str, ...] = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "taux", "tauy"
_VAGUE_MODEL_KEYS = "model", "type"  # these may as well name the product
_MODEL_KEYS = "distortionmodel", "distortiontype", "cameramodel", "cameratype", "lensmodel", "modeltype"
_FISHEYE_FLAGS = "fisheyemodel", "fisheye", "isfisheye", "usefisheye"
_FISHEYES = re.compile(r"(opencv)?fisheye|equidistant|(pinhole)?equi|(kannalabrandt|kb)[48]?")
_PINHOLES = re.compile(
    r"|none|standard|pinhole|perspective|rectified|plumbbob|rational(polynomial)?|(pinhole)?radtan|radialtangential"
    r"|brown(conrady)?|(full)?opencv"
)
_OTHER_LENSES = re.compile(r"^(ds|mei|e?ucm|fov)$|omni|sphere|fisheye|radial|rectangular|unified|brown|theta|division")
_WIDTHS_AND_HEIGHTS = (
    *((f"{start}width", f"{start}height") for start in ("image", "img", "frame", "resolution", "")),
    *(("cols", "rows"), ("w", "h")),
)
_SIZE_KEY = re.compile(r"(image|img|frame|camera|calib)?(size|resolution|shape|dim(ension)?s?)|s|srect")
_PARTS = re.compile(r"intrinsics?|cameramatrix|projectionparameters")  # maps that hold a part of one camera's numbers
_NUMBERED = re.compile(r"(?P<key>.+?)_?(?P<camera>\d+|left|right|(?<=_)[lr]|(?<=[a-z])[LR])", re.ASCII)
_MOST_NUMBERS, _DEEPEST, _MOST_GROUPS = 64, 3, 1000


class Calibration(NamedTuple):
    matrix: np.ndarray
    distortion: np.ndarray
    size: tuple[int, int] | None
    model: LensModel


def read_calibration(path: StrPath, name: str | None = None) -> Calibration:
    """The camera of that name in the file, or its first. The numbers' values are for the caller to check."""
    content, closed = read_document(path)
    try:
        if isinstance(content, str | list) and _are_numbers(content):
            content = {"K": content, "D": []}
        groups = dict(_groups(content))
        cameras = {key: group for key, group in groups.items() if _has_camera(group)}
        if not cameras:
            for group in groups.values():
                _model(group)  # an unknown model is the likelier cause
            raise error("it has no camera_matrix (or K, mtx, intrinsics, or fx, fy, cx and cy)")
        if name is not None and name not in cameras:
            known = ", ".join(filter(None, cameras)) or "one camera, which has no name"
            raise error(f"it has no camera named {name!r}; it holds {known}")
        return _calibration(cameras[next(iter(cameras)) if name is None else name], closed)
    except error as cause:
        raise error(f"{path} is not a usable calibration: {cause}") from None


def _plain(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def _groups(content: Any) -> Iterator[tuple[str, Entries]]:
    """Every named group of entries that may be a camera, outermost first, with what it inherits."""
    queue: list[tuple[str, Any, Entries]] = [("", content, {})]
    for name, node, inherited in queue:
        if isinstance(node, list):
            node = {str(number): item for number, item in enumerate(node) if isinstance(item, dict)}
        if not isinstance(node, dict) or len(queue) > _MOST_GROUPS:
            continue
        own, children = _split(node)
        group = inherited | own
        yield name, group
        if not name and isinstance(children.get("Camera"), dict):  # ORB-SLAM's Camera1 has Camera's size and type
            group = group | _split(children["Camera"])[0]
        shared = {key: value for key, value in group.items() if _is_shared(key)}
        queue += [(f"{name}.{key}" if name else key, child, shared) for key, child in children.items()]


def _split(node: Entries) -> tuple[Entries, Entries]:
    """A map's own entries, and the maps below it: nested ones, `Camera1.fx`, and `M1` with `D1`."""
    own: Entries = {}
    children: Entries = {}
    for key, value in node.items():
        plain = _plain(key)
        if "." in key:
            start, rest = key.split(".", 1)
            if isinstance(children.setdefault(start, {}), dict):
                children[start] = children[start] | {rest: value}
        elif isinstance(value, dict) and "data" not in value:
            if _PARTS.fullmatch(plain) or _DISTORTION_KEY.fullmatch(plain) or _SIZE_KEY.fullmatch(plain):
                own |= {_plain(inner): item for inner, item in value.items()}
            else:
                children[key] = value
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            children[key] = value
        else:
            own[plain] = value
    return own, children | _numbered(node)


def _numbered(node: Entries) -> Entries:
    """Cameras whose entries differ in their ending, each named by its matrix. KITTI's rectified ones come first."""
    parts = {key: match for key in node if (match := _NUMBERED.fullmatch(key))}
    cameras = {}
    for key, match in sorted(parts.items(), key=lambda item: "rect" not in item[0]):
        if _plain(match["key"]) in _MATRIX_KEYS and _are_numbers(node[key]) and len(_numbers(node[key], key)) >= 9:
            cameras[key] = {
                other["key"]: node[sibling]
                for sibling, other in parts.items()
                if other["camera"] == match["camera"] and ("rect" in sibling) == ("rect" in key)
            }
    return cameras


def _is_shared(key: str) -> bool:
    sides = (side for pair in _WIDTHS_AND_HEIGHTS for side in pair)
    return key in (*_MODEL_KEYS, *_VAGUE_MODEL_KEYS, *_FISHEYE_FLAGS, *sides) or bool(_SIZE_KEY.fullmatch(key))


def _has_camera(group: Entries) -> bool:
    return "fx" in group or any(key in group for key in _MATRIX_KEYS)


def _calibration(group: Entries, closed: bool) -> Calibration:
    model = _model(group)
    key = next((key for key in _MATRIX_KEYS if key in group), None)
    if key is None:
        if missing := [name for name in ("fy", "cx", "cy") if name not in group]:
            raise error(f"it has fx but no {missing[0]}")
        numbers = np.array([_number(group[name], name) for name in ("fx", "fy", "cx", "cy")])
    else:
        numbers = _numbers(group[key], "the camera matrix")
    matrix = _matrix(numbers)
    distortion = np.zeros(4) if len(numbers) == 12 else _distortion(group, model)
    if distortion is None:
        # Silence means "none" only if the rest of the file cannot have been lost, and nothing else could be meant.
        lists = (value for other, value in group.items() if other != key and _are_numbers(value))
        if (key and not closed) or any(len(_numbers(value, "")) in PINHOLE_COUNTS for value in lists):
            raise error("it has no distortion_coefficients (or D, dist, distCoeffs); write D: [] if the lens has none")
        distortion = np.zeros(4)
    return Calibration(matrix, distortion, _size(group, matrix[:2, 2]), model)


def _model(group: Entries) -> LensModel:
    fisheye = any(str(group.get(flag)).lower() in ("1", "1.", "1.0", "true", "yes") for flag in _FISHEYE_FLAGS)
    for key in _MODEL_KEYS + _VAGUE_MODEL_KEYS:
        name = _plain(group[key]) if isinstance(group.get(key), str) else ""
        if _FISHEYES.fullmatch(name):
            fisheye = True
        elif not _PINHOLES.fullmatch(name) and (key in _MODEL_KEYS or _OTHER_LENSES.search(name)):
            raise error(f"its lens model, {group[key]}, is not supported; only pinhole and equidistant fisheye are")
    return "fisheye" if fisheye else "pinhole"


def _matrix(numbers: np.ndarray) -> np.ndarray:
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    if len(numbers) not in (9, 12):
        raise error(f"the camera matrix must be 3 x 3, 3 x 4, or fx, fy, cx, cy, and it has {len(numbers)} numbers")
    matrix = numbers.reshape(3, -1)[:, :3]
    return matrix.T if matrix[2, :2].any() and not matrix[:2, 2].any() else matrix  # Open3D writes columns


def _distortion(group: Entries, model: LensModel) -> np.ndarray | None:
    if key := next(filter(_DISTORTION_KEY.fullmatch, group), None):
        return _numbers(group[key], "the distortion")
    if not (given := [term for term in _TERMS if term in group]):
        return None
    terms = ("k1", "k2", "k3", "k4", "p1", "p2") if model == "fisheye" else _TERMS
    if model == "pinhole":
        terms = terms[: next(count for count in PINHOLE_COUNTS if count > _TERMS.index(given[-1]))]
    return np.array([_number(group.get(term, "0"), term) for term in terms])


def _size(group: Entries, centre: np.ndarray) -> tuple[int, int] | None:
    for sides in _sizes(group, centre):
        if not (np.isfinite(sides) & (sides >= 0)).all():
            raise error(f"the image's width and height must be positive, not {sides[0]:g} and {sides[1]:g}")
        if (sides >= np.maximum(centre / 2, 1)).all():  # not unset, nor the size of the chessboard
            return round(sides[0]), round(sides[1])
    return None


def _sizes(group: Entries, centre: np.ndarray) -> Iterator[np.ndarray]:
    for keys in _WIDTHS_AND_HEIGHTS:
        if all(key in group for key in keys):
            yield np.array([_number(group[key], re.sub("^image", "image_", key)) for key in keys])
    for key in filter(_SIZE_KEY.fullmatch, group):
        if _are_numbers(group[key]) and len(numbers := _numbers(group[key], key)) in (2, 3):
            # Programs store `image.shape` under these keys too. The principal point tells which side comes first.
            sides, swapped = numbers[:2], numbers[1::-1]
            yield swapped if 2 * np.abs(swapped - 2 * centre).sum() < np.abs(sides - 2 * centre).sum() else sides


def _numbers(value: Any, name: str) -> np.ndarray:
    """All that a matrix holds, whether it is a map with `data`, nested lists, or text."""

    def words(item: Any, depth: int) -> Iterator[str]:
        if isinstance(item, list) and depth < _DEEPEST:
            for inner in item[: _MOST_NUMBERS + 1]:
                yield from words(inner, depth + 1)
        else:
            yield from re.findall(r"[^\s,;x×()\[\]]+", item) if isinstance(item, str) else ["?"]  # noqa: RUF001

    found = words(value["data"] if isinstance(value, dict) and "data" in value else value, 0)
    try:
        return np.array([float(word) for _, word in zip(range(_MOST_NUMBERS), found, strict=False)])
    except ValueError:
        raise error(f"{name} must hold only numbers") from None


def _number(value: Any, name: str) -> float:
    if len(numbers := _numbers(value, name)) != 1:
        raise error(f"{name} must be one number")
    return float(numbers[0])


def _are_numbers(value: Any) -> bool:
    try:
        return len(_numbers(value, "")) > 0
    except error:
        return False
