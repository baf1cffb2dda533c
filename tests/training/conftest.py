import pytest

from cvmatch.io.images import write_image

TINY = """\
network:
  side: 16
  shared: 1
  layers:
    - {type: conv, width: 16, kernel: 4, stride: 4}
    - {type: dense, width: 128, activation: none}
training: {steps: 12, batch: 32, scenes_per_batch: 2, learning_rate: 3e-2}
scenes: {count: 3, views: 3}
surrogates: {classes: 40, samples: 8, hidden: 16}
"""


@pytest.fixture(scope="session")
def photos(grey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, name in enumerate(["graf1.png", "building.jpg", "aloeL.jpg"]):
        write_image(folder / f"{number}.png", grey(name)[200:400, 300:540])
    return folder


@pytest.fixture
def tiny(tmp_path):
    """A recipe that trains in a moment."""
    (tmp_path / "tiny.yaml").write_text(TINY)
    return tmp_path / "tiny.yaml"
