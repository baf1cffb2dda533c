"""The Gaussian pyramid that both the detector and the sampler read; geometry/scale_space.py gives its geometry."""

import weakref
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from cvmatch.core.arrays import Array, is_tensor, on_host, type_name
from cvmatch.core.errors import error
from cvmatch.core.images import MAX_PIXELS, MAX_SIDE, as_grey, white_gain
from cvmatch.core.types import Image, Mask
from cvmatch.geometry.scale_space import LEVELS, PLANES, blur_taps, octave_shapes
from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.threads import parallel_ranges

START, WIDTH, HEIGHT, STRIDE, OCTAVE = range(5)  # the columns of ScaleSpace.planes
SPAN = 2 * simd.LANES
BAND_PIXELS = 100_000  # the least work worth a thread
_MAX_SPARE_PIXELS = 16 << 20  # holds the pyramid of a 1920 x 1080 frame
_spares: deque[tuple[weakref.ref, np.ndarray]] = deque(maxlen=4)  # recent pyramids' pixels, and the memory under them
_RADII = np.array([len(blur_taps(plane)) - 1 for plane in range(PLANES)])
_MARGIN = int(_RADII.max())
_TAPS = np.stack([np.pad(blur_taps(plane), (0, _MARGIN - _RADII[plane])) for plane in range(PLANES)])


class ScaleSpace(NamedTuple):
    """All planes in one uint16 array, so that one load fetches two neighbours and white is 65535.

    Row 0 of `planes` describes the input, and row 1 + octave * PLANES + k plane k of an octave.
    """

    pixels: np.ndarray
    planes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.planes[0, HEIGHT]), int(self.planes[0, WIDTH])

    @property
    def octaves(self) -> int:
        return len(self.planes) // PLANES


class Pyramid:
    """An image with its Gaussian pyramid, which is built once, when it is first needed.

    Pass it in place of the image to every call that looks at one frame, and they share that work. It keeps its own
    grey copy, so the image may be overwritten afterwards.

    Args:
        image: Grey, BGR or BGRA, of any depth. None is an image without pixels, as in OpenCV.
        mask: Zero where the image holds NaN or a no-data value. It does not limit detection, which has its own mask.
    """

    _scale_space: ScaleSpace | None
    _patch_space: ScaleSpace | None = None

    def __init__(self, image: Image, mask: Mask = None) -> None:
        self._grey: np.ndarray | None = _as_grey(image, "image", mask, False).copy()
        self._name, self._scale_space = "image", None
        self.tensor: Any = None  # the image, if it is a tensor that patches can be read from where it is

    @classmethod
    def of(cls, image: Image, name: str = "image", mask: Mask = None, holes: bool = False) -> "Pyramid":
        """A Pyramid as it is, or one that borrows an image for a call. With `holes`, NaN needs no mask."""
        if isinstance(image, cls):
            return image
        pyramid = cls.__new__(cls)
        pyramid._name, pyramid._scale_space = name, None
        pyramid.tensor = image if _stays_on_device(image) else None
        pyramid._grey = _as_grey(image, name, mask, holes) if pyramid.tensor is None else None
        return pyramid

    @property
    def grey(self) -> np.ndarray:
        """H x W uint8; or uint16, with white at 65535, if 8 bits would lose something."""
        if self._grey is None:
            self._grey = _as_grey(self.tensor, self._name, None, False)
        return self._grey

    @property
    def shape(self) -> tuple[int, ...]:
        """(height, width)."""
        return self.grey.shape

    @property
    def source(self) -> Array:
        """What a device reads patches from: `grey`, or the tensor."""
        return self._filled_grey() if self.tensor is None else self.tensor

    @property
    def scale_space(self) -> ScaleSpace:
        """The blurred planes, as kernels read them."""
        if self._scale_space is None:
            self._scale_space = build_scale_space(self._filled_grey(), PLANES, self._patch_space)
        return self._scale_space

    @property
    def patch_space(self) -> ScaleSpace:
        """The same, but the last plane of each octave may be unfilled. Only the detector reads those."""
        if self._scale_space is None and self._patch_space is None:
            self._patch_space = build_scale_space(self._filled_grey(), PLANES - 1)
        return self._scale_space or cast(ScaleSpace, self._patch_space)

    def _filled_grey(self) -> np.ndarray:
        if self.grey.size == 0:
            raise error(f"{self._name} is None or empty, so it has no patches for its keypoints")
        return self.grey

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.grey.astype(dtype or self.grey.dtype, copy=bool(copy))

    def __reduce__(self) -> tuple[Any, ...]:
        return Pyramid, (self.grey,)  # the planes are laid out for this processor


def _as_grey(image: Any, name: str, mask: Any, holes: bool) -> np.ndarray:
    return np.empty((0, 0), np.uint8) if image is None else as_grey(on_host(image), name, on_host(mask), holes)


def _stays_on_device(image: Any) -> bool:
    """Whether it is a tensor that needs no look at its values. `as_grey` converts, or refuses, any other."""
    if not is_tensor(image) or type_name(image) != "uint8" or image.ndim < 2:
        return False
    height, width, *channels = image.shape
    return channels in ([], [1], [3], [4]) and 0 < height * width <= MAX_PIXELS and max(height, width) <= MAX_SIDE


def build_scale_space(grey: np.ndarray, count: int = PLANES, begun: ScaleSpace | None = None) -> ScaleSpace:
    """`count` planes an octave, from a non-empty image as `as_grey` gives it. One that is `begun` lacks the last."""
    planes, length = _layout(*grey.shape)
    pyramid = begun or ScaleSpace(_recycled_pixels(length), planes.copy())
    if begun is None:
        height, width, stride = planes[0, [HEIGHT, WIDTH, STRIDE]]
        first = pyramid.pixels[: height * stride].reshape(height, stride)[:, :width]
        np.multiply(grey, np.uint16(white_gain(grey)), out=first)
    fill = partial(_fill_octaves, *pyramid, PLANES - 1 if begun else 0, count)
    for octave, (_, width, height, _, _) in enumerate(planes[1::PLANES].tolist()):
        if width * height < 2 * BAND_PIXELS:
            fill(octave, pyramid.octaves, 0, height)
            break
        parallel_ranges(partial(fill, octave, octave + 1), height, band_rows(width, height))
    return pyramid


def band_rows(width: int, height: int) -> int:
    """Rows in a thread's share of a plane: the plane in equal bands, each tall enough to outweigh its overlap."""
    bands = max(1, min(width * height // BAND_PIXELS, height // 100))
    return -(-height // (bands - bands % 2 or 1))


def _recycled_pixels(length: int) -> np.ndarray:
    """The memory of a finished pyramid, if one fits: faulting in fresh pages takes longer than filling them."""
    memory = None
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_spares)):
            user, spare = _spares.popleft()
            if user() is not None:
                _spares.append((user, spare))
            elif len(spare) >= length:
                memory = spare
                break
    memory = np.empty(length, np.uint16) if memory is None else memory
    pixels = np.frombuffer(memory.data, np.uint16, length)  # its slices refer to it, not to `memory`
    if length <= _MAX_SPARE_PIXELS:
        _spares.append((weakref.ref(pixels), memory))
    return pixels


@lru_cache(maxsize=16)
def _layout(height: int, width: int) -> tuple[np.ndarray, int]:
    shapes = octave_shapes(height, width)
    planes, start = [], 0
    for octave in [0, *np.repeat(range(len(shapes)), PLANES).tolist()]:
        rows, columns = shapes[octave]
        stride = -(-columns // SPAN) * SPAN
        planes.append((start, columns, rows, stride, octave))
        start += rows * stride
    return np.array(planes, np.int64), start + 2 * SPAN  # reads run one short row past the last plane


@helper
def _read(pixels: np.ndarray, index: int) -> simd.Vec:
    return simd.convert(simd.load(pixels, index, SPAN), np.int32)


@helper
def read_floats(pixels: np.ndarray, index: int) -> simd.Vec:
    return simd.convert(_read(pixels, index), np.float32)


@helper
def _blur_row(pixels: np.ndarray, planes: np.ndarray, target: int, plane: int, y: int, line: np.ndarray) -> None:
    source, width, height = planes[target - 1, START], planes[target, WIDTH], planes[target, HEIGHT]
    stride, radius = planes[target, STRIDE], _RADII[plane]
    row = planes[target, START] + y * stride
    # The taps are counted to a constant, so that their loops are unrolled.
    for x in range(0, width, SPAN):
        total = read_floats(pixels, source + y * stride + x) * _TAPS[plane, 0]
        for k in range(1, _MARGIN + 1):
            if k <= radius:
                above = _read(pixels, source + max(y - k, 0) * stride + x)
                below = _read(pixels, source + min(y + k, height - 1) * stride + x)
                total = simd.fma(simd.convert(above + below, np.float32), _TAPS[plane, k], total)
        simd.store(line, SPAN + x, total)
    simd.store(line, 0, simd.splat(line[SPAN], SPAN))
    simd.store(line, SPAN + width, simd.splat(line[SPAN + width - 1], SPAN))
    for x in range(SPAN, SPAN + width, SPAN):
        total = simd.fma(simd.load(line, x, SPAN), _TAPS[plane, 0], 0.5)
        for k in range(1, _MARGIN + 1):
            if k <= radius:
                total = simd.fma(simd.load(line, x - k, SPAN) + simd.load(line, x + k, SPAN), _TAPS[plane, k], total)
        simd.store(pixels, row + x - SPAN, simd.convert(simd.convert(total, np.int32), np.uint16))


@kernel
def _fill_octaves(
    pixels: np.ndarray, planes: np.ndarray, done: int, count: int, first: int, last: int, top: int, bottom: int
) -> None:
    """Rows `top` to `bottom` of the planes from `done` up to `count`, in these octaves.

    A band also computes the rows beyond it that its later planes need. Its neighbour writes the same values there,
    so threads need not wait for each other between planes.
    """
    line = np.zeros(planes[0, STRIDE] + 2 * SPAN, np.float32)
    for octave in range(first, last):
        base = 1 + octave * PLANES
        height = planes[base, HEIGHT]
        for plane in range(max(done, 1 if octave else 0), count):
            reach = 0
            for later in range(plane + 1, count):
                reach += _RADII[later]
            for y in range(max(top - reach, 0), min(bottom + reach, height)):
                _blur_row(pixels, planes, base + plane, plane, y, line)
        if not done and base + PLANES < len(planes):
            fine, coarse = base + LEVELS, base + PLANES
            for y in range((top + 1) // 2, (min(bottom, height) + 1) // 2):
                source = planes[fine, START] + 2 * y * planes[fine, STRIDE]
                target = planes[coarse, START] + y * planes[coarse, STRIDE]
                for x in range(0, planes[coarse, WIDTH], simd.LANES):
                    pairs = simd.reinterpret(simd.load(pixels, source + 2 * x, SPAN), np.uint32)
                    simd.store(pixels, target + x, simd.convert(pairs, np.uint16))
