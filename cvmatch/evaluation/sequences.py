"""Homography sequences as published: Oxford's `img1.ppm` with `H1to2p`, and HPatches' `1.ppm` with `H_1_2`."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.evaluation.scenes import Change, Scene, Warped, read_grey
from cvmatch.io.images import IMAGE_SUFFIXES
from cvmatch.io.numbers import read_numbers

_IMAGE = re.compile(r"(?:img)?([1-9][0-9]*)", re.IGNORECASE)
_HOMOGRAPHY = re.compile(r"H(?:1to|_1_)([2-9]|[1-9][0-9]+)p?(?:\.txt)?", re.IGNORECASE)
_TRANSFORMATIONS = {
    **dict.fromkeys(("bark", "boat"), "zoom+rotation"),
    **dict.fromkeys(("bikes", "trees"), "blur"),
    **dict.fromkeys(("graf", "wall", "v_"), "viewpoint"),
    **dict.fromkeys(("leuven", "i_"), "lighting"),
    "ubc": "jpeg",
}


def read_sequences(folder: StrPath) -> list[Scene]:
    """One sequence, or a folder of them. Missing files and bad homographies are reported now, before any work."""
    root = as_path(folder, "folder")
    if not root.is_dir():
        raise error(f"{root} is not a folder")
    below = [path for path in sorted(root.iterdir()) if path.is_dir() and not path.name.startswith(".")]
    for folders in (below, [root]):
        if scenes := list(filter(None, map(_read_sequence, folders))):
            return scenes
    raise error(f"{root} holds no sequences: expected img1.ppm, img2.ppm, H1to2p, ... or 1.ppm, 2.ppm, H_1_2, ...")


def read_homography(path: Path) -> np.ndarray:
    expected = "a homography: three rows of three finite numbers that can be inverted"
    numbers = read_numbers(path, expected)
    if numbers.size != 9 or not np.isfinite(numbers).all() or np.linalg.matrix_rank(numbers.reshape(3, 3)) < 3:
        raise error(f"{path} must hold {expected}")
    return numbers.reshape(3, 3)


def _read_sequence(folder: Path) -> Scene | None:
    try:
        files = sorted(folder.iterdir())
    except OSError as cause:
        raise error(f"cannot read {folder}: {cause.strerror}") from None
    images = _numbered([(_IMAGE.fullmatch(path.stem), path) for path in files if path.suffix.lower() in IMAGE_SUFFIXES])
    truths = _numbered([(_HOMOGRAPHY.fullmatch(path.name), path) for path in files])
    if not images and not truths:
        return None
    sample = next(iter((images or truths).values()))
    oxford = sample.name.lower().startswith(("img", "h1"))
    numbers = sorted({*images, *truths} - {1}) or [2]
    for number in (1, *numbers):
        if number not in images:
            missing = folder / (f"img{number}" if oxford else str(number))
            raise error(f"{missing}{sample.suffix if images else '.ppm'} is missing")
        if number > 1 and number not in truths:
            raise error(f"{folder / (f'H1to{number}p' if oxford else f'H_1_{number}')} is missing")
    name = folder.absolute().name
    kind = _TRANSFORMATIONS.get(name.lower()) or _TRANSFORMATIONS.get(name[:2].lower(), name)
    changes = [Change(kind, n - 1, partial(_load, images[n], read_homography(truths[n]))) for n in numbers]
    return Scene(name, partial(read_grey, images[1]), changes)


def _numbered(files: list[tuple[re.Match[str] | None, Path]]) -> dict[int, Path]:
    numbered: dict[int, Path] = {}
    for match, path in files:
        if match and (other := numbered.setdefault(int(match[1]), path)) != path:
            raise error(f"{other} and {path} are both number {match[1]} of the sequence; keep one")
    return numbered


def _load(path: Path, homography: np.ndarray, reference: np.ndarray) -> Warped:
    return Warped.planar(read_grey(path), homography)
