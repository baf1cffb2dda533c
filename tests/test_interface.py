"""What is public is documented and typed, and what is private stays in its package."""

import ast
import inspect
import pydoc
from pathlib import Path

import pytest

import cvmatch

ROOT = Path(__file__).parents[1]
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "cvmatch").rglob("*.py")}
PUBLIC = {name: getattr(cvmatch, name) for name in cvmatch.__all__}
CLASSES = {name: kind for name, kind in PUBLIC.items() if inspect.isclass(kind) and hasattr(kind, "create")}


@pytest.mark.parametrize("name", CLASSES)
def test_help_shows_the_real_signature(name):
    kind = CLASSES[name]
    parameters = list(inspect.signature(kind.create).parameters)
    assert parameters == list(inspect.signature(kind).parameters) and inspect.getdoc(kind.create)
    assert all(parameter in pydoc.render_doc(kind.create) for parameter in parameters) and pydoc.render_doc(kind)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_have_docstrings(name):
    members = inspect.getmembers(PUBLIC[name], inspect.isfunction) if inspect.isclass(PUBLIC[name]) else []
    assert inspect.getdoc(PUBLIC[name])
    assert not [key for key, member in members if not (key.startswith(("_", "set")) or inspect.getdoc(member))]


def test_no_package_uses_the_private_names_of_another():
    def package(path):
        return path.relative_to(ROOT).parts[1]

    def is_private(name):
        return name.startswith("_") and not name.startswith("__") and name not in ("_replace", "_asdict", "_fields")

    defined, used = set(), set()
    for path, tree in SOURCES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined.add((package(path), node.name))
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                defined.add((package(path), getattr(node, "id", None) or node.attr))
            elif isinstance(node, ast.Attribute) and not ast.unparse(node.value).startswith(("self", "cls", "super")):
                used.add((package(path), node.attr))
            elif isinstance(node, ast.ImportFrom) and node.module.split(".")[:2] != ["cvmatch", package(path)]:
                assert not any(is_private(alias.name) for alias in node.names), path
    ours = {name for _, name in defined if is_private(name)}
    assert not {(place, name) for place, name in used - defined if name in ours}


@pytest.mark.parametrize("sample", sorted((ROOT / "samples").glob("*.py")), ids=lambda path: path.name)
def test_samples_import_public_names_only(sample):
    for node in ast.walk(ast.parse(sample.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cvmatch"):
            public = getattr(__import__(node.module, fromlist=["_"]), "__all__", ())
            assert {alias.name for alias in node.names} <= set(public), node.module
