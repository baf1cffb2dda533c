import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numba
import pytest

import cvmatch
from cvmatch.kernels import cache
from cvmatch.kernels.jit import kernel


def triple(number):
    return 3 * number


def compiles(number=2):
    """Whether a process that had not met this kernel would have to compile it."""
    fresh = kernel(triple)
    assert fresh(number) == 3 * number
    return not fresh.stats.cache_hits


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The environment's and the user's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    numba.config.reload_config()
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    yield tmp_path / "var/cache/cvmatch", tmp_path / "home/cvmatch"
    monkeypatch.undo()
    numba.config.reload_config()


def test_each_signature_is_compiled_once(folders):
    assert [compiles(number) for number in (2, 2, 2.5, 2, 2.5)] == [True, False, True, False, False]
    assert len(list(folders[0].iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:-99], lambda old: old[:999] + b"x" * 9 + old[1008:]]
)
def test_a_damaged_file_costs_one_compile(folders, damage):
    compiles()
    (stored,) = folders[0].iterdir()
    stored.write_bytes(damage(stored.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_full_disk_costs_a_compile_and_leaves_nothing(folders, file_limit):
    with file_limit(100):
        assert compiles()
    assert not [path for folder in folders for path in folder.iterdir()]


def test_an_images_cache_serves_a_user_who_cannot_write_to_it(folders, monkeypatch):
    compiles()
    write = cache._write

    def refuse(*_):
        raise PermissionError

    # Permissions do not stop root, whom tests may run as.
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(
        cache, "_write", lambda path, data: (refuse if path.parent == folders[0] else write)(path, data)
    )
    assert [compiles(), compiles(2.5), compiles(2.5)] == [False, True, False]
    assert [len(list(folder.iterdir())) for folder in folders] == [1, 1]


def test_there_may_be_nowhere_to_write(folders, tmp_path):
    for name in ("var", "home"):
        (tmp_path / name).touch()
    assert [compiles(), compiles()] == [True, True]


def test_the_files_used_longest_ago_make_room(folders, monkeypatch):
    compiles()
    (kept,) = folders[0].iterdir()
    for age, name in enumerate(["new.nbc", "old.nbc", "notes.txt", kept.name]):
        if not (path := folders[0] / name).exists():
            path.write_bytes(bytes(100_000))
        os.utime(path, (1000 - age, 1000 - age))
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    assert [compiles(), compiles(2.5)] == [False, True]
    assert [(folders[0] / name).exists() for name in ("new.nbc", "old.nbc", "notes.txt")] == [True, False, True]
    assert kept.exists()


def test_an_install_is_left_clean_and_an_edit_is_noticed(tmp_path):
    install = tmp_path / "cvmatch"
    shutil.copytree(Path(cvmatch.__file__).parent, install, ignore=shutil.ignore_patterns("__pycache__", "models"))
    (install / "__init__.py").write_text("")
    (install / "tracking/planar/probe.py").write_text(
        "from cvmatch.kernels.jit import kernel\n"
        "from . import constants\n"
        "answer = kernel(lambda: constants.ANSWER)\n"
        "print(answer(), len(answer.stats.cache_hits))\n"
    )

    def run(answer):
        (install / "tracking/planar/constants.py").write_text(f"ANSWER = {answer}\n")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", "import cvmatch.tracking.planar.probe"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(1), run(2), run(1)] == [["1", "0"], ["2", "0"], ["1", "1"]]
    assert {path.suffix for path in install.rglob("*") if path.is_file()} <= {".py", ".pyi", ".typed"}
    assert not list(install.rglob("__pycache__"))
