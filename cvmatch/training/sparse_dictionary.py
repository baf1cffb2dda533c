"""The unsupervised half of a sparse-code model: the whitening and the dictionary, and codes of a whole data set."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from cvmatch.descriptors.sparse.model import SparseShape
from cvmatch.descriptors.sparse.runtime import Encoder, Product, unit_rows
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.kernels.threads import parallel_map
from cvmatch.training.sparse_recipe import Dictionary

_WHITENING_SAMPLES = 50_000
_CODED_AT_ONCE, _BATCHES_BETWEEN_REPORTS = 128, 256


class Codes:
    """The codes of uint8 patches, without their zeros, on the training device."""

    def __init__(
        self, encoder: Encoder, patches: np.ndarray, atoms: int, device: torch.device, progress: bool = False
    ) -> None:
        def encode(start: int) -> tuple[np.ndarray, ...]:
            sizes, used, values = encoder.coder.packed(
                encoder.signals(_centred(patches[start : start + _CODED_AT_ONCE]))
            )
            return sizes, used, values.astype(np.float16)

        starts, parts = range(0, len(patches), _CODED_AT_ONCE), []
        with tqdm(total=len(starts), desc="coding patches", unit="batch", leave=False, disable=not progress) as bar:
            for first in range(0, len(starts), _BATCHES_BETWEEN_REPORTS):
                parts += parallel_map(encode, starts[first : first + _BATCHES_BETWEEN_REPORTS])
                bar.update(len(parts) - bar.n)
        sizes, used, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        # One more entry, a zero, for the padding of short codes to point at.
        self.used, self.values = (torch.from_numpy(np.pad(array, (0, 1))).to(device) for array in (used, values))
        self.sizes = torch.from_numpy(sizes).to(device)
        self.starts = self.sizes.cumsum(0) - self.sizes
        self.places, self.atoms = torch.arange(int(sizes.max()), device=device), atoms

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Dense float32 rows."""
        padding = self.places >= self.sizes[indices, None]
        entries = (self.starts[indices, None] + self.places).masked_fill(padding, len(self.used) - 1)
        dense = torch.zeros((len(indices), self.atoms), device=indices.device)
        return dense.scatter_add_(1, self.used[entries].long(), self.values[entries].float())


def learn_whitening(
    patches: np.ndarray, shape: SparseShape, settings: Dictionary, random: np.random.Generator
) -> np.ndarray:
    """Pixels x dimensions: it removes the mean, tapers the patch, and evens out its strongest principal components."""
    sample = patches[random.integers(len(patches), size=_WHITENING_SAMPLES)].reshape(-1, shape.side**2)
    weights = np.exp(-0.5 * (patch_grid(shape.side, 1.0).astype(np.float64) ** 2).sum(axis=0) / settings.taper**2)
    tapering = (np.eye(len(weights)) - (weights / weights.sum())[:, None]) * weights
    tapered = unit_rows(sample @ tapering)
    variances, axes = np.linalg.eigh(tapered.T @ tapered / len(tapered))
    variances, axes = variances[::-1][: shape.dimensions], axes[:, ::-1][:, : shape.dimensions]
    whitening = tapering @ axes * np.maximum(variances / variances[0], 1e-4) ** (-settings.whiten / 2)
    return whitening.astype(np.float16).astype(np.float32)  # as the file will hold it


def learn_atoms(
    patches: np.ndarray,
    whitening: np.ndarray,
    shape: SparseShape,
    settings: Dictionary,
    random: np.random.Generator,
    device: torch.device,
    progress: bool = False,
) -> np.ndarray:
    """Atoms x dimensions. Each step codes a batch, and moves every atom towards the residuals of its users."""
    whiten = Product(whitening)

    def draw(count: int) -> tuple[np.ndarray, Tensor]:
        drawn = patches[random.integers(len(patches), size=count)]
        return drawn, torch.from_numpy(unit_rows(whiten(_centred(drawn)))).to(device)

    noise = torch.from_numpy(random.normal(0, 0.01, (shape.atoms, shape.dimensions))).to(device, torch.float32)
    atoms = normalize(draw(shape.atoms)[1] + noise)  # the noise parts two draws of one patch
    for step in tqdm(range(settings.steps), desc="learning atoms", unit="step", leave=False, disable=not progress):
        batch, signals = draw(settings.batch)
        encoder = Encoder(whitening, atoms.cpu().numpy(), shape.penalty, shape.ridge)
        codes = Codes(encoder, batch, shape.atoms, device)[torch.arange(len(batch), device=device)]
        pull = codes.T @ (signals - codes @ atoms) / (codes.square().sum(0)[:, None] + 0.01)
        atoms = normalize(atoms + (1 - step / settings.steps) * pull)
    return atoms.half().float().cpu().numpy()


def _centred(patches: np.ndarray) -> np.ndarray:
    """As good as standardised, since signals are scaled to unit length."""
    rows = patches.reshape(len(patches), -1).astype(np.float32)
    return rows - rows.mean(axis=1, keepdims=True)
