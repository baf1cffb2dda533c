# ruff: noqa: E402
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

import cvmatch
from cvmatch.core.files import MODELS
from cvmatch.nets.architecture import Architecture, Layer
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.networks import build_network, load_network
from cvmatch.nets.runtime import run_model
from cvmatch.training.batches import Batches
from cvmatch.training.export import export
from cvmatch.training.losses import ranking_loss
from cvmatch.training.modulation import Modulation
from cvmatch.training.optimiser import orthogonalise
from cvmatch.training.pairs import PairSet
from cvmatch.training.recipe import Training, read_recipe
from cvmatch.training.sources import Source
from cvmatch.training.trainer import Trainer

CPU = torch.device("cpu")
ACTIVATIONS = st.sampled_from(["relu", "tanh", "clip", "none"])
SPATIAL = st.builds(
    Layer,
    type=st.sampled_from(["conv", "pool"]),
    width=st.integers(2, 20),
    kernel=st.integers(2, 3),
    stride=st.integers(1, 2),
    pad=st.integers(0, 1),
    activation=ACTIVATIONS,
)
DENSE = st.builds(Layer, type=st.just("dense"), width=st.integers(8, 20), activation=ACTIVATIONS)


def assert_same_outputs(model, network, tolerance):
    patches = np.random.default_rng(0).normal(size=(9, *[model.architecture.side] * 2)).astype(np.float32)
    for ours, theirs in zip(run_model(model, patches), network(torch.from_numpy(patches)[:, None]), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=tolerance * max(1, abs(ours).max()))


@pytest.mark.parametrize("name", ["fast", "accurate", "unsupervised", "deepcd"])
def test_onnxruntime_and_torch_agree_on_the_shipped_models(name):
    model = ModelFile.read(MODELS / f"{name}.onnx", "deepcd" if name == "deepcd" else "cnn")
    assert_same_outputs(model, load_network(model), 1e-5)


@given(
    kind=st.sampled_from(["cnn", "deepcd"]),
    spatial=st.lists(SPATIAL, max_size=2),
    dense=st.lists(DENSE, max_size=2),
    shared=st.integers(0, 4),
)
def test_any_network_survives_export(kind, spatial, dense, shared):
    layers = (*spatial, Layer(kernel=1, width=8), *dense)
    torch.manual_seed(0)
    network = build_network(kind, Architecture(side=12, layers=layers, shared=min(shared, len(layers) - 1)))
    model = export(network)
    assert_same_outputs(model, load_network(model), 1e-5)
    assert_same_outputs(model, network, 1e-2)  # the file's weights are float16


def test_diverged_weights_are_not_exported():
    network = build_network("cnn", Architecture(layers=(Layer(),)))
    network.layers[0].bias.data[0] = torch.nan
    with pytest.raises(cvmatch.error, match="diverged"):
        export(network)


def test_modulation_is_the_identity_with_the_gradients_of_a_product():
    torch.manual_seed(0)
    layer, distances, upstream = Modulation(5), torch.rand(10, requires_grad=True), torch.randn(5, 7)
    values = torch.randn(5, 7, requires_grad=True)
    torch.testing.assert_close(layer.factors(distances), torch.sigmoid(torch.ones(5)))
    layer.weight.data.normal_()
    assert torch.equal(layer(values, distances), values)
    inputs = values, layer.weight, layer.bias
    found = torch.autograd.grad(layer(values, distances), [*inputs, distances], upstream, allow_unused=True)
    product = torch.sigmoid(layer.weight @ distances + layer.bias)[:, None] * values
    torch.testing.assert_close(found[:3], torch.autograd.grad(product, inputs, upstream))
    assert found[3] is None


@pytest.mark.parametrize("shared", [0, 1], ids=["2-stream", "splitting"])
def test_deepcd_learns_and_so_does_its_modulation(tiny, photos, shared):
    recipe = read_recipe(tiny, "deepcd", {"network.shared": shared, "training.steps": 60})
    pairs, _ = Source(photos).pairs(recipe, False)
    trainer = Trainer(recipe, CPU)
    before = {name: parameter.clone() for name, parameter in trainer.named_parameters()}
    losses = [loss.item() for _, loss in trainer.run(pairs)]
    assert np.mean(losses[-10:]) < 0.6 * np.mean(losses[:3])
    moved = {name: (parameter - before[name]).norm().item() for name, parameter in trainer.named_parameters()}
    assert min(moved.values()) > 0
    assert 1e-5 < moved["objective.modulation.weight"] < 0.01 * moved["network.complementary_bits.weight"]
    assert ("network.trunk.0.weight" in moved) == bool(shared)


@pytest.mark.parametrize("loss", ["softplus", "softpn"])
def test_the_loss_mines_the_hardest_negative_of_another_point(loss):
    distances = torch.tensor([[0.2, 0.1, 0.9], [0.1, 0.4, 1.2], [0.6, 1.0, 0.5]])
    same = torch.tensor([[1, 1, 0], [1, 1, 0], [0, 0, 1]]).bool()
    positive, negative = distances.diagonal(), torch.tensor([0.6, 1.0, 0.6])
    first, second = torch.stack([positive, negative]).softmax(0)
    expected = first**2 + (second - 1) ** 2 if loss == "softpn" else -second.log()
    settings = Training(loss=loss, margin=0, softness=1, temperature=0.001)
    torch.testing.assert_close(ranking_loss(distances, same, settings), expected.mean())


@pytest.mark.parametrize("shape", [(8, 30), (30, 8), (12, 1)])
def test_orthogonalising_levels_the_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * 1e-4
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(orthogonalise(matrix), left @ right, atol=0.2, rtol=0)


def test_batches_pair_patches_and_know_repeated_points():
    patches = np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8)
    places = np.float32([[0, 0], [0.5, 0.5], [0, 3], [0, 0], [9, 0], [3, 3]])
    data = PairSet(patches, np.arange(6).repeat(2).reshape(6, 2), places, np.array([3, 6]))
    batches = Batches(data, 64, 64, True, CPU)
    batches.shuffle(0, 0)
    first, second = (batch := batches.draw()).patches.chunk(2)
    assert torch.equal(first, second) and len(first.unique(dim=0)) == 12  # mirrored together
    drawn = np.argmin(
        abs(first.amax((1, 2, 3))[:, None].numpy() - np.array([(p.max() - p.mean()) / p.std() for p in patches])), 1
    )
    points = np.array([0, 0, 1, 2, 3, 4])[drawn]
    np.testing.assert_array_equal(batch.same, points[:, None] == points)
