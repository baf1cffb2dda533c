"""Installs without the extras, and the manual's way of keeping one's own OpenCV."""

import configparser
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ASKING = {
    "torch": {
        "torch": [
            *(
                f"cvmatch.{name}(device='cuda')"
                for name in ("CNN", "SparseCode", "BFMatcher", "OneWayDescriptorMatcher")
            ),
            "import cvmatch.training.run",
            "command('train cnn data -o unwritten.onnx')",
        ],
        "imagenet": ["cvmatch.CNN(model='imagenet', source='data')"],
    },
    "onnx": {"torch": ["import cvmatch.training.run"]},
    "kornia": {"teacher": ["command('train cnn data -o unwritten.onnx --set scenes.upright=1 --teacher aliked.pth')"]},
    "safetensors": {"imagenet": ["cvmatch.CNN(model='imagenet', source='data')"]},
    "matplotlib": {"evaluate": ["command('evaluate photos data -m orb')"]},
}
PROGRAM = """
import sys
sys.modules[{missing!r}] = None
import click, cvmatch
from cvmatch.cli.main import main
command = lambda words: main(words.split(), standalone_mode=False)
for statement in {statements!r}:
    try:
        exec(statement)
    except (cvmatch.error, click.ClickException) as refusal:
        print(refusal)
"""


@pytest.mark.parametrize("missing", ASKING)
def test_a_missing_package_is_named_with_its_extra(missing):
    extras, statements = zip(
        *((extra, line) for extra, lines in ASKING[missing].items() for line in lines), strict=True
    )
    program = PROGRAM.format(missing=missing, statements=statements)
    messages = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).splitlines()
    for message, extra in zip(messages, extras, strict=True):
        assert f"needs {missing}" in message
        assert f"[{extra}]" in message


def test_the_manual_names_every_dependency_but_opencv():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    manual = (ROOT / "docs/guides/installing.md").read_text("utf-8")
    for requirement in setup["options"]["install_requires"].split():
        assert f'"{requirement}' in manual or requirement.startswith("opencv")
