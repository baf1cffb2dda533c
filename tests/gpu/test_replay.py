"""Frames of one shape are described by a recorded CUDA graph, with the same results."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from tqdm import tqdm

import cvmatch
from cvmatch.gpu import pyramid, replay, sampler
from cvmatch.nets import networks

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
FEATURES = {"cnn": cvmatch.CNN, "deepcd": partial(cvmatch.DeepCD, mode="real"), "oneway": cvmatch.OneWayDescriptor}


def floats(rows):
    return cvmatch.DeepCD.split(rows)[0] if rows.dtype.names else rows


@pytest.fixture
def video(grey, monkeypatch):
    """Images and frames. Later ones have fewer keypoints, more, and larger ones."""
    monkeypatch.setattr("cvmatch.patches.device.may_record", lambda: True)  # other tests may have left threads
    images = [grey("graf1.png")[:300, shift : shift + 400] for shift in range(0, 120, 20)]
    frames = [
        cvmatch.CNN(count).detectFrames(image) for image, count in zip(images, [200, 200, 9, 600, 90, 90], strict=True)
    ]
    frames[4][:, :, :2] *= 30
    return list(zip(images, frames, strict=True))


def test_recording_waits_until_no_other_thread_could_be_disturbed(monkeypatch):
    threads = [threading.current_thread(), threading.Thread(name="cvmatch"), tqdm(disable=True).monitor]
    monkeypatch.setattr(threading, "enumerate", lambda: threads)
    assert replay.may_record()
    threads.append(threading.Thread())
    assert not replay.may_record()


def test_operands_that_outlive_a_call_are_noted():
    weight = torch.ones(3, 3)
    with replay._Operands() as operands:
        torch.nn.functional.linear(torch.ones(3) + 1, weight=weight)
    assert [id(operand()) for operand in operands.seen if operand() is not None] == [id(weight)]


@needs_cuda
@pytest.mark.parametrize("name", FEATURES)
def test_a_video_is_replayed_on_cuda(video, name):
    cpu, ours = FEATURES[name](), FEATURES[name](device="cuda")
    with torch.inference_mode():
        results = [ours.computeFrames(*step) for step in video[:2]]
    results += [ours.computeFrames(*step) for step in video[2:]]
    assert ours._describer._recordings[300, 400].room == 768
    for step, rows in zip(video, results, strict=True):
        assert np.linalg.norm(floats(rows) - floats(cpu.computeFrames(*step)), axis=1).max() < 0.005
    assert "_describer" not in vars(pickle.loads(pickle.dumps(ours)))


@needs_cuda
def test_a_cuda_recording_outlives_the_caches_and_serves_threads_and_streams(video):
    features = cvmatch.CNN(device="cuda")
    expected = [features.computeFrames(*step) for step in video * 2][len(video) :]
    for cache in (networks._resident, pyramid._blurs, sampler._grid):
        cache.cache_clear()
    gc.collect()
    litter = [torch.zeros(size, device="cuda") for size in [64, 1024, 8192, 65536] * 200]

    def describe(image, frames):
        with torch.cuda.stream(torch.cuda.Stream()):
            return features.computeFrames(torch.tensor(image, device="cuda"), frames).cpu().numpy()

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(describe, *zip(*video * 5, strict=True))), expected * 5)
    assert not any(tensor.any() for tensor in litter)
