import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.kernels import octets, simd
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.octets import BYTES


@kernel
def arithmetic(values, results):
    a, b = simd.load(values, 0, BYTES), simd.load(values, BYTES, BYTES)
    simd.store(results, 0, octets.add(a, b))
    simd.store(results, BYTES, octets.subtract(a, b))
    simd.store(results, 2 * BYTES, octets.distance(a, b))


@kernel
def transpose(array, start, stride):
    octets.transpose_tile(array, start, stride)


@kernel
def part(rows, row, start, result):
    simd.store(result, 0, octets.load_part(rows, row * rows.shape[1], rows.shape[1], start))


def test_arithmetic_saturates():
    values, results = np.random.default_rng(0).integers(0, 256, (2, BYTES), np.uint8), np.empty((3, BYTES), np.uint8)
    arithmetic(values, results)
    a, b = values.astype(int)
    assert np.array_equal(results, np.clip([a + b, a - b, abs(a - b)], 0, 255))


def test_a_tile_is_transposed_in_place():
    array = np.random.default_rng(0).integers(0, 256, (BYTES + 2, BYTES + 7), np.uint8)
    expected = array.copy()
    expected[1:-1, 3:-4] = array[1:-1, 3:-4].T
    transpose(array, array.shape[1] + 3, array.shape[1])
    assert np.array_equal(array, expected)


@given(st.integers(1, 150), st.integers(0, 2), st.integers(-200, 200))
def test_a_part_of_a_row_has_zeros_beyond_its_ends(width, row, start):
    rows, result = np.random.default_rng(0).integers(1, 256, (3, width), np.uint8), np.empty(BYTES, np.uint8)
    part(rows, row, start, result)
    assert np.array_equal(result, np.pad(rows[row], 300)[300 + start :][:BYTES])
