import cv2
import numpy as np
import pytest
import torch
import yaml
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.core.records import parse
from cvmatch.descriptors.sparse.model import SparseShape
from cvmatch.descriptors.sparse.runtime import Encoder
from cvmatch.training.recipe import read_recipe
from cvmatch.training.run import train
from cvmatch.training.sparse_dictionary import Codes, learn_atoms, learn_whitening
from cvmatch.training.sparse_recipe import Dictionary, SparseRecipe
from cvmatch.training.sparse_trainer import SparseTrainer

CPU = torch.device("cpu")
SMALL = {"network.atoms": 96, "network.hidden": 32, "network.projection": 32, "scenes.count": 2, "training.batch": 48}
SMALL |= {"dictionary.steps": 3, "dictionary.batch": 512}


@pytest.fixture(scope="module")
def photos(grey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("graf1.png", "building.jpg", "leuvenA.jpg"):
        cv2.imwrite(str(folder / name), cv2.resize(grey(name), (320, 256), interpolation=cv2.INTER_AREA))
    return folder


@pytest.fixture(autouse=True)
def one_torch_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def command(photos, output, changes):
    settings = [f"--set={key}={value}" for key, value in (SMALL | changes).items()]
    return CliRunner().invoke(main, ["train", "sparse", str(photos), "-o", str(output), "-q", *settings])


def test_learning_the_dictionary_lowers_the_cost_of_unseen_patches(grey):
    patches = np.lib.stride_tricks.sliding_window_view(grey("graf1.png"), (16, 16))[::9, ::9].reshape(-1, 16, 16)
    seen, unseen, shape, costs = patches[::2], patches[1::10], SparseShape(atoms=128), []
    for steps in (0, 15):
        settings, random = Dictionary(steps=steps, batch=1024), np.random.default_rng(0)
        whitening = learn_whitening(seen, shape, settings, random)
        atoms = learn_atoms(seen, whitening, shape, settings, random, CPU)
        encoder = Encoder(whitening, atoms, shape.penalty, shape.ridge)
        centred = unseen - unseen.mean(axis=(1, 2), keepdims=True)
        codes = Codes(encoder, unseen, shape.atoms, CPU)[torch.arange(len(unseen))].numpy()
        np.testing.assert_allclose(codes, encoder(centred), atol=0.005)
        costs.append(np.square(encoder.signals(centred) - codes @ atoms).sum())
    assert costs[1] < 0.85 * costs[0]


@pytest.mark.parametrize("architecture", ["shallow", "deep"])
def test_the_command_makes_a_model_that_has_learned(photos, tmp_path, grey, architecture):
    path = tmp_path / "own.npz"
    result = command(photos, path, {"network.architecture": architecture, "training.steps": 120})
    assert result.exit_code == 0, result.output
    scores = yaml.safe_load(path.with_suffix(".card.yaml").read_text())["validation"]
    assert scores["network"]["error_at_95_recall_percent"] < 0.7 * scores["L2 on codes"]["error_at_95_recall_percent"]
    rows = cvmatch.SparseCode.create(50, path).detectAndCompute(grey("box.png"), None)[1]
    assert rows.shape == (50, 96) and len(cvmatch.SparseCodeMatcher.create(True, path).match(rows, rows)) == 50
    assert {file.name for file in tmp_path.iterdir()} == {"own.npz", "own.card.yaml"}


def test_a_resumed_run_ends_where_a_whole_one_does(photos, tmp_path):
    class Interrupted(SparseTrainer):
        def run(self, data, first_step):
            yield next(super().run(data, first_step))
            raise KeyboardInterrupt

    recipe = read_recipe("sparse", "sparse", SMALL | {"training.steps": 4}, SparseRecipe)
    whole = train(recipe, photos, tmp_path / "whole.npz", trainer_type=SparseTrainer)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, photos, tmp_path / "parts.npz", checkpoint_every=0, trainer_type=Interrupted)
    assert (tmp_path / "parts.checkpoint.npz").exists()
    assert train(recipe, photos, tmp_path / "parts.npz", resume=True, trainer_type=SparseTrainer) == whole


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.atoms": 7001}, "network.atoms must be an integer from 32 to 7000"),
        ({"network.dimensions": 40}, "multiple of 16"),
        ({"network.atom": 100}, "did you mean atoms?"),
    ],
)
def test_a_bad_recipe_is_refused_in_one_line(photos, tmp_path, changes, message):
    result = command(photos, tmp_path / "own.npz", changes)
    assert result.exit_code == 1 and message in result.output and result.output.count("\n") == 1


def test_the_shipped_recipe_is_the_cards():
    card = yaml.safe_load((cvmatch.core.files.MODELS / "sparse.card.yaml").read_text())
    assert read_recipe("sparse", "sparse", record=SparseRecipe) == parse(SparseRecipe, card["recipe"])
