import pytest
import yaml

import cvmatch
from cvmatch.core.files import MODELS
from cvmatch.core.records import parse
from cvmatch.nets.model_file import ModelFile
from cvmatch.training.recipe import Recipe, read_recipe


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.onnx")))
def test_shipped_models_come_from_the_shipped_recipes(name):
    card = yaml.safe_load((MODELS / f"{name}.card.yaml").read_text())
    recipe = read_recipe(name, card["recipe"]["kind"])
    assert parse(Recipe, card["recipe"]) == recipe
    assert ModelFile.read(MODELS / f"{name}.onnx", recipe.kind).architecture == recipe.network
    if recipe.start:
        start = ModelFile.read(MODELS / f"{recipe.start}.onnx", None)
        assert start.checksum.decode() in card["learned_from"]["first weights"]


def test_another_network_does_not_start_from_the_shipped_weights():
    assert read_recipe("fast", "cnn", {"training.steps": 5}).start == "fast-base"
    assert read_recipe("fast", "cnn", {"network.side": 16}).start == ""


def test_a_windows_editor_changes_nothing(tiny):
    expected = read_recipe(tiny, "cnn")
    tiny.write_bytes(tiny.read_text().replace("\n", "  \r\n").encode("utf-8-sig"))
    assert read_recipe(tiny, "cnn") == expected
    assert expected.training.learning_rate == 0.03


def test_changes_replace_single_values(tiny):
    recipe = read_recipe(tiny, "deepcd", {"training.steps": 5, "deepcd.modulation": False})
    assert (recipe.training.steps, recipe.training.batch, recipe.deepcd.modulation) == (5, 32, False)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps", "stpes", "training.stpes is not a known key; did you mean steps"),
        ("kernel", "size", r"network.layers\[0\].size is not a known key"),
        ("batch: 32", "batch: 32, batch: 64", "batch is given twice"),
        ("steps: 12", "steps: many", "training.steps must be an integer"),
        ("3e-2", ".nan", "learning_rate must be a number"),
        ("side: 16", "side: 18", "multiple of 4"),
        ("kernel: 4", "kernel: 17", "does not fit"),
        ("side: 16", "bits: 16", "8 or 32"),
        ("side: 16", "context: 30", "context must be a list"),
        ("activation: none}", "activation: tanh}\n  bits: 8", "ends in a dense layer of activation none"),
        ("network:", "start: 3\nnetwork:", "start must be text"),
        ("shared: 1", "shared: 2", "after the shared ones"),
        ("width: 128", "width: 64", "must end in 128"),
        ("width: 16, kernel: 4, stride: 4", "width: 8192, kernel: 1", "the limit is"),
        ("network:", "kind: cnn\nnetwork:", "its kind is 'cnn'"),
        ("network:", "supervision: surrogates\nnetwork:", "trains a cnn"),
        ("network:", "network: [", "line"),
        ("{count: 3, views: 3}", "3", "scenes must be a mapping"),
    ],
)
def test_mistakes_are_named(tiny, old, new, cause):
    tiny.write_text(tiny.read_text().replace(old, new))
    with pytest.raises(cvmatch.error, match=f"tiny.yaml: .*{cause}"):
        read_recipe(tiny, "deepcd")


def test_an_unknown_recipe_lists_the_shipped_ones():
    with pytest.raises(cvmatch.error, match=r"accurate, .*deepcd, .*fast"):
        read_recipe("quick", "cnn")
