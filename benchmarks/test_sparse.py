"""The coder beside scikit-learn's, and two Graffiti images described and matched beside SIFT."""

import cv2
import numpy as np
import pytest
from sklearn.decomposition import sparse_encode

import cvmatch
from cvmatch.descriptors.sparse.coder import Coder
from cvmatch.descriptors.sparse.runtime import encoder_of, find_sparse_model, unit_rows
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.sampler import sample_patches

PENALTY = 0.04  # with no ridge, as scikit-learn's coder has none
SIGNALS = 256
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def coders(grey):
    """Jobs that code the same signals, and what measures their mean reconstruction error."""
    model, image = find_sparse_model(None), grey("graf1.png")
    frames = cvmatch.SparseCode.create(SIGNALS).detectFrames(image)
    patches = sample_patches(build_scale_space(image), frames, model.shape.side, model.shape.window, True)
    signals, atoms = encoder_of(model).signals(patches), unit_rows(model.arrays["atoms"].astype(np.float32))
    coder, gram = Coder(atoms, PENALTY, 0), atoms @ atoms.T

    def ours():
        return np.vstack(parallel_ranges(lambda start, stop: coder(signals[start:stop]), SIGNALS, 16))

    def residual(codes):
        return np.linalg.norm(signals - codes @ atoms, axis=1).mean()

    def theirs(algorithm, **options):
        return lambda: sparse_encode(signals, atoms, gram=gram, algorithm=algorithm, **options)

    # Pursuit solves another problem, so it gets the most atoms that still leave it the larger error.
    fewest = next(
        count for count in range(2, 48) if residual(theirs("omp", n_nonzero_coefs=count)()) < residual(ours())
    )
    return residual, {
        "cvmatch": ours,
        "sklearn lasso_cd": theirs("lasso_cd", alpha=PENALTY, positive=True),
        "sklearn lasso_lars": theirs("lasso_lars", alpha=PENALTY, positive=True),
        "sklearn omp": theirs("omp", n_nonzero_coefs=fewest - 1),
    }


def pipelines(grey, count):
    images = grey("graf1.png"), grey("graf3.png")

    def job(features, matcher):
        return lambda: matcher.knnMatch(*(features.detectAndCompute(image, None)[1] for image in images), k=2)

    return {
        "cvmatch SparseCode": job(cvmatch.SparseCode.create(count), cvmatch.SparseCodeMatcher.create()),
        "cv2 SIFT": job(cv2.SIFT.create(count), cv2.BFMatcher()),
    }


@pytest.mark.parametrize("name", ["cvmatch", "sklearn lasso_cd", "sklearn lasso_lars", "sklearn omp"])
def test_coder(benchmark, coders, name):
    residual, jobs = coders
    benchmark.group = f"sparse coding of {SIGNALS} patches"
    benchmark.extra_info["residual"] = float(residual(benchmark.pedantic(jobs[name], rounds=3)))


@pytest.mark.parametrize("count", [200, 1000, 4000])
@pytest.mark.parametrize("name", ["cvmatch SparseCode", "cv2 SIFT"])
def test_describe_and_match(benchmark, grey, name, count):
    benchmark.group = f"two images of {count} keypoints"
    benchmark.pedantic(pipelines(grey, count)[name], rounds=5, warmup_rounds=1)


def test_the_coder_is_twice_as_fast_at_the_same_error(coders, seconds):
    residual, jobs = coders
    for name in ("sklearn lasso_cd", "sklearn omp"):
        assert residual(jobs["cvmatch"]()) <= 1.005 * residual(jobs[name]())
        assert 2 * seconds(jobs["cvmatch"]) <= seconds(jobs[name])


def test_two_images_take_at_most_ten_times_sifts(grey, seconds):
    ours, sift = map(seconds, pipelines(grey, 1000).values())
    assert ours <= 10 * sift
