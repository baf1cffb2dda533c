import shutil

import cv2
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.io.images import write_image

pytest.importorskip("torch")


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
