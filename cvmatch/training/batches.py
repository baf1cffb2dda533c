"""Batches drawn on the training device, with no work on the host."""

from typing import NamedTuple

import torch
from torch import Tensor

from cvmatch.training.pairs import PairSet


class Batch(NamedTuple):
    patches: Tensor  # 2b x windows x side x side, standardised: every pair's first patch, then every pair's second
    places: Tensor  # b x 2
    same: Tensor  # b x b booleans: do these two pairs show one point?
    labels: Tensor | None = None  # 2b x width, as in a PairSet


def standardise(patches: Tensor) -> Tensor:
    """N x windows x side x side uint8 as a network's input."""
    return torch.nn.functional.layer_norm(patches.float(), patches.shape[2:], eps=1e-3)


class Batches:
    """A batch comes from few scenes, since what a keypoint is mistaken for lies in its own image."""

    def __init__(self, data: PairSet, size: int, scenes: int, mirror: bool, device: torch.device) -> None:
        self.patches, self.pairs, self.places, self.ends = (
            torch.from_numpy(array).to(device) for array in (data.patches, data.pairs, data.places, data.ends)
        )
        self.labels = None if data.labels is None else torch.from_numpy(data.labels).to(device)
        self.sizes = self.ends.diff(prepend=self.ends.new_zeros(1))
        self.leaders = torch.arange(size, device=device) % scenes
        self.mirror = mirror
        self.draws = torch.zeros((3, size), dtype=torch.int64, device=device)
        self.generator = torch.Generator(device)

    def shuffle(self, seed: int, step: int) -> None:
        """Decide what `draw` returns. A step's batch depends on nothing else, so a resumed run repeats it."""
        self.generator.manual_seed(hash((seed, step)) % 2**32)
        self.draws.random_(2**62, generator=self.generator)

    def draw(self) -> Batch:
        for_group, for_pair, for_mirror = self.draws
        groups = torch.searchsorted(self.ends, for_group[self.leaders] % len(self.pairs), right=True)
        chosen = self.ends[groups] - 1 - for_pair % self.sizes[groups]
        places = self.places[chosen]
        x, y = places.T
        same = ((x[:, None] - x).abs() < 1) & ((y[:, None] - y).abs() < 1) & (groups[:, None] == groups)
        indices, labels = self.pairs[chosen].T, None
        if self.labels is not None:
            labels = self.labels.index_select(0, indices.flatten())
            for_mirror = for_mirror * ~labels[: len(chosen)].any(1).bool()  # a label is of the patch as it is
        return Batch(self._inputs(indices, for_mirror), places, same, labels)

    def _inputs(self, indices: Tensor, for_mirror: Tensor) -> Tensor:
        """What the network gets for 2 x b patches."""
        patches = self.patches.index_select(0, indices.flatten())
        if self.mirror:  # about the keypoint's direction, which a mirrored image would keep
            patches = torch.where(for_mirror.repeat(2)[:, None, None, None] % 2 == 1, patches.flip(2), patches)
        return standardise(patches)
