"""The `device` argument: what it refuses, and that the default never touches torch."""

import pickle
import subprocess
import sys

import cv2
import pytest
import torch
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.gpu.devices import TorchBackend

CLASSES = ["CNN", "DeepCD", "SparseCode", "OneWayDescriptor"]
CLASSES += ["BFMatcher", "DeepCDMatcher", "SparseCodeMatcher", "OneWayDescriptorMatcher"]
ABSENT = f"cuda:{torch.cuda.device_count()}"


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("value", [ABSENT, torch.device(ABSENT), "gpu", "meta", "", 0, None], ids=repr)
def test_a_device_that_is_not_there_is_refused(name, value):
    with pytest.raises(cvmatch.error, match=r"device (must be|is .cuda:\d+., but torch)"):
        getattr(cvmatch, name).create(device=value)


@pytest.mark.parametrize(("built", "message"), [(False, "has no CUDA"), (True, "sees 0 CUDA devices")])
def test_the_error_says_whether_torch_or_the_machine_lacks_cuda(monkeypatch, built, message):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(cvmatch.error, match=message):
        cvmatch.BFMatcher(device="cuda")


def test_cuda_without_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(cvmatch.error, match=r"device='cuda' needs torch.*\[torch\] extra"):
        cvmatch.CNN(device="cuda")


@pytest.mark.parametrize("name", ["CNN", "BFMatcher"])
def test_a_pickle_from_a_machine_with_more_gpus_is_refused(name):
    made = getattr(cvmatch, name)()
    made._backend = TorchBackend(torch.device(ABSENT))
    with pytest.raises(cvmatch.error, match=ABSENT):
        pickle.loads(pickle.dumps(made))


def test_a_tensor_on_another_device_is_refused(device):
    elsewhere = torch.empty((8, 32), dtype=torch.uint8, device="meta")
    for place in (device, "cpu"):
        with pytest.raises(cvmatch.error, match="query is on meta"):
            cvmatch.BFMatcher(cv2.NORM_HAMMING, device=place).knnSearch(elsewhere, elsewhere)
        with pytest.raises(cvmatch.error, match="image is on meta"):
            cvmatch.CNN(device=place).detectAndCompute(elsewhere)


def test_bad_tensors_are_named(device):
    rows, matcher = torch.zeros((4, 8), device=device), cvmatch.BFMatcher(device=device)
    for message, call in {
        "query must be float32.* not int64": lambda: matcher.knnSearch(rows.long(), rows),
        r"N x D, not of shape \(1, 4, 8\)": lambda: matcher.knnSearch(rows, rows[None]),
        "rows of 8 float32 but train has rows of 4 float32": lambda: matcher.knnSearch(rows, rows.T),
        r"mask has shape \(4, 8\)": lambda: matcher.knnSearch(rows, rows, mask=rows),
        "image must be H x W": lambda: cvmatch.CNN(device=device).detectAndCompute(rows.byte()[None]),
    }.items():
        with pytest.raises(cvmatch.error, match=message):
            call()


def test_the_default_device_does_not_import_torch(data):
    script = f"""
import sys, cv2, cvmatch
for name in {CLASSES}:
    getattr(cvmatch, name)(device="cpu")
rows = cvmatch.CNN(50).detectAndCompute(cv2.imread("data/box.png"))[1]
assert len(cvmatch.BFMatcher().matchArrays(rows, rows)[0]) == 50 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=data.parent)


@pytest.mark.parametrize("method", ["oneway", "cnn", "deepcd-real", "sift"])
def test_the_match_command_takes_a_device(device, data, method):
    arguments = ["match", str(data / "box.png"), str(data / "box_in_scene.png"), "--method", method, "--features=300"]
    done = CliRunner().invoke(main, [*arguments, "--json", "--device", f"{device.type}:0"])
    assert done.exit_code == 0 and '"found": true' in done.output
    refused = CliRunner().invoke(main, [*arguments, "--device", ABSENT])
    assert refused.exit_code == 1 and ABSENT in refused.output


def test_the_evaluate_commands_take_a_device(device, data, tmp_path):
    arguments = ["evaluate", "photos", str(data), "--photos=1", "--max-side=160", "-m", "cnn,orb", "--nfeatures=50"]
    arguments += ["--no-plots", "--no-progress", "-o", str(tmp_path)]
    assert CliRunner().invoke(main, [*arguments, "--device", f"{device.type}:0"]).exit_code == 0
    assert ABSENT in CliRunner().invoke(main, [*arguments, "--device", ABSENT]).output
