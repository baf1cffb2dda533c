"""The examples and links of the README and the manual."""

import re
import shutil
from pathlib import Path

import pytest

import cvmatch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings} | documented(page)


def documented(page):
    """The names whose docstrings the site puts on a page."""
    return set(re.findall(r"^::: (.*)", page.read_text("utf-8"), re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=name)
def test_examples_run(page, data, tmp_path, monkeypatch):
    shutil.copytree(data, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_name_is_in_the_reference():
    public = {f"cvmatch.{name}" for name in cvmatch.__all__ if not name.endswith("_create")}
    assert public - set().union(*map(documented, PAGES)) == set()


def test_the_index_leads_to_every_guide_and_study():
    index = (ROOT / "docs/index.md").read_text("utf-8")
    assert [name(page) for page in PAGES if page.parent.name in ("guides", "studies") and name(page) not in index] == []


def test_pages_that_the_code_names_exist():
    files = [*ROOT.glob("cvmatch/**/*.py"), *ROOT.glob("cvmatch/models/*.yaml"), *ROOT.glob("benchmarks/**/*.py")]
    named = {page for path in files for page in re.findall(r"docs/[\w/]+\.md", path.read_text("utf-8"))}
    assert [page for page in named if not (ROOT / page).exists()] == []
