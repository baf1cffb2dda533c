"""ALIKED (Zhao et al. 2023) as a teacher: its scores and its descriptors are labels for our networks."""

import hashlib
import io
from functools import partial
from typing import Any, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, interpolate, linear, normalize, pad, selu

from cvmatch.core.errors import error, require_extra
from cvmatch.core.files import StrPath, read_bytes
from cvmatch.training.precision import half_precision

WIDTH = 128
_LARGEST_SIZE = 4.8  # ALIKED works at one scale, so larger keypoints are labelled in a picture that is halved to fit
_HALVINGS = 3
MULTIPLE = 32  # of the sides of its input


class Teacher:
    """The weights of ALIKED-n16 or ALIKED-n16rot, from the file that their authors publish."""

    def __init__(self, path: StrPath, device: torch.device) -> None:
        require_extra("teacher", "a teacher", "kornia")
        from kornia.feature import ALIKED

        content = read_bytes(path)
        self.device = device
        self.credit = (
            "model-labelled by ALIKED (Zhao et al. 2023, github.com/Shiaoming/ALIKED, BSD-3-Clause), "
            f"with the weights whose SHA-256 is {hashlib.sha256(content).hexdigest()}"
        )
        with torch.random.fork_rng(devices=[]):
            self.network = ALIKED("aliked-n16").eval().requires_grad_(False)
        try:
            self.network.load_state_dict(torch.load(io.BytesIO(content), "cpu", weights_only=True))
        except Exception:  # torch raises half a dozen kinds for a foreign file
            raise error(f"{path} does not hold the weights of ALIKED-n16, or is damaged") from None
        for block in (self.network.block3, self.network.block4):
            block.conv1, block.conv2 = _Deformable(block.conv1), _Deformable(block.conv2)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def label(self, image: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """N x WIDTH int8: 255 times the unit descriptor at each of a uint8 image's upright frames."""
        labels = np.zeros((len(frames), WIDTH), np.int8)
        halvings = np.ceil(np.log2(2 * frames[:, 0, 0] / _LARGEST_SIZE)).clip(0, _HALVINGS)
        for halving in np.unique(halvings):
            shrink, here = 0.5 ** float(halving), halvings == halving
            small = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            descriptors = self.describe(small, (frames[here, :, 2] + 0.5) * shrink - 0.5)
            labels[here] = np.rint(255 * descriptors).clip(-127, 127)
        return labels

    def score(self, image: np.ndarray) -> np.ndarray:
        """ALIKED's score for each pixel, from 0 to 1."""
        return self.survey(image)[0]

    def survey(self, image: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The scores, and the two coarse maps behind them, as height x width x channels.

        The maps cover the image once it is filled up to a MULTIPLE.
        """
        whole, head = _padded(image), cast(Any, self.network.score_head)
        maps = [selu(one).float() for one in self._maps(whole)]
        # It is quicker to narrow the maps before enlarging them.
        narrowed = map(linear, maps, head[0].weight.flatten(1).chunk(4, 1))
        enlarge = partial(interpolate, size=whole.shape, mode="bilinear", align_corners=True)
        summed = sum(enlarge(one[None].permute(0, 3, 1, 2)) for one in narrowed)
        with half_precision(self.device):
            hidden = head[1:-1](summed)
        scores = head[-1](hidden.float()).sigmoid()[0, 0, : image.shape[0], : image.shape[1]]
        return scores.cpu().numpy(), [one.cpu().numpy() for one in maps[2:]]

    def describe(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """ALIKED's descriptors. Its feature map is read only where they need it, which is several times faster."""
        padded = _padded(image)
        maps, head = self._maps(padded), cast(Any, self.network.desc_head)
        centres = torch.from_numpy(points).to(self.device, torch.float32)[:, None]
        corner = centres.new_tensor(padded.shape[::-1]) - 1

        def features(places: Tensor) -> Tensor:
            return normalize(selu(torch.cat([_bilinear(one, places / corner) for one in maps], 2)), dim=2)

        square = centres.new_tensor([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
        around = features(centres.floor() + square).transpose(1, 2).unflatten(2, (3, 3))
        offsets = head.offset_conv(around).reshape(len(points), 2, -1).transpose(1, 2)
        with half_precision(self.device):
            samples = selu(linear(features(centres + offsets), head.sf_conv.weight.flatten(1)))
            descriptors = samples.flatten(1) @ head.agg_weights.flatten(0, 1)
        return normalize(descriptors.float()).cpu().numpy()

    def _maps(self, image: np.ndarray) -> list[Tensor]:
        """Height x width x channels, at each of ALIKED's four resolutions."""
        network = self.network
        colour = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)).to(self.device)
        with half_precision(self.device):
            first = network.block1(colour[None].permute(0, 3, 1, 2) / 255)
            second = network.block2(network.pool2(first))
            third = network.block3(network.pool4(second))
            fourth = network.block4(network.pool4(third))
            maps = network.conv1(first), network.conv2(second), network.conv3(third), network.conv4(fourth)
        return [one[0].permute(1, 2, 0).contiguous() for one in maps]


class _Deformable(nn.Module):
    """kornia's 3 x 3 deformable convolution of one image, in a fifth of the time."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.offsets, self.regular = original.offset_conv, original.regular_conv

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        reach = max(height, width) / 4
        shifts = self.offsets(image)[0].float().clamp(-reach, reach).permute(1, 2, 0).unflatten(2, (9, 2))
        y, x, down, across = torch.meshgrid(*(torch.arange(n) for n in (height, width, 3, 3)), indexing="ij")
        places = torch.stack([x + across, y + down], -1).flatten(2, 3).to(shifts) + shifts.flip(-1)
        framed = pad(image[0].permute(1, 2, 0), (0, 0, 1, 1, 1, 1))
        taps = _bilinear(framed, places / places.new_tensor([width + 1, height + 1]))
        return linear(taps.flatten(2), self.regular.weight.permute(0, 2, 3, 1).flatten(1))[None].permute(0, 3, 1, 2)


def _padded(image: np.ndarray) -> np.ndarray:
    return np.pad(image, [(0, -side % MULTIPLE) for side in image.shape], "edge")


def _bilinear(values: Tensor, places: Tensor) -> Tensor:
    """A map's channels at ... x 2 places that run from 0 to 1. grid_sample is slow when channels come last."""
    height, width, channels = values.shape
    x, y = (places.clamp(0, 1) * places.new_tensor([width - 1, height - 1])).reshape(-1, 2).T
    columns, rows = torch.stack([x.floor(), x.ceil()], 1).long(), torch.stack([y.floor(), y.ceil()], 1).long()
    across, down = torch.stack([1 - x.frac(), x.frac()], 1), torch.stack([1 - y.frac(), y.frac()], 1)
    indices, weights = (rows[:, :, None] * width + columns[:, None]), down[:, :, None] * across[:, None]
    read = embedding_bag(
        indices.flatten(1), values.flatten(0, 1), mode="sum", per_sample_weights=weights.flatten(1).to(values.dtype)
    )
    return read.float().reshape(*places.shape[:-1], channels)
