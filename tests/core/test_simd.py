import numba
import numpy as np
import pytest

from cvmatch.kernels import simd
from cvmatch.kernels.jit import helper

rng = np.random.default_rng(0)


@helper
def _clamp(vector, low, high):
    return simd.minimum(simd.maximum(vector, low), high)


def test_float_arithmetic_matches_numpy():
    @numba.njit
    def run(a, b, out):
        x, y = simd.load(a, 1, 16), simd.load(b, 0, 16)
        z = simd.fma(x, 2, y) - 1 / simd.sqrt(simd.absolute(y) + 1)
        z *= simd.floor(x) + simd.ramp(16)
        simd.store(out, 0, simd.select(x > y, _clamp(z, -3, 3), 7))
        return simd.total(x), simd.least(x), simd.greatest(x), simd.bitmask((x > y) & (y >= 0))

    a, y = rng.normal(size=17).astype(np.float32), rng.normal(size=16).astype(np.float32)
    x, out = a[1:], np.empty(16, np.float32)
    total, least, greatest, bits = run(a, y, out)
    z = (2 * x + y - 1 / np.sqrt(np.abs(y) + 1)) * (np.floor(x) + np.arange(16))
    np.testing.assert_allclose(out, np.where(x > y, z.clip(-3, 3), 7), rtol=1e-5)
    assert (total, least, greatest) == pytest.approx((x.sum(), x.min(), x.max()), rel=1e-5)
    assert bits == sum(1 << int(i) for i in np.flatnonzero((x > y) & (y >= 0)))


def test_integer_lanes_keep_their_type():
    @numba.njit
    def run(values, indices, out):
        words = simd.gather_words(values, 2, simd.load(indices, 0, 8))
        simd.store(out, 0, simd.convert(words >> 16, np.float32))
        simd.store(out, 8, simd.convert(simd.popcount(words ^ simd.splat(np.uint32(5), 8)), np.float32))
        return simd.total(simd.convert(simd.reinterpret(words, np.uint16), np.int32)), simd.lowest_bit(40)

    values, indices = rng.integers(0, 65536, 50, np.uint16), rng.integers(0, 47, 8, np.int32)
    low, high, out = values[indices + 2].astype(np.uint32), values[indices + 3].astype(np.uint32), np.empty(16, "f4")
    assert run(values, indices, out) == (low.sum() + high.sum(), 3)
    np.testing.assert_array_equal(out, [*high, *(int(word).bit_count() for word in (high << 16 | low) ^ 5)])


def test_bounds_checking_covers_the_last_lane():
    @numba.njit(boundscheck=True)
    def run(values, index):
        return simd.total(simd.load(values, index, 8))

    assert run(np.ones(10, np.float32), 2) == 8
    with pytest.raises(IndexError):
        run(np.ones(10, np.float32), 3)
