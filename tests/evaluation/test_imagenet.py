import pickle
import re

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

import cvmatch
from cvmatch.core import errors
from cvmatch.descriptors.imagenet import ImageNetLayer
from cvmatch.gpu.devices import CPU


def resnet_weights(kernels):
    """A ResNet with two blocks a stage and few channels, under timm's names and under transformers'."""
    generator, timm, transformers = torch.Generator().manual_seed(0), {}, {}

    def add(convolution, norm, other, *shape):
        weight = torch.randn(shape, generator=generator) / np.prod(shape[1:]) ** 0.5
        timm[f"{convolution}.weight"] = transformers[f"resnet.{other}.convolution.weight"] = weight
        for part, low in (("weight", 0.5), ("bias", -0.3), ("running_mean", -0.5), ("running_var", 0.5)):
            value = low + torch.rand(shape[0], generator=generator)
            timm[f"{norm}.{part}"] = transformers[f"resnet.{other}.normalization.{part}"] = value

    add("conv1", "bn1", "embedder.embedder", 4, 3, 7, 7)
    for stage, block in np.ndindex(4, 2):
        name, other, width = f"layer{stage + 1}.{block}", f"encoder.stages.{stage}.layers.{block}", 5 + stage
        inputs = width if block else width - 1
        for n, kernel in enumerate(kernels):
            shape = width, width if n else inputs, kernel, kernel
            add(f"{name}.conv{n + 1}", f"{name}.bn{n + 1}", f"{other}.layer.{n}", *shape)
        if not block:
            add(f"{name}.downsample.0", f"{name}.downsample.1", f"{other}.shortcut", width, inputs, 1, 1)
    return timm | {"fc.bias": torch.zeros(3)}, transformers


def reference_layer2(weights, kernels, patches):
    def unit(x, convolution, norm, stride):
        weight = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        parts = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *parts)

    x = functional.max_pool2d(unit(patches[:, None].expand(-1, 3, -1, -1), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        y = x
        for n in range(len(kernels)):
            y = unit(y.relu(), f"{name}.conv{n + 1}", f"{name}.bn{n + 1}", stride if n == kernels.index(3) else 1)
        x = (y + (unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride) if name[-1] == "0" else x)).relu()
    return functional.normalize(functional.max_pool2d(x, 2).flatten(1))


@pytest.fixture
def folder(tmp_path):
    save_file(resnet_weights((3, 3))[0], tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("kernels", [(3, 3), (1, 3, 1)])
@pytest.mark.parametrize("naming", [0, 1])
def test_a_layer_is_the_networks_own(tmp_path, kernels, naming):
    weights = resnet_weights(kernels)
    save_file(weights[naming], tmp_path / "model.safetensors")
    patches = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(1))
    (rows,) = ImageNetLayer(tmp_path, "layer2", 64).runner_for(CPU)(patches.numpy())
    np.testing.assert_allclose(rows, reference_layer2(weights[0], kernels, patches), atol=1e-5)


@pytest.mark.parametrize(("layer", "side", "width"), [("stem", 32, 64), ("layer3", 96, 112), ("layer4", 64, 32)])
def test_it_describes_and_pickles(folder, photo, layer, side, width):
    features = cvmatch.CNN.create(70, "imagenet", source=str(folder), layer=layer, patchSize=side)
    rows = features.detectAndCompute(photo, None)[1]
    assert rows.shape == (70, width) == (70, features.descriptorSize())
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(features)).detectAndCompute(photo, None)[1], rows, atol=1e-6)


def test_a_name_goes_to_the_hub_and_no_network_gives_one_line(folder, monkeypatch):
    def download(name, file):
        if name != "timm/resnet18.a1_in1k":
            raise ConnectionError("two\nlines")
        return str(folder / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert cvmatch.CNN.create(model="imagenet").descriptorSize() == 5 * 16
    with pytest.raises(cvmatch.error, match=r"\Acannot download microsoft/resnet-50 .* in a folder .*\Z"):
        cvmatch.CNN.create(model="imagenet", source="microsoft/resnet-50")


def test_no_extra_gives_one_line(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(cvmatch.error, match=r"\A.*install cvmatch with its \[imagenet\] extra\Z"):
        cvmatch.CNN.create(model="imagenet")


@pytest.mark.parametrize("fault", ["missing", "cut", "other", "variant", "misfit"])
def test_bad_weights_are_named(folder, fault):
    path, weights = folder / "model.safetensors", resnet_weights((3, 3))[0]
    contents = {
        "other": {"embedding": torch.zeros(2)},
        "variant": weights | {"layer1.0.se.fc1.weight": torch.zeros(2)},
        "misfit": weights | {"layer1.0.conv2.weight": torch.zeros(5, 1, 3, 3)},
    }
    if fault in contents:
        save_file(contents[fault], path)
    else:
        path.unlink() if fault == "missing" else path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(cvmatch.error, match=re.escape(str(path))):
        ImageNetLayer(folder)
