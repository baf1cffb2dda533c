import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import sparse_encode
from sklearn.linear_model import ElasticNet

from cvmatch.descriptors.sparse.coder import TOLERANCE, Coder
from cvmatch.descriptors.sparse.runtime import Product, unit_rows


def problem(seed, atoms, length, signals):
    rng = np.random.default_rng(seed)
    lean = rng.normal(size=length)  # real atoms are far from orthogonal
    return (unit_rows(rng.normal(lean / 2, 1, (count, length)).astype(np.float32)) for count in (atoms, signals))


def test_lasso_codes_are_scikit_learns():
    atoms, signals = problem(0, 300, 48, 20)
    codes = Coder(atoms, 0.1, 0)(signals)
    expected = sparse_encode(signals.astype(float), atoms.astype(float), algorithm="lasso_cd", alpha=0.1, positive=True)
    np.testing.assert_allclose(codes, expected, atol=0.01)
    np.testing.assert_allclose(*(np.linalg.norm(signals - some @ atoms) for some in (codes, expected)), rtol=0.002)


def test_elastic_net_codes_are_scikit_learns():
    atoms, signals = problem(1, 500, 32, 20)
    reference = ElasticNet(0.29 / 32, l1_ratio=0.04 / 0.29, fit_intercept=False, positive=True, tol=1e-7)
    expected = reference.fit(atoms.T.astype(float), signals.T.astype(float)).coef_
    np.testing.assert_allclose(Coder(atoms, 0.04, 0.25)(signals), expected, atol=0.004)


@given(
    st.integers(0, 999),
    st.sampled_from([32, 63, 64, 65, 200, 7000]),
    st.sampled_from([16, 48, 128]),
    st.integers(0, 9),
    st.sampled_from([0.005, 0.04, 0.5]),
    st.sampled_from([0, 0.25, 2]),
)
def test_codes_meet_the_optimality_conditions(seed, count, length, signals, penalty, ridge):
    atoms, signals = problem(seed, count, length, signals)
    coder = Coder(atoms, penalty, ridge)
    codes = coder(signals)
    slack = (signals - codes @ atoms) @ atoms.T - ridge * codes - penalty
    assert (codes >= 0).all() and (slack < 1.1 * TOLERANCE).all() and (slack[codes > 0] > -5 * TOLERANCE).all()
    sizes, used, values = coder.packed(signals)
    unpacked = np.zeros_like(codes)
    np.add.at(unpacked, (np.repeat(np.arange(len(signals)), sizes), used), values)
    assert np.array_equal(unpacked, codes) and values.all()
    assert np.array_equal(coder(signals[1:]), codes[1:])


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_empty_signal_has_an_empty_code(value):
    atoms, _ = problem(0, 100, 16, 0)
    assert not Coder(atoms, 0.04, 0.25)(np.full((3, 16), value, np.float32)).any()


@given(st.integers(0, 5), st.integers(1, 70), st.integers(1, 140))
def test_products_are_numpys(count, length, width):
    rng = np.random.default_rng(0)
    rows, matrix = (
        rng.normal(size=(count, length)) * (rng.random((count, length)) < 0.5),
        rng.normal(size=(length, width)),
    )
    np.testing.assert_allclose(Product(matrix)(rows), rows @ matrix, atol=1e-4)
