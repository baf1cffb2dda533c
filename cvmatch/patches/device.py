"""Describing frames on a torch device. Only objects that were given one import this."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cvmatch.core.arrays import Array, is_tensor, joined
from cvmatch.core.images import WIDEN, white_gain
from cvmatch.geometry.scale_space import PLANES, patch_grid
from cvmatch.gpu.pyramid import HEIGHT, OCTAVE, START, STRIDE, WIDTH, layout, pixel_count
from cvmatch.gpu.replay import Replay, may_record
from cvmatch.gpu.sampler import as_levels, build_pixels, empty_places, sample
from cvmatch.gpu.tensors import upload, without_autocast
from cvmatch.kernels.jit import kernel
from cvmatch.patches.sampler import FLAT_DEVIATION, longest_stretch, plane_for

_PASS_PIXELS = 1 << 24  # of the images whose pyramids exist together
_BATCHES_AT_ONCE = 32  # of the CPU's
# cuDNN spends milliseconds on a plan for each new batch size, and no two images have the same number of keypoints.
_SIZES_APART = 2
_MAX_RECORDINGS, _RECORDED_PIXELS = 8, 1 << 22  # each holds on to its working memory
_FARTHEST = 1e18  # keeps coordinates from overflowing into NaN, which would index anywhere

ToRows = Callable[[Tensor], Tensor]


class _Recording(NamedTuple):
    replay: Replay
    room: int  # for frames
    octaves: int


class Describer:
    """The device's side of one Feature2D. With `records`, frames of a video are described by one CUDA graph."""

    def __init__(self, side: int, window: float, batch: int, records: bool, device: torch.device) -> None:
        self._side, self._window, self._device = side, window, device
        self._step = np.diff(patch_grid(side, window)[0, :2])[0]
        on_gpu = device.type == "cuda"
        self._multiple, self._batch = (_SIZES_APART * batch, _BATCHES_AT_ONCE * batch) if on_gpu else (1, batch)
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        self._recordings_left, self._last_shape = _MAX_RECORDINGS if records and on_gpu else 0, (0,)

    def __call__(self, images: Sequence[Array], frames: Sequence[np.ndarray], to_rows: ToRows) -> Tensor:
        """`to_rows` of the standardised patches of every image, end to end. Each image has a frame or more."""
        with without_autocast(self._device):
            if len(images) == 1 and (rows := self._replayed(images[0], frames[0], to_rows)) is not None:
                return rows
            return joined([self._one_pass(images[some], frames[some], to_rows) for some in _passes(images)])

    def _one_pass(self, images: Sequence[Array], frames: Sequence[np.ndarray], to_rows: ToRows) -> Tensor:
        alike, stacks, octaves, start = defaultdict(list), [], [], 0
        for number, image in enumerate(images):
            alike[tuple(image.shape[:2])].append(number)
        *firsts, count = accumulate(map(len, frames), initial=0)
        places = empty_places(count + -count % self._multiple)
        for shape, numbers in alike.items():
            planes = layout(len(numbers), *shape)
            octaves.append(
                max(
                    _place(planes, start, position, frames[number], self._step, firsts[number], *places)
                    for position, number in enumerate(numbers)
                )
            )
            start += pixel_count(planes, octaves[-1])
            stacks.append(joined([self._levels(images[number])[None] for number in numbers]))
        return self._rows(stacks, octaves, upload(places[0], self._device), to_rows)[:count]

    def _levels(self, image: Array) -> Tensor:
        return as_levels(upload(image, self._device), WIDEN if is_tensor(image) else white_gain(image))

    def _rows(self, stacks: list[Tensor], octaves: list[int], places: Tensor, to_rows: ToRows) -> Tensor:
        pixels, batches = build_pixels(stacks, octaves), places.split(self._batch)
        return joined([to_rows(sample(pixels, some, self._side, self._window, FLAT_DEVIATION)) for some in batches])

    def _replayed(self, image: Array, frames: np.ndarray, to_rows: ToRows) -> Tensor | None:
        """The rows, if images of this shape have a recording with room enough, or it is worth making one."""
        shape, count = tuple(image.shape), len(frames)
        if image.itemsize > 1 or shape[0] * shape[1] > _RECORDED_PIXELS or count > self._batch:
            return None
        known, is_repeat, self._last_shape = self._recordings.get(shape), shape == self._last_shape, shape
        if known is None and not (is_repeat and self._recordings_left):
            return None
        planes, room = layout(1, *shape[:2]), max(count + -count % self._multiple, known.room if known else 0)
        places = empty_places(room)
        octaves = _place(planes, 0, 0, frames, self._step, 0, *places)
        if known is None or room > known.room or octaves > known.octaves:
            if not (self._recordings_left and may_record()):
                return None
            self._recordings_left -= 1
            octaves = max(min(octaves + 1, len(planes) // PLANES), known.octaves if known else 0)
            replay = Replay(
                lambda pixels, where: self._rows([self._levels(pixels)[None]], [octaves], where, to_rows),
                (image, places[0]),
                self._device,
            )
            known = self._recordings[shape] = _Recording(replay, room, octaves)
        return known.replay((image, places[0]), count)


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
