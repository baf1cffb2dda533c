"""`cvmatch train keypoints`."""

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from cvmatch.cli.main import main
from cvmatch.core.files import load_arrays
from cvmatch.io.images import write_image
from cvmatch.nets.image_network import LEAST, STEPS, ImageNetwork
from cvmatch.patches import lasting, score_map, shapes
from cvmatch.patches.keypoints import SIZE
from cvmatch.patches.levels import halved, network_levels
from cvmatch.patches.peaks import measure_band
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.ranking import KIND, VERSION, Network, rank

torch = pytest.importorskip("torch")


def train(folder, output, *options):
    return CliRunner().invoke(main, ["train", "keypoints", str(folder), "-o", str(output), "-q", *options])


def test_training_makes_keypoints_repeat_better(photos, tmp_path):
    assert train(photos, tmp_path / "net.npz", "--scenes", "24", "--steps", "300").exit_code == 0
    scores = yaml.safe_load((tmp_path / "net.card.yaml").read_text())["validation"]
    assert scores["network"]["median_error_px"] < scores["by contrast alone"]["median_error_px"]
    assert set(Network._fields) <= set(load_arrays(tmp_path / "net.npz", KIND, VERSION))
    assert "exists" in train(photos, tmp_path / "net.npz").output


def test_the_kernel_moves_peaks_as_training_did(grey):
    from cvmatch.training.keypoints import as_network, fit, refine

    layers, pyramid = fit([], 0, 0), build_scale_space(grey("box.png"))
    measured, count = measure_band(pyramid, 1.5, (0, 1, 0, pyramid.shape[0]))
    rows = torch.from_numpy(measured.swapaxes(1, 2).reshape(-1, shapes.DEPTH)[:count])
    shifts = refine(layers, rows[:, : shapes.ANCHORS], rows[:, shapes.ANCHORS :])[2].detach()
    table, _ = rank(measured, count, as_network(layers), pyramid.shape)
    assert shifts.abs().max() > 0.003
    np.testing.assert_allclose(table[:, :SIZE], rows[:, :2] + shifts, atol=1e-4)


def test_tiny_photographs_are_refused(tmp_path):
    for name in "ab":
        write_image(tmp_path / "tiny" / f"{name}.png", np.full((20, 20), 90, np.uint8))
    assert "too few photographs" in train(tmp_path / "tiny", tmp_path / "net.npz", "--scenes", "2").output
    assert not (tmp_path / "net.npz").exists()


def test_the_upright_kernels_score_as_training_did(grey):
    from cvmatch.training.upright_keypoints import View, fit, odds

    levels = network_levels(grey("box.png")[:160, :200])
    network = fit([View(framed := score_map.framed(levels), 2 * levels)], 120, 0)
    scores = score_map.pixel_scores(ImageNetwork(score_map.LAYERS, network.arrays()), framed)[: -score_map.SPARE]
    expected = odds(network, framed[None]).numpy().ravel()
    assert np.corrcoef(expected, levels.ravel())[0, 1] > 0.7
    np.testing.assert_allclose(scores / STEPS + LEAST, expected, atol=0.25)


def test_the_lasting_network_learns_each_cells_label(grey):
    from cvmatch.training.lasting import View, fit

    levels = network_levels(grey("graf1.png")[:512, :512])
    brightness = np.float32(levels.reshape(32, 16, 32, 16).mean((1, 3)) / 64 - 1)
    network = fit([View(levels, np.dstack([brightness, np.ones_like(brightness), -brightness]))], 100, 0)
    found = lasting.lasting_map(ImageNetwork(lasting.LAYERS, network.arrays()), halved(levels))
    np.testing.assert_allclose(found, network(lasting.framed(halved(levels))[None])[0, 0], atol=0.05)
    assert np.corrcoef(found.ravel(), brightness.ravel())[0, 1] > 0.9


def test_the_lasting_network_needs_a_teacher(photos, tmp_path):
    assert "--teacher" in train(photos, tmp_path / "net.npz", "--lasting").output
