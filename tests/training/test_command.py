import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.core.files import load_arrays
from cvmatch.io.images import write_image
from cvmatch.nets.image_network import ImageNetwork
from cvmatch.nets.model_file import ModelFile
from cvmatch.patches import lasting, score_map

torch = pytest.importorskip("torch")
RELEASED = Path(__file__).parents[1] / "released"
CHANGES = "network.bits=8", "network.context=[30]", "training.rounded=0.5", "scenes.upright=0.5", "scenes.harsh=0.3"
IN_BYTES = [word for change in CHANGES for word in ("--set", change)]


@pytest.fixture
def train(photos, tiny, tmp_path):
    def run(*options, kind="cnn", images=photos, output="out/model.onnx"):
        arguments = "train", kind, images, "--recipe", tiny, "-o", tmp_path / output, *options
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture
def interrupted(monkeypatch):
    """Makes the next run meet Ctrl-C in its eighth step."""
    from cvmatch.training.batches import Batches

    shuffle = Batches.shuffle

    def stop(batches, seed, step):
        if step == 7:
            monkeypatch.undo()
            raise KeyboardInterrupt
        shuffle(batches, seed, step)

    return lambda: monkeypatch.setattr(Batches, "shuffle", stop)


@pytest.mark.parametrize(
    ("kind", "options", "user"),
    [
        ("cnn", [], cvmatch.CNN),
        ("cnn", ["--set", "supervision=surrogates"], cvmatch.CNN),
        ("deepcd", [], cvmatch.DeepCD),
        ("deepcd", IN_BYTES, cvmatch.DeepCD),
    ],
)
def test_training_makes_a_model_that_loads_and_a_card(train, tmp_path, grey, kind, options, user):
    result = train(*options, "--terms", "my own", kind=kind)
    assert result.exit_code == 0 and "12/12" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["model.card.yaml", "model.onnx"]
    card = yaml.safe_load((tmp_path / "out/model.card.yaml").read_text())
    assert (card["data"]["terms"], card["recipe"]["seed"]) == ("my own", 0)
    assert all(scores["nearest_is_right_percent"] > 40 for scores in card["validation"].values())
    assert len(user.create(50, model=tmp_path / "out/model.onnx").detectAndCompute(grey("box.png"))[1]) == 50


def test_a_resumed_run_ends_as_an_unbroken_one_and_spares_the_old_model(train, interrupted, tmp_path):
    model = tmp_path / "out/model.onnx"
    train(kind="deepcd", output="unbroken.onnx")
    train("--set", "seed=1", kind="deepcd")
    old = model.read_bytes()
    assert old != (tmp_path / "unbroken.onnx").read_bytes()
    assert "--overwrite" in train(kind="deepcd").stderr

    interrupted()
    assert train("--overwrite", "--checkpoint-every", 0, kind="deepcd").exit_code == 1
    cvmatch.DeepCD.create(model=tmp_path / "out/model.partial.onnx")
    assert "--resume" in train("--overwrite", kind="deepcd").stderr
    assert "in: training" in train("--overwrite", "--resume", "--set", "training.steps=20", kind="deepcd").stderr
    assert model.read_bytes() == old

    assert " 7/12" in train("--overwrite", "--resume", kind="deepcd").stderr
    assert model.read_bytes() == (tmp_path / "unbroken.onnx").read_bytes()


def test_an_8_bit_run_resumes_while_it_is_rounding(train, interrupted, tmp_path):
    train(*IN_BYTES, output="unbroken.onnx")
    interrupted()
    train(*IN_BYTES, "--checkpoint-every", 0)
    assert " 7/12" in train(*IN_BYTES, "--resume").stderr
    assert (tmp_path / "out/model.onnx").read_bytes() == (tmp_path / "unbroken.onnx").read_bytes()


def test_a_run_that_the_first_release_began_is_finished(train, grey, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, name in enumerate(["graf1.png", "building.jpg"]):
        cv2.imwrite(str(tmp_path / f"photos/{number}.pgm"), grey(name)[200:400, 300:540])
    shutil.copy(RELEASED / "run.checkpoint.npz", tmp_path)
    result = train("--recipe", RELEASED / "recipe.yaml", "--resume", images=tmp_path / "photos", output="run.onnx")
    assert " 7/12" in result.stderr
    resumed, unbroken = (ModelFile.read(path, "cnn").weights for path in (tmp_path / "run.onnx", RELEASED / "cnn.onnx"))
    for name, weights in unbroken.items():
        np.testing.assert_allclose(resumed[name].weight, weights.weight, atol=0.03)


def test_a_run_starts_from_another_models_layers(train, tmp_path):
    train(*IN_BYTES, output="first.onnx")
    start = "--set", f"start={tmp_path / 'first.onnx'}", "--set", "training.learning_rate=1e-6", "--set", "seed=1"
    assert train(*IN_BYTES, *start, kind="deepcd").exit_code == 0
    first, second = (ModelFile.read(tmp_path / name, None) for name in ("first.onnx", "out/model.onnx"))
    np.testing.assert_allclose(second.weights["trunk.0"].weight, first.weights["layers.0"].weight, atol=1)
    assert first.checksum.decode() in (tmp_path / "out/model.card.yaml").read_text()
    assert "reads other patches" in train(*start, output="other.onnx").stderr


@pytest.fixture
def aliked(tmp_path):
    """With random weights, which are also in aliked.pth."""
    torch.manual_seed(0)
    network = pytest.importorskip("kornia").feature.ALIKED("aliked-n16", 60, -1).eval().requires_grad_(False)
    torch.save(network.state_dict(), tmp_path / "aliked.pth")
    return network


def test_the_teacher_describes_as_kornia_does(aliked, grey, tmp_path):
    from cvmatch.training.teacher import Teacher

    image = grey("graf1.png")[200:328, 300:460].copy()
    (found,) = aliked(torch.from_numpy(image)[None, None] / 255)
    ours = Teacher(tmp_path / "aliked.pth", torch.device("cpu")).describe(image, found.keypoints.numpy())
    ours, theirs = (values - values.mean(0) for values in (ours, found.descriptors.numpy()))
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.98


def test_the_teacher_scores_as_kornia_does(aliked, grey, tmp_path):
    from cvmatch.training.teacher import Teacher

    image = grey("graf1.png")[200:328, 300:460].copy()
    theirs = aliked.extract_dense_map(torch.from_numpy(image).expand(1, 3, -1, -1) / 255)[1].numpy()
    ours = Teacher(tmp_path / "aliked.pth", torch.device("cpu")).score(image)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.98


@pytest.mark.parametrize(("flags", "part"), [([], score_map), (["--lasting"], lasting)])
def test_a_teacher_trains_the_upright_detector(aliked, photos, tmp_path, flags, part):
    options = ["--teacher", str(tmp_path / "aliked.pth"), "--scenes", "2", "--steps", "5", "-q", *flags]
    result = CliRunner().invoke(main, ["train", "keypoints", str(photos), "-o", str(tmp_path / "net.npz"), *options])
    assert result.exit_code == 0 and "model-labelled by ALIKED" in (tmp_path / "net.card.yaml").read_text()
    network = ImageNetwork(part.LAYERS, load_arrays(tmp_path / "net.npz", part.KIND, part.VERSION))
    assert network(part.framed(np.zeros((2 * part.CELL, part.CELL), np.uint8))).shape[:2] == (2, 1)


def test_a_teacher_is_learned_from_and_credited(train, aliked, tmp_path):
    teacher = "--teacher", tmp_path / "aliked.pth"
    train(*IN_BYTES, output="alone.onnx"), train(*IN_BYTES, *teacher, output="taught.onnx")
    assert (tmp_path / "alone.onnx").read_bytes() != (tmp_path / "taught.onnx").read_bytes()
    assert "model-labelled by ALIKED" in (tmp_path / "taught.card.yaml").read_text()
    assert "ALIKED" not in (tmp_path / "alone.card.yaml").read_text()
    assert "raise scenes.upright" in train(*teacher).stderr
    assert "not hold the weights of ALIKED" in train(*IN_BYTES, "--teacher", tmp_path / "alone.onnx").stderr


def test_a_damaged_checkpoint_is_named(train, interrupted, tmp_path):
    interrupted()
    train("--checkpoint-every", 0)
    checkpoint = tmp_path / "out/model.checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert "model.checkpoint.npz is not a cvmatch network checkpoint" in train("--resume").stderr


def test_images_as_users_save_them_train_the_same_model(train, photos, tmp_path):
    for path in photos.iterdir():
        deep = cv2.cvtColor(cv2.imread(str(path)) * np.uint16(257), cv2.COLOR_BGR2BGRA)
        write_image(tmp_path / "été" / f"{path.stem}.PNG", deep)
    train(output="a.onnx"), train(images=tmp_path / "été", output="b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_the_ubc_layout_trains_at_its_own_window(train, grey, tmp_path):
    random, image = np.random.default_rng(0), grey("graf1.png")
    corners = random.integers(500, size=(128, 2)).repeat(2, axis=0) + random.integers(3, size=(256, 2))
    patches = np.array([image[y : y + 64, x : x + 64] for x, y in corners])
    write_image(tmp_path / "ubc/patches0000.bmp", patches.reshape(16, 16, 64, 64).swapaxes(1, 2).reshape(1024, 1024))
    (tmp_path / "ubc/info.txt").write_text("".join(f"{number // 2} 0\n" for number in range(256)))
    assert train(images=tmp_path / "ubc").exit_code == 0
    card = yaml.safe_load((tmp_path / "out/model.card.yaml").read_text())
    assert (card["data"]["training_pairs"], card["data"]["validation_pairs"]) == (120, 8)
    assert card["recipe"]["network"]["window"] == 6
    assert card["validation"]["rows"]["nearest_is_right_percent"] == 100


def test_bad_input_is_one_line_and_writes_nothing(train, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    write_image(tmp_path / "lonely/0.png", np.zeros((99, 99), np.uint8))
    for number, shape in enumerate([(200, 200), (1, 1), (3, 900)]):
        write_image(tmp_path / f"flat/{number}.png", np.zeros(shape, np.uint8))
    shutil.copytree(photos, tmp_path / "broken")
    (tmp_path / "broken/1.png").write_bytes(b"not an image")
    for options, places, cause in [
        ([], {"images": tmp_path / "empty"}, "holds no images"),
        ([], {"images": tmp_path / "absent"}, "not a folder"),
        ([], {"images": tmp_path / "lonely"}, "at least two"),
        ([], {"images": tmp_path / "flat"}, "too few keypoints"),
        ([], {"images": tmp_path / "broken"}, "1.png is not an image"),
        ([], {"output": "model.pt"}, "ends in .onnx"),
        ([], {"output": "tiny.yaml/model.onnx"}, "cannot write"),
        (["--set", "training.step=3"], {}, "did you mean steps"),
        (["--set", "steps"], {}, "KEY=VALUE"),
        (["--device", "gpu"], {}, "device"),
    ]:
        result = train("-q", *options, **places)
        assert result.exit_code == 1 and cause in result.stderr.splitlines()[-1]
    assert not list(tmp_path.rglob("*.onnx"))
