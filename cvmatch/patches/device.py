"""Describing frames on a torch device. Only objects that were given one import this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cvmatch.core.arrays import Array, is_tensor, joined, like, on_host
from cvmatch.core.images import WIDEN, white_gain
from cvmatch.geometry.scale_space import PLANES, patch_grid
from cvmatch.gpu.pyramid import HEIGHT, OCTAVE, START, STRIDE, WIDTH, layout, pixel_count
from cvmatch.gpu.replay import Replay, may_record
from cvmatch.gpu.sampler import as_levels, build_pixels, empty_places, sample
from cvmatch.gpu.tensors import upload, without_autocast
from cvmatch.kernels.jit import kernel
from cvmatch.patches.describing import Describer, Encoding
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sampler import FLAT_DEVIATION, longest_stretch, plane_for, with_context

_PASS_PIXELS = 1 << 24  # of the images whose pyramids exist together
_BATCHES_AT_ONCE = 32  # of the CPU's
# cuDNN spends milliseconds on a plan for each new batch size, and no two images have the same number of keypoints.
_SIZES_APART = 2
_MAX_RECORDINGS, _RECORDED_PIXELS = 8, 1 << 22  # each holds on to its working memory
_FARTHEST = 1e18  # keeps coordinates from overflowing into NaN, which would index anywhere


_grid = lru_cache(maxsize=16)(patch_grid)


class _Recording(NamedTuple):
    replay: Replay
    room: int  # for frames
    octaves: int


class DeviceDescriber(Describer):
    """The device's side of one Feature2D. On a GPU, frames of a video are described by one CUDA graph."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._on_gpu = device, device.type == "cuda"
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        self._recordings_left, self._last_shape = _MAX_RECORDINGS * self._on_gpu, (0,)

    def __call__(self, encoding: Encoding, images: Iterable[tuple[Pyramid, np.ndarray]]) -> list[Array]:
        counts, sources, frames = [], [], []
        for pyramid, some in images:
            counts.append(len(some))
            if len(some):
                sources.append(pyramid.source)
                frames.append(some)
        rows = self._describe(sources, frames, encoding) if sources else np.empty((0, encoding.width), encoding.dtype)
        return [rows[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]

    def deliver(self, rows: Array, dtype: Any, image: Any) -> Array:
        """Descriptors stay tensors if the image was one, unless they are records."""
        return like(rows, image) if is_tensor(image) and not np.dtype(dtype).names else on_host(rows).view(dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceDescriber, (self._device,)  # without the recordings

    def _describe(self, images: Sequence[Array], frames: Sequence[np.ndarray], encoding: Encoding) -> Tensor:
        """The descriptors of every image, end to end. Each image has a frame or more."""
        with without_autocast(self._device):
            if len(images) == 1 and (rows := self._replayed(images[0], frames[0], encoding)) is not None:
                return rows
            return joined([self._one_pass(images[some], frames[some], encoding) for some in _passes(images)])

    def _padded(self, count: int, encoding: Encoding) -> int:
        return count + -count % (_SIZES_APART * encoding.batch if self._on_gpu else 1)

    def _batch(self, encoding: Encoding) -> int:
        return encoding.batch * (_BATCHES_AT_ONCE if self._on_gpu else 1)

    def _one_pass(self, images: Sequence[Array], frames: Sequence[np.ndarray], encoding: Encoding) -> Tensor:
        alike, stacks, octaves, start = defaultdict(list), [], [], 0
        for number, image in enumerate(images):
            alike[tuple(image.shape[:2])].append(number)
        *firsts, count = accumulate(map(len, frames), initial=0)
        places = empty_places(self._padded(count, encoding) * len(encoding.windows))
        for shape, numbers in alike.items():
            planes = layout(len(numbers), *shape)
            octaves.append(
                max(
                    _place_windows(planes, start, position, frames[number], encoding, firsts[number], places)
                    for position, number in enumerate(numbers)
                )
            )
            start += pixel_count(planes, octaves[-1])
            stacks.append(joined([self._levels(images[number])[None] for number in numbers]))
        return self._rows(stacks, octaves, upload(places[0], self._device), encoding)[:count]

    def _levels(self, image: Array) -> Tensor:
        return as_levels(upload(image, self._device), WIDEN if is_tensor(image) else white_gain(image))

    def _rows(self, stacks: list[Tensor], octaves: list[int], places: Tensor, encoding: Encoding) -> Tensor:
        pixels, batches = build_pixels(stacks, octaves), places.split(self._batch(encoding) * len(encoding.windows))
        patches = (sample(pixels, some, encoding.side, encoding.windows[0], FLAT_DEVIATION) for some in batches)
        return joined(list(map(encoding.to_rows, patches)))

    def _replayed(self, image: Array, frames: np.ndarray, encoding: Encoding) -> Tensor | None:
        """The rows, if images of this shape have a recording with room enough, or it is worth making one."""
        shape, count = tuple(image.shape), len(frames)
        too_large = image.itemsize > 1 or shape[0] * shape[1] > _RECORDED_PIXELS or count > self._batch(encoding)
        if too_large or not encoding.never_waits:
            return None
        known, is_repeat, self._last_shape = self._recordings.get(shape), shape == self._last_shape, shape
        if known is None and not (is_repeat and self._recordings_left):
            return None
        planes, room = layout(1, *shape[:2]), max(self._padded(count, encoding), known.room if known else 0)
        places = empty_places(room * len(encoding.windows))
        octaves = _place_windows(planes, 0, 0, frames, encoding, 0, places)
        if known is None or room > known.room or octaves > known.octaves:
            if not (self._recordings_left and may_record()):
                return None
            self._recordings_left -= 1
            octaves = max(min(octaves + 1, len(planes) // PLANES), known.octaves if known else 0)
            replay = Replay(
                lambda pixels, where: self._rows([self._levels(pixels)[None]], [octaves], where, encoding),
                (image, places[0]),
                self._device,
            )
            known = self._recordings[shape] = _Recording(replay, room, octaves)
        return known.replay((image, places[0]), count)


def _place_windows(
    planes: np.ndarray,
    start: int,
    position: int,
    frames: np.ndarray,
    encoding: Encoding,
    first: int,
    places: tuple[np.ndarray, np.ndarray],
) -> int:
    """`_place` for every patch of the keypoints from number `first` on."""
    windows = encoding.windows
    step = np.diff(_grid(encoding.side, windows[0])[0, :2])[0]
    return _place(planes, start, position, with_context(frames, windows), step, first * len(windows), *places)


def _passes(images: Sequence[Array]) -> Iterator[slice]:
    start = pixels = 0
    for number, image in enumerate(images):
        pixels += (area := image.shape[0] * image.shape[1])
        if pixels > _PASS_PIXELS and number > start:
            yield slice(start, number)
            start, pixels = number, area
    yield slice(start, None)


@kernel
def _place(
    planes: np.ndarray,
    start: int,
    position: int,
    frames: np.ndarray,
    step: float,
    first: int,
    integers: np.ndarray,
    floats: np.ndarray,
) -> int:
    """Fill `empty_places` from row `first` on, for the image at `position` of a stack. Return the octaves needed."""
    octaves = 0
    for n in range(len(frames)):
        stretch = longest_stretch(frames[n, 0, 0], frames[n, 0, 1], frames[n, 1, 0], frames[n, 1, 1])
        plane, row = plane_for(planes, step * stretch), first + n
        shrink = 1 / (1 << planes[plane, OCTAVE])
        for i in range(6):
            floats[row, i] = min(max(frames[n, i % 2, i // 2], -_FARTHEST), _FARTHEST) * shrink
        floats[row, 6], floats[row, 7] = planes[plane, WIDTH] - 1, planes[plane, HEIGHT] - 1
        integers[row, 4] = start + planes[plane, START] + position * planes[plane, HEIGHT]
        integers[row, 5], octaves = planes[plane, STRIDE], max(octaves, planes[plane, OCTAVE] + 1)
    return octaves
