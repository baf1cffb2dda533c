"""Reading and writing users' files: whole or not at all, with errors that name the file."""

import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from cvmatch.core.errors import error

StrPath = str | os.PathLike[str]
MODELS = Path(__file__).resolve().parents[1] / "models"
MAX_ARCHIVE_BYTES = 16 << 30


def as_path(path: object, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise error(f"{name} must be a file name, not {type(path).__name__}")
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(path):
            return Path(path)
    raise error(f"{name} must be a file name, not {path!r}")


def read_bytes(path: StrPath) -> bytes:
    try:
        return as_path(path).read_bytes()
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None


def read_text(path: StrPath) -> str:
    try:
        return as_path(path).read_text(encoding="utf-8-sig")
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None
    except UnicodeDecodeError:
        raise error(f"{path} is not UTF-8 text") from None


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A temporary name, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = as_path(path).resolve()
    draft = target.parent / f".{uuid.uuid4().hex}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise error(f"cannot write {path}: it is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as cause:
        raise error(f"cannot write {path}: {cause.strerror}") from None


def write_bytes(path: StrPath, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def is_archive(path: StrPath) -> bool:
    """Whether a file is, or by its name should be, one of `save_arrays`."""
    return as_path(path).suffix == ".npz" or zipfile.is_zipfile(path)


def save_arrays(path: StrPath, kind: str, version: int, arrays: Mapping[str, np.ndarray]) -> None:
    """Write an .npz archive that says what it is."""
    entries: dict[str, Any] = {"format": f"cvmatch {kind}", "version": version, **arrays}
    if any(np.asarray(entry).dtype.hasobject for entry in entries.values()):  # savez can refuse only from NumPy 2.2 on
        raise ValueError("an array of objects would be pickled")
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **entries)


def load_arrays(path: StrPath, kind: str, version: int) -> dict[str, np.ndarray]:
    """Read what `save_arrays` wrote at `version` or earlier. The caller checks the arrays' shapes."""
    try:
        with zipfile.ZipFile(as_path(path)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise error(f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB")
            arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in archive.namelist()}
        intact = str(arrays.pop("format")) == f"cvmatch {kind}"
        stored = int(arrays["version"])
    except error:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        MemoryError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        TypeError,
        ValueError,
    ):
        intact = False
    if not intact:
        raise error(f"{path} is not a cvmatch {kind} file, or is damaged or cut short")
    if stored > version:
        raise error(f"{path} has format version {stored} and this cvmatch reads up to {version}; upgrade cvmatch")
    return arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        if entry.read(1):  # zipfile compares the checksum on reaching the end
            raise ValueError(f"{name} is longer than its array")
    return array
