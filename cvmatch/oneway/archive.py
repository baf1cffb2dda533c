"""The file that holds a basis and the keypoints learned with it. docs/reference/formats.md lists its arrays."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cvmatch.alignment.references import PICTURE, References
from cvmatch.core.errors import error
from cvmatch.core.files import MODELS, StrPath, load_arrays, save_arrays
from cvmatch.oneway.basis import Basis
from cvmatch.patches.keypoints import COLUMNS

_KIND, _VERSION = "one-way base", 1
Learned = tuple[Sequence[np.ndarray], Sequence[References | None]]  # for each image, its rows and its references


def save(path: StrPath, basis: Basis, learned: Learned, size_factor: float | None = None) -> None:
    arrays = basis.arrays() | {"images": np.array(len(learned[0]))}
    if size_factor is not None:
        arrays["size_factor"] = np.array(size_factor)
    for image, (rows, references) in enumerate(zip(*learned, strict=True)):
        fields = {"rows": rows.reshape(-1, basis.width)} | (references._asdict() if references else {})
        arrays |= {f"{name}_{image}": array for name, array in fields.items()}
    save_arrays(path, _KIND, _VERSION, arrays)


def load(path: StrPath) -> tuple[Basis, Learned, float | None]:
    """The basis, what was learned with it, and the sizeFactor of the matcher that saved it."""
    arrays = load_arrays(path, _KIND, _VERSION)
    try:
        basis = Basis.from_arrays(arrays)
        images = [arrays[f"rows_{image}"] for image in range(int(arrays["images"]))]
        for rows in images:
            basis.check(rows, "a stored image")
        references = [_references(arrays, image, len(rows)) for image, rows in enumerate(images)]
        return basis, (images, references), float(arrays["size_factor"]) if "size_factor" in arrays else None
    except (IndexError, KeyError, TypeError, ValueError) as cause:
        raise error(f"{path} is a damaged one-way base ({cause})") from None


@cache
def shipped_basis() -> Basis:
    return load(MODELS / "oneway.npz")[0]


def _references(arrays: dict[str, np.ndarray], image: int, count: int) -> References | None:
    if f"pictures_{image}" not in arrays:
        return None
    layout = {
        "table": (np.float32, (count, COLUMNS)),
        "class_ids": (np.int32, (count,)),
        "frames": (np.float32, (count, 2, 3)),
        "steps": (np.float32, (count,)),
        "pictures": (np.uint16, (count + 1, PICTURE, PICTURE)),
        "size": (np.int64, (2,)),
    }
    fields = {name: np.ascontiguousarray(arrays[f"{name}_{image}"]) for name in layout}
    for name, array in fields.items():
        if (array.dtype, array.shape) != layout[name]:
            raise ValueError(f"{name}_{image} is malformed")
    return References(**fields)
