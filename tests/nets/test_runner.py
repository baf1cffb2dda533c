"""The CPU runner, against plain NumPy. tests/training/test_networks.py compares whole networks with torch and ONNX."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import cvmatch
from cvmatch.core.files import MODELS
from cvmatch.kernels.simd import has_feature
from cvmatch.nets.convolution import SLACK, Convolution
from cvmatch.nets.model_file import ModelFile, seal
from cvmatch.nets.runtime import run_model
from cvmatch.nets.stages import TOP, WEIGHT_TOP

ON_ANOTHER_PROCESSOR = """
import sys, numpy as np
from cvmatch.nets.runtime import find_model, run_model
model = find_model("deepcd", "deepcd", ["deepcd"])
np.save(sys.argv[1], np.hstack(run_model(model, np.load(sys.argv[1]))))
"""


@given(
    channels=st.sampled_from([1, 3, 32]),
    width=st.integers(1, 40),
    kernel=st.integers(1, 5),
    stride=st.integers(1, 3),
    count=st.integers(0, 4),
    extreme=st.booleans(),
    top=st.sampled_from([3, 13, WEIGHT_TOP]),
    in_bytes=st.booleans(),
)
def test_a_convolution_is_exact(channels, width, kernel, stride, count, extreme, top, in_bytes):
    random = np.random.default_rng(0)
    maps = random.integers(TOP if extreme else 0, TOP + 1, (count, 7, 6, channels))
    weight = random.integers(-top, top + 1, (width, kernel, kernel, channels))
    if extreme:
        weight[::2], weight[1::2] = top, -top
    bias, scale = random.integers(-999, 999, width), random.uniform(0.001, 0.02, width).astype(np.float32)
    squares = sliding_window_view(maps, (kernel, kernel), (1, 2))[:, ::stride, ::stride]
    expected = (np.einsum("nyxcij,oijc->nyxo", squares, weight) + bias).astype(np.float32) * scale

    of_weights, of_bias, of_maps = (np.int8, np.int32, np.uint8) if in_bytes else (np.float32,) * 3
    flat = np.append(maps, [TOP] * SLACK).astype(of_maps)
    for dtype, limits in {of_maps: (0, TOP), np.float32: (-np.inf, np.inf)}.items():
        layer = Convolution(weight.astype(of_weights), bias.astype(of_bias), scale, (7, 6), stride, limits)
        found = layer(flat, count, dtype)[: expected.size // width * layer.width].reshape(-1, layer.width)
        np.testing.assert_array_equal(found[:, :width], expected.clip(*limits).astype(dtype).reshape(-1, width))
        assert not found[:, width:].any()


def test_weights_that_do_not_fit_their_network_are_refused(grey, tmp_path):
    content = (MODELS / "unsupervised.onnx").read_bytes()
    (tmp_path / "edited.onnx").write_bytes(seal(content.replace(b'"width": 48', b'"width": 47')))
    with pytest.raises(cvmatch.error, match=r"weights in .*edited\.onnx do not fit"):
        cvmatch.CNN.create(model=tmp_path / "edited.onnx").detectAndCompute(grey("box.png"))


@pytest.mark.skipif(not has_feature("avx2"), reason="the other processors are older x86 ones")
@pytest.mark.parametrize(("processor", "features"), [("haswell", "+avx,+avx2,+fma,+ssse3"), ("x86-64", "")])
def test_every_processor_gives_the_same_outputs(processor, features, data, tmp_path):
    model = ModelFile.read(MODELS / "deepcd.onnx", "deepcd")
    shape = 50 * len(model.architecture.windows), model.architecture.side, model.architecture.side
    np.save(path := tmp_path / "values.npy", patches := np.random.default_rng(0).standard_normal(shape, np.float32))
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", ON_ANOTHER_PROCESSOR, path], cwd=data.parent, env=environment, check=True)
    np.testing.assert_array_equal(np.load(path), np.hstack(run_model(model, patches)))
