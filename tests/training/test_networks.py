# ruff: noqa: E402
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

import onnx
from onnx.reference import ReferenceEvaluator

import cvmatch
from cvmatch.core.files import MODELS
from cvmatch.nets.architecture import Architecture, Layer
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.networks import run_network
from cvmatch.nets.runtime import run_model
from cvmatch.training.batches import Batches
from cvmatch.training.export import export
from cvmatch.training.losses import imitation_loss, ranking_loss
from cvmatch.training.modulation import Modulation
from cvmatch.training.network import Network
from cvmatch.training.optimiser import orthogonalise
from cvmatch.training.pairs import PairSet
from cvmatch.training.recipe import Training, read_recipe
from cvmatch.training.sources import Source
from cvmatch.training.trainer import Trainer, _fastest_kernels

CPU = torch.device("cpu")
ACTIVATIONS = st.sampled_from(["relu", "tanh", "clip", "contrast", "none"])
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


def patches_for(architecture, count=9):
    shape = count, len(architecture.windows), architecture.side, architecture.side
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))


def assert_all_runners_agree(model, count=9):
    """In 8 bits, only scaling to unit length may round differently."""
    patches = patches_for(model.architecture, count)
    ours = run_model(model, patches.flatten(0, 1).numpy())
    in_onnx = ReferenceEvaluator(model.content).run(None, {"patches": patches.numpy()})
    for outputs in run_network(model, patches), in_onnx:
        for number, (mine, theirs) in enumerate(zip(ours, outputs, strict=True)):
            exact = model.architecture.bits == 8 and number > 0
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=0 if exact else 1e-5 * max(1, abs(mine).max()))


def cosines(first, second):
    return torch.cat([torch.cosine_similarity(torch.as_tensor(a), b) for a, b in zip(first, second, strict=True)])


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.onnx")))
def test_all_runners_agree_on_the_shipped_models(name):
    assert_all_runners_agree(ModelFile.read(MODELS / f"{name}.onnx", None), 2)


@given(
    kind=st.sampled_from(["cnn", "deepcd"]),
    spatial=st.lists(SPATIAL, max_size=2),
    dense=st.lists(DENSE, max_size=2),
    shared=st.integers(0, 4),
    context=st.sampled_from([(), (5.0, 30.0)]),
    bits=st.sampled_from([8, 32]),
)
def test_any_network_survives_export(kind, spatial, dense, shared, context, bits):
    layers = (*spatial, Layer(kernel=1, width=8), *dense)
    if bits == 8:
        hidden = (Layer(kernel=3, pad=1, width=7), *layers)
        layers = (
            *(replace(layer, activation="contrast" if layer.activation == "tanh" else "relu") for layer in hidden),
            Layer(type="dense", activation="none"),
        )
    shape = Architecture(side=12, layers=layers, shared=min(shared, len(layers) - 1), context=context, bits=bits)
    torch.manual_seed(0)
    network, patches = Network(kind, shape), patches_for(shape, 2)
    if bits == 8:
        network.ceilings.fill_(3)
    model, trained = export(network), network.eval()(patches)
    onnx.checker.check_model(model.content)
    assert_all_runners_agree(model, 2)
    assert cosines(run_model(model, patches.flatten(0, 1).numpy()), trained).min() > (0.98 if bits == 8 else 0.9999)

    again = Network(kind, shape)
    again.start_from(model)
    assert cosines(again(patches)[:1], trained[:1]).min() > 0.99


def test_a_network_can_start_from_one_that_reads_fewer_windows():
    layers = Layer(kernel=4, stride=4), Layer(type="dense", activation="none")
    narrow, wide = (Network("cnn", Architecture(side=8, context=more, layers=layers)) for more in ((5,), (5, 40)))
    wide.start_from(export(narrow))
    patches = patches_for(wide.architecture, 5)
    assert cosines(wide(patches), narrow(patches[:, :2].contiguous())).min() > 0.9999


def test_training_rounds_as_the_model_file_does():
    torch.manual_seed(0)
    layers = Layer(kernel=4, stride=4), Layer(type="dense"), Layer(type="dense", activation="none")
    network = Network("cnn", Architecture(side=16, bits=8, layers=layers)).eval()
    network.ceilings.copy_(torch.tensor([0.5, 0.1]))  # so low that they matter
    patches = patches_for(network.architecture, 50)
    stored = run_model(export(network), patches[:, 0].numpy())
    assert (
        cosines(stored, network(patches, rounded=True)).min() > 0.9999 > 0.99 > cosines(stored, network(patches)).min()
    )


def test_diverged_weights_are_not_exported():
    network = Network("cnn", Architecture(layers=(Layer(),)))
    network.get_parameter("layers.0.bias").data[0] = torch.nan
    with pytest.raises(cvmatch.error, match="diverged"):
        export(network)


@pytest.mark.skipif(not hasattr(torch.backends.cuda.matmul, "fp32_precision"), reason="this torch has one spelling")
@pytest.mark.parametrize(("flag", "value"), [("fp32_precision", "tf32"), ("allow_tf32", False)])
def test_the_callers_precision_survives_in_either_spelling(flag, value):
    matmul = torch.backends.cuda.matmul
    setattr(matmul, flag, value)
    try:
        with _fastest_kernels():
            assert matmul.fp32_precision == "tf32"
        assert getattr(matmul, flag) == value
    finally:
        matmul.allow_tf32 = False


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
    patches = np.random.default_rng(0).integers(256, size=(6, 1, 8, 8), dtype=np.uint8)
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


def test_labelled_patches_are_never_mirrored():
    patches = np.random.default_rng(0).integers(256, size=(2, 1, 8, 8), dtype=np.uint8)
    pairs, places = np.array([[0, 0], [1, 1]]), np.float32([[0, 0], [5, 5]])
    batches = Batches(PairSet(patches, pairs, places, np.array([2]), np.int8([[0, 0], [0, 9]])), 64, 1, True, CPU)
    batches.shuffle(0, 0)
    batch = batches.draw()
    labelled = batch.labels[:, 1] == 9
    assert [len(batch.patches[some].unique(dim=0)) for some in (labelled, ~labelled)] == [1, 2]


def test_imitation_counts_only_what_is_labelled():
    descriptors, labels = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]]), torch.tensor([[90, 0], [0, 50], [0, 0]])
    assert imitation_loss(descriptors, labels).item() == pytest.approx(0.2 / 3)
