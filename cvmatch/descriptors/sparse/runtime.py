"""A sparse-code model on the CPU, without torch. descriptors/sparse/network.py defines what the network computes."""

import os
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import MODELS
from cvmatch.descriptors.sparse.coder import Coder, aligned
from cvmatch.descriptors.sparse.model import SparseModel
from cvmatch.kernels import simd
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import LANES

_SPAN = 4 * LANES


def find_sparse_model(model: Any) -> SparseModel:
    """The shipped model for None, or a file."""
    if isinstance(model, SparseModel):
        return model
    if model is not None and not isinstance(model, str | os.PathLike):
        raise error(f"model must be a file from `cvmatch train sparse`, or None for the shipped one, not {model!r}")
    return _shipped() if model is None else SparseModel.read(model)


@lru_cache(maxsize=1)
def _shipped() -> SparseModel:
    return replace(SparseModel.read(MODELS / "sparse.npz"), path=None)


class Product:
    """Multiplies rows by one matrix on the calling thread, skipping their zeros. No row's result depends on others."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._width = matrix.shape[1]
        self._matrix = aligned(np.pad(matrix, ((0, 0), (0, -self._width % _SPAN))))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), self._matrix.shape[1]), np.float32)
        _multiply(np.require(rows, np.float32, ["C", "W"]), self._matrix, out)
        return out[:, : self._width]


class Encoder:
    """From standardised patches to codes."""

    def __init__(self, whitening: np.ndarray, atoms: np.ndarray, penalty: float, ridge: float) -> None:
        self._whiten, self.coder = Product(whitening), Coder(unit_rows(atoms.astype(np.float32)), penalty, ridge)

    def signals(self, patches: np.ndarray) -> np.ndarray:
        return unit_rows(self._whiten(patches.reshape(len(patches), -1)))

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        return self.coder(self.signals(patches))


class Judge:
    """The network. Its first layer is a sum of a term for each code, so most of it is computed once a row."""

    def __init__(self, model: SparseModel) -> None:
        arrays = {name: array.astype(np.float32) for name, array in model.arrays.items()}
        numbers = range(len(model.shape.widths) - 1)
        weights, self._biases = ([arrays[f"layers.{n}.{part}"] for n in numbers] for part in ("weight", "bias"))
        self.width, self._power = model.shape.projection, arrays["power"]
        self._project = Product(arrays["projection.weight"].T)
        self._terms = Product(np.vstack(np.hsplit(weights[0], 2)).T)
        self._deeper, self._output = [Product(weight.T) for weight in weights[1:-1]], weights[-1][0]

    def prepare(self, codes: np.ndarray) -> np.ndarray:
        """For each code: its projection, `width` long, then its terms as the first and as the second of a pair."""
        projections = unit_rows(self._project(codes))
        return np.hstack([projections, self._terms(projections)])

    def __call__(self, query: np.ndarray, train: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        """Distances between the listed pairs of prepared rows."""
        values = np.empty((2 * len(queries), len(self._biases[0])), np.float32)
        distances = np.empty(len(queries), np.float32)
        queries, trains = np.array([queries, trains], np.int64)
        _join(np.ascontiguousarray(query), train, queries, trains, self._biases[0], values, distances)
        for layer, bias in zip(self._deeper, self._biases[1:], strict=False):
            values = np.maximum(layer(values) + bias, 0)
        outputs = np.einsum("nh,h->n", values, self._output).reshape(-1, 2).mean(axis=1) + self._biases[-1]
        return (distances * np.exp(outputs)) ** self._power


@lru_cache(maxsize=8)
def encoder_of(model: SparseModel) -> Encoder:
    return Encoder(model.arrays["whitening"], model.arrays["atoms"], model.shape.penalty, model.shape.ridge)


def sparse_codes(model: SparseModel, patches: np.ndarray) -> np.ndarray:
    """Of standardised patches."""
    return encoder_of(model)(patches)


judge_of = lru_cache(maxsize=8)(Judge)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """A row of zeros stays as it is, and one that is not finite becomes NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


@kernel
def _multiply(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    length, width = matrix.shape
    used, whole = np.empty(length, np.int64), length - length % LANES
    for n in range(len(rows)):
        count = 0
        for first in range(0, whole, LANES):
            bits = simd.bitmask(simd.load(rows, n * length + first, LANES) == 0) ^ (1 << LANES) - 1
            while bits:
                used[count] = first + simd.lowest_bit(bits)
                count, bits = count + 1, bits & bits - 1
        for i in range(whole, length):
            used[count] = i
            count += 1
        for column in range(0, width, _SPAN):
            sums = simd.splat(np.float32(0), _SPAN)
            for i in range(count):
                sums = simd.fma(simd.load(matrix, used[i] * width + column, _SPAN), rows[n, np.uint64(used[i])], sums)
            simd.store(out, n * width + column, sums)


@kernel
def _join(
    query: np.ndarray,
    train: np.ndarray,
    queries: np.ndarray,
    trains: np.ndarray,
    bias: np.ndarray,
    hidden: np.ndarray,
    distances: np.ndarray,
) -> None:
    """The distance between each pair's projections, and its first hidden layer in both orders."""
    units = len(bias)
    width = query.shape[1] - 2 * units
    for n in range(len(queries)):
        ours, theirs, squares = query[queries[n]], train[trains[n]], np.float32(0)
        for i in range(width):
            squares += (ours[i] - theirs[i]) ** 2
        distances[n] = np.sqrt(squares)
        for order in range(2):
            left, right = ours[width + order * units :], theirs[width + (1 - order) * units :]
            for unit in range(units):
                hidden[2 * n + order, unit] = max(left[unit] + right[unit] + bias[unit], np.float32(0))
