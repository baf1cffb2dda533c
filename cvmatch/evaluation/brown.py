"""Patches in the layout of the UBC PhotoTour set (Winder, Hua and Brown).

A folder holds sheets `patches0000.bmp`, ... of 64 x 64 patches in reading order; `info.txt`, whose lines start with
each patch's 3-D point; and lists of pairs, `m50_*.txt`, with `patch point unused patch point unused` on each line.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.core.images import as_bytes, as_grey
from cvmatch.io.images import IMAGE_SUFFIXES, read_image
from cvmatch.io.numbers import read_numbers

SIDE = 64
STANDARD_PAIRS = "m50_100000_100000_0.txt"  # the list that published errors are measured on
_SHEET_SIDE = 16  # in patches


class PatchPairs(NamedTuple):
    """Square `patches`, K x 2 `pairs` of their indices, and whether each pair shows the `same` point."""

    patches: np.ndarray  # N x side x side uint8
    pairs: np.ndarray  # M x 2 indices of patches
    same: np.ndarray  # M booleans: do both show one point?


def read_brown(folder: StrPath) -> tuple[np.ndarray, np.ndarray]:
    """All N x 64 x 64 uint8 patches, and the N numbers of their 3-D points."""
    root = as_path(folder, "folder")
    points = _read_points(root)
    return _read_patches(root, np.arange(len(points))), points


def read_brown_pairs(folder: StrPath, pairs: StrPath | None = None) -> PatchPairs:
    """The pairs of a list, with only the patches that they use.

    The default list is the standard one, or else the folder's longest. With none, pairs are drawn from `info.txt`.
    """
    root = as_path(folder, "folder")
    points = _read_points(root)
    lists = [path for path in root.iterdir() if path.name.lower().startswith("m50_") and path.suffix.lower() == ".txt"]
    if pairs is None and lists:
        pairs = max(sorted(lists), key=lambda path: (path.name.lower() == STANDARD_PAIRS, path.stat().st_size))
    if pairs is None:
        chosen = _draw_pairs(points, _named(root, "info.txt"))
    else:
        chosen = _read_pairs(as_path(pairs, "pairs"), points)
    used, renumbered = np.unique(chosen, return_inverse=True)
    return PatchPairs(_read_patches(root, used), renumbered.reshape(-1, 2), np.equal(*points[chosen.T]))


def _named(root: Path, name: str) -> Path:
    return next((path for path in root.iterdir() if path.name.lower() == name), root / name)


def _read_points(root: Path) -> np.ndarray:
    if not root.is_dir():
        raise error(f"{root} is not a folder")
    return read_numbers(_named(root, "info.txt"), "a line for each patch, with its point's number", np.int64)[:, 0]


def _read_pairs(path: Path, points: np.ndarray) -> np.ndarray:
    expected = "lines of integers: patch, point, unused, patch, point, unused"
    table = read_numbers(path, expected, np.int64)
    if table.shape[1] < 5:
        raise error(f"{path} must hold {expected}")
    pairs = table[:, [0, 3]]
    if pairs.min() < 0 or pairs.max() >= len(points):
        raise error(f"{path} names patches outside the {len(points)} that info.txt lists")
    if (points[pairs] != table[:, [1, 4]]).any():
        raise error(f"{path} and info.txt disagree about the patches' points; is it another scene's list?")
    if len(set(table[:, 1] == table[:, 4])) < 2:
        raise error(f"{path} must list both matching and non-matching pairs")
    return pairs


def _draw_pairs(points: np.ndarray, source: Path) -> np.ndarray:
    """Each patch with the next of its own point, and with a random one of another."""
    order = np.argsort(points, kind="stable")
    matching = np.column_stack([order[:-1], order[1:]])[np.diff(points[order]) == 0]
    others = np.column_stack([matching[:, 0], np.random.default_rng(0).integers(len(points), size=len(matching))])
    others = others[np.not_equal(*points[others.T])]
    if not len(others):
        raise error(f"{source} must list several points, some with two patches or more")
    return np.vstack([matching, others])


def _read_patches(root: Path, wanted: np.ndarray) -> np.ndarray:
    """`wanted` ascends."""
    sheets = {path.stem.lower(): path for path in sorted(root.iterdir()) if path.suffix.lower() in IMAGE_SUFFIXES}
    patches = np.empty((len(wanted), SIDE, SIDE), np.uint8)
    numbers, places = np.divmod(wanted, _SHEET_SIDE**2)
    for number in np.unique(numbers).tolist():
        path = sheets.get(f"patches{number:04}", root / f"patches{number:04}.bmp")
        sheet = as_bytes(as_grey(read_image(path)))
        if sheet.shape != (_SHEET_SIDE * SIDE,) * 2:
            raise error(f"{path} is {sheet.shape[1]} x {sheet.shape[0]}; a sheet of patches is 1024 x 1024")
        here = slice(*np.searchsorted(numbers, [number, number + 1]))
        rows, columns = np.divmod(places[here], _SHEET_SIDE)
        patches[here] = sheet.reshape(_SHEET_SIDE, SIDE, _SHEET_SIDE, SIDE)[rows, :, columns]
    return patches
