"""The CUDA path beside kornia, torch.cdist and cvmatch's own CPU path.

In the "arrays" groups every job starts and ends in NumPy arrays, so transfers are included; in the "tensors" groups
everything stays on the GPU. kornia is no dependency of cvmatch: without it, its cases are skipped.
"""

import statistics
import timeit
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

DEVICE = "cuda"
NORMS = {"float": cv2.NORM_L2, "binary": cv2.NORM_HAMMING}
FEATURES = {
    "cnn": cvmatch.CNN,
    "cnn-accurate": partial(cvmatch.CNN, model="accurate"),
    "deepcd": cvmatch.DeepCD,
    "deepcd-real": partial(cvmatch.DeepCD, mode="real"),
    "sparse": cvmatch.SparseCode,
    "oneway": cvmatch.OneWayDescriptor,
}
MATCHERS = {
    "cnn": cvmatch.BFMatcher,
    "deepcd": cvmatch.DeepCDMatcher,
    "deepcd-real": cvmatch.DeepCDMatcher,
    "sparse": cvmatch.SparseCodeMatcher,
    "oneway": cvmatch.OneWayDescriptorMatcher,
}
each_form = pytest.mark.parametrize("form", ["arrays", "tensors"])
each_device = pytest.mark.parametrize("device", [DEVICE, "cpu"], ids=["cvmatch cuda", "cvmatch cpu"])


def to_gpu(array):
    return torch.from_numpy(array).to(DEVICE)


def finished(job):
    """The job with a wait for the GPU, warmed up."""

    def run():
        job()
        torch.cuda.synchronize()

    for _ in range(3):
        run()
    return run


def median_seconds(job):
    return statistics.median(timeit.repeat(finished(job), number=1, repeat=31))


def peer(job, form, *arrays):
    """A torch function of tensors, called in either form."""
    if form == "tensors":
        return partial(job, *map(to_gpu, arrays))
    return lambda: [result.cpu().numpy() for result in job(*map(to_gpu, arrays))]


def ours(job, form, *arrays):
    return partial(job, *(map(to_gpu, arrays) if form == "tensors" else arrays))


@cache
def image(name):
    return cv2.imread(str(Path(__file__).parents[1] / "data" / name), cv2.IMREAD_GRAYSCALE)


@cache
def frame(name="graf1.png"):
    """A 640 x 480 frame and 2000 of its keypoints, as objects and as affine frames."""
    picture, features = cv2.resize(image(name), (640, 480), interpolation=cv2.INTER_AREA), cvmatch.CNN(2000)
    keypoints, frames = features.detect(picture), features.detectFrames(picture)
    return picture, (keypoints * 2)[:2000], np.resize(frames, (2000, 2, 3))


def describing(library, form):
    picture, keypoints, frames = frame()
    if library != "kornia HardNet":
        features = cvmatch.CNN(model="accurate" if "accurate" in library else "fast", device=DEVICE)
        if library == "cvmatch compute":
            return ours(partial(features.compute, keypoints=keypoints), form, picture)
        return ours(partial(features.computeFrames, frames=frames), form, picture)
    feature = pytest.importorskip("kornia.feature")
    network = feature.HardNet(pretrained=False).to(DEVICE).eval()  # its weights do not change its speed

    @torch.inference_mode()
    def describe(pixels, lafs):
        return [network(feature.extract_patches_from_pyramid(pixels[None, None] / 255, lafs[None], 32)[0])]

    return peer(describe, form, picture, frames * np.float32([14, 14, 1]))  # the same window as CNN's


@each_form
@pytest.mark.parametrize("library", ["cvmatch computeFrames", "cvmatch compute", "cvmatch accurate", "kornia HardNet"])
def test_describing(benchmark, form, library):
    benchmark.group = f"describe 2000 keypoints, {form}"
    benchmark(finished(describing(library, form)))


def test_describing_without_a_recording(benchmark, monkeypatch):
    benchmark.group = "describe 2000 keypoints, arrays"
    monkeypatch.setattr("cvmatch.patches.device.may_record", lambda: False)
    benchmark(finished(describing("cvmatch computeFrames", "arrays")))


@pytest.mark.parametrize("library", ["cvmatch computeFrames", "cvmatch compute"])
def test_describing_meets_its_targets(library):
    seconds = median_seconds(describing(library, "arrays"))
    assert seconds <= 1.5e-3 or "H100" not in torch.cuda.get_device_name()
    assert 2 * seconds <= median_seconds(describing("kornia HardNet", "arrays"))


@each_device
@pytest.mark.parametrize("method", FEATURES)
def test_each_descriptor(benchmark, method, device):
    benchmark.group = f"{method}: describe 2000 frames"
    picture, _, frames = frame()
    benchmark(finished(partial(FEATURES[method](device=device).computeFrames, picture, frames)))


@each_device
def test_a_list_of_images(benchmark, device):
    benchmark.group = "cnn: describe 16 images of 500 keypoints"
    picture, keypoints, _ = frame()
    benchmark(finished(partial(cvmatch.CNN(device=device).compute, [picture] * 16, [keypoints[:500]] * 16)))


@each_device
@pytest.mark.parametrize("method", MATCHERS)
def test_each_matcher(benchmark, method, device):
    benchmark.group = f"{method}: matchArrays of 2000 x 2000"
    rows = [FEATURES[method]().computeFrames(*frame(name)[::2]) for name in ("graf1.png", "graf3.png")]
    benchmark(finished(partial(MATCHERS[method](device=device).matchArrays, *rows)))


@cache
def rows_of(kind):
    """10,000 query and as many train rows, from two views of four scenes: CNN's, or DeepCD's of 256 bits."""
    features = cvmatch.CNN(4000) if kind == "float" else cvmatch.DeepCD(4000, "compact")
    views = (
        ("graf1.png", "leuvenA.jpg", "aloeL.jpg", "left01.jpg"),
        ("graf3.png", "leuvenB.jpg", "aloeR.jpg", "left02.jpg"),
    )
    rows = [np.concatenate([features.detectAndCompute(image(name))[1] for name in names])[:10_000] for names in views]
    assert list(map(len, rows)) == [10_000] * 2
    return rows


def as_floats(rows):
    """The squared L2 distance between bits is their Hamming distance, and cdist's quickest way to it."""
    if rows.is_floating_point():
        return rows
    return (rows[..., None] >> torch.arange(8, dtype=torch.uint8, device=rows.device) & 1).flatten(1).float()


def searching(library, kind, form, count=10_000):
    arrays, matcher = [rows[:count] for rows in rows_of(kind)], cvmatch.BFMatcher(NORMS[kind], device=DEVICE)
    if library == "cvmatch knnSearch":
        return ours(matcher.knnSearch, form, *arrays)
    if library == "cvmatch matchArrays":
        return ours(partial(matcher.matchArrays, mutual=False), form, *arrays)
    if library == "cdist topk":
        return peer(lambda *rows: torch.cdist(*map(as_floats, rows)).topk(2, largest=False), form, *arrays)
    feature = pytest.importorskip("kornia.feature")
    return peer(lambda *rows: feature.match_snn(*map(as_floats, rows), 0.8), form, *arrays)


@each_form
@pytest.mark.parametrize("count", [2000, 10_000])
@pytest.mark.parametrize("kind", NORMS)
@pytest.mark.parametrize("library", ["cvmatch knnSearch", "cdist topk", "cvmatch matchArrays", "kornia match_snn"])
def test_two_nearest(benchmark, library, kind, count, form):
    benchmark.group = f"{kind} {count} x {count}, {form}"
    benchmark(finished(searching(library, kind, form, count)))


@pytest.mark.parametrize("count", [2000, 10_000])
@pytest.mark.parametrize("kind", NORMS)
def test_two_nearest_on_the_cpu(benchmark, kind, count):
    benchmark.group = f"{kind} {count} x {count}, arrays"
    benchmark(finished(partial(cvmatch.BFMatcher(NORMS[kind]).knnSearch, *(rows[:count] for rows in rows_of(kind)))))


@pytest.mark.parametrize("kind", NORMS)
def test_two_nearest_without_triton(benchmark, monkeypatch, kind):
    benchmark.group = f"{kind} 10000 x 10000, arrays"
    monkeypatch.setattr("cvmatch.gpu.tensors.fused_kernels", lambda device: None)
    benchmark(finished(searching("cvmatch knnSearch", kind, "arrays")))


@each_device
def test_two_nearest_under_l1(benchmark, device):
    benchmark.group = "L1 10000 x 10000, arrays"
    benchmark(finished(partial(cvmatch.BFMatcher(cv2.NORM_L1, device=device).knnSearch, *rows_of("float"))))


@pytest.mark.parametrize("kind", NORMS)
def test_two_nearest_meets_its_target(kind):
    ours, theirs = (
        median_seconds(searching(library, kind, "arrays")) for library in ("cvmatch knnSearch", "cdist topk")
    )
    assert 2 * ours <= theirs


@pytest.mark.parametrize("kind", NORMS)
def test_20000_by_1000000_takes_under_4_gb(benchmark, kind):
    benchmark.group, random = "20,000 x 1,000,000", np.random.default_rng(0)
    if kind == "float":
        query, train = (random.standard_normal((count, 128), np.float32) for count in (20_000, 1_000_000))
    else:
        query, train = (random.integers(0, 256, (count, 32), np.uint8) for count in (20_000, 1_000_000))
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    job = partial(cvmatch.BFMatcher(NORMS[kind], device=DEVICE).knnSearch, query, train)
    found = benchmark.pedantic(job, rounds=3)
    benchmark.extra_info["peak GB"] = peak = torch.cuda.max_memory_reserved() / 1e9
    assert peak <= 4
    expected = cvmatch.BFMatcher(NORMS[kind]).knnSearch(query[::20], train)
    np.testing.assert_equal([column[::20] for column in found], expected)
