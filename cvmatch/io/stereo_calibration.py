"""The calibrations of stereo rigs: two cameras, and where the second one stands."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.io.calibration import _MATRIX_KEYS, Calibration, Entries, _calibration, _groups, _has_camera, _numbers
from cvmatch.io.documents import read_document

_PROJECTION_KEYS = "prect", "p", "projectionmatrix"
_ROTATION_KEYS = "r", "rotation", "rotationmatrix", "rot", "rectificationmatrix"
_TRANSLATION_KEYS = "t", "translation", "translationvector", "trans"
_SIDE = re.compile(r"\d+|left|right|(?<=_)[lr]$|(?<=[a-z])(?-i:[LR])$", re.IGNORECASE)
_RIGHT = re.compile(r"right|_r$|[a-z](?-i:R)$", re.IGNORECASE)


class StereoCalibration(NamedTuple):
    left: Calibration
    right: Calibration
    pose: np.ndarray  # 4 x 4, from the left camera's axes to the right one's


def read_stereo_calibration(paths: Sequence[StrPath], names: Sequence[str] = ()) -> StereoCalibration:
    """From one file, from one for each camera, or from one of intrinsics and one of extrinsics."""
    documents = [read_document(path) for path in paths]
    try:
        files = [dict(_groups(_from_middlebury(document.content))) for document in documents]
        found = [{name: group for name, group in groups.items() if _has_camera(group)} for groups in files]
        if len(found) == 2 and all(len(cameras) == 1 for cameras in found):
            left, right = (next(iter(cameras.values())) for cameras in found)
            shared: Entries = {}
        else:
            left, right = _chosen({name: group for cameras in found for name, group in cameras.items()}, names)
            outer = (group for groups in files for name, group in groups.items() if name.lower() in ("", "stereo"))
            shared = {key: value for group in outer for key, value in group.items()}
        closed = all(document.closed for document in documents)
        first, second = _calibration(left, closed), _calibration(right, closed)
        return StereoCalibration(first, second, _pose(left, right, shared, first.matrix[0, 0]))
    except error as cause:
        raise error(f"{' and '.join(map(str, paths))} is not a usable stereo calibration: {cause}") from None


def _from_middlebury(content: Any) -> Any:
    """Its `name=value` lines read as one text. Its baseline is in millimetres."""
    if not isinstance(content, str) or "cam0=" not in content:
        return content
    entries: Entries = dict(re.findall(r"(\w+)= *(\[[^]]*]|\S+)", content))
    entries |= {name: {"K": entries[name], "D": []} for name in ("cam0", "cam1") if name in entries}
    return entries | (
        {"baseline": str(_numbers(entries["baseline"], "baseline")[0] / 1000)} if "baseline" in entries else {}
    )


def _chosen(cameras: dict[str, Entries], names: Sequence[str]) -> tuple[Entries, Entries]:
    """The named cameras, or the only pair. One camera alone stands for both views of a rectified rig."""
    known = ", ".join(filter(None, cameras)) or "no named camera"
    if names:
        if missing := [name for name in names if name not in cameras]:
            raise error(f"it has no camera named {missing[0]!r}; it holds {known}")
        return cameras[names[0]], cameras[names[1]]
    families: dict[str, list[str]] = {}
    for name in cameras:
        families.setdefault(_SIDE.sub("#", name), []).append(name)
    if not families:
        raise error("it has no camera matrices (M1 and M2, K1 and K2, or the like)")
    # cv2.stereoRectify's P1 and P2 describe its own output, so a pair with lenses comes first.
    family = max(families.items(), key=lambda item: (len(item[1]) > 1, item[0] != "P#"))[1]
    if len(family) > 2:
        raise error(f"name the left and the right camera, since it holds {known}")
    family.sort(key=lambda name: (bool(_RIGHT.search(name)), name))
    return cameras[family[0]], cameras[family[-1]]


def _pose(left: Entries, right: Entries, shared: Entries, focal: float) -> np.ndarray:
    if (pose := _rotation_and_translation(shared)) is not None:
        return pose
    if "tc1c2" in shared or "tlr" in shared:  # ORB-SLAM 3
        return _inverse(_transform(shared.get("tc1c2", shared.get("tlr"))))
    first, second = _from_world(left), _from_world(right)
    if first is not None and second is not None and left is not right:
        return second @ _inverse(first)
    if "tcncnm1" in right:  # Kalibr
        return _transform(right["tcncnm1"])
    for key, divisor in {"baseline": 1, "b": 1, "bf": focal}.items():
        if key in (entries := shared | left):
            return _transform(np.c_[np.eye(3), [-_sized(entries[key], key, 1)[0] / divisor, 0, 0]])
    raise error("it does not say where the right camera stands (R and T, T_cn_cnm1, projection matrices or a baseline)")


def _from_world(camera: Entries) -> np.ndarray | None:
    """The camera's pose in some frame that the rig shares."""
    if "tbs" in camera:  # EuRoC
        return _inverse(_transform(camera["tbs"]))
    if (key := _first(camera, _PROJECTION_KEYS)) is None:
        return _rotation_and_translation(camera)
    projection = _sized(camera[key], "the projection matrix", 12).reshape(3, 4)
    if not np.isfinite(projection).all() or not np.linalg.det(projection[:, :3]):
        raise error("its projection matrix is empty")
    rectified = _transform(np.c_[np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3])])
    if _first(camera, _MATRIX_KEYS) == key or (turn := _first(camera, _ROTATION_KEYS)) is None:
        return rectified
    return _transform(np.c_[_sized(camera[turn], "the rectification", 9).reshape(3, 3).T, np.zeros(3)]) @ rectified


def _rotation_and_translation(entries: Entries) -> np.ndarray | None:
    turn, shift = _first(entries, _ROTATION_KEYS), _first(entries, _TRANSLATION_KEYS)
    if turn is None or shift is None:
        return None
    numbers = _sized(entries[turn], "R", 3, 9)
    rotation = cv2.Rodrigues(numbers)[0] if len(numbers) == 3 else numbers.reshape(3, 3)
    return _transform(np.c_[rotation, _sized(entries[shift], "T", 3)])


def _first(entries: Entries, keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in entries), None)


def _sized(value: Any, name: str, *counts: int) -> np.ndarray:
    numbers = _numbers(value, name)
    if len(numbers) not in counts:
        raise error(f"{name} must have {' or '.join(map(str, counts))} numbers, not {len(numbers)}")
    return numbers


def _transform(value: Any) -> np.ndarray:
    """4 x 4, from a file's entry or from an array of its first three rows."""
    numbers = value if isinstance(value, np.ndarray) else _sized(value, "a pose", 12, 16)
    return np.r_[numbers.reshape(-1, 4)[:3], [[0, 0, 0, 1]]]


def _inverse(pose: np.ndarray) -> np.ndarray:
    return _transform(np.c_[pose[:3, :3].T, -pose[:3, :3].T @ pose[:3, 3]])
