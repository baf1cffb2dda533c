"""The command that writes the measured figures into the manual."""

import json

import pytest
from click.testing import CliRunner

from benchmarks import figures, pages
from benchmarks.records import Records

ORB, OURS = {"mean": 21.5, "right": 32, "ms": 4.0}, {"mean": 60.04, "right": 90, "ms": 5.0, "x ORB": 1.25}


@pytest.fixture
def records(tmp_path):
    return Records(tmp_path)


def test_the_pages_hold_the_kept_results():
    for path, text in figures.written_pages(Records()).items():
        assert path.read_text("utf-8") == text, "run python -m benchmarks.figures"


def test_every_part_has_its_place_on_the_page():
    page = (figures.ROOT / pages.PAGE).read_text("utf-8")
    assert [part for part in figures.MEASUREMENTS if f"<!-- {part} -->" not in page] == []


def test_a_row_that_is_not_measured_again_is_kept_and_marked(records):
    records.update("hard", {"ORB": ORB | {"ms": 9}, "ALIKED": {"mean": 71.6, "right": 80, "x ORB": 60}}, "a laptop")
    records.update("hard", {"ORB": ORB, "cvmatch.CNN": OURS}, "a server")
    text = pages.section("hard", "Title\n\nMethod.", records)
    assert "| ALIKED† | 71.6 | 80 |  | 60 |" in text and "| cvmatch.CNN | 60.0 | 90 | 5.0 | 1.25 |" in text
    assert "Measured on a server. † On a laptop." in text
    assert "**ALIKED beats every cvmatch row** in `mean`." in text and "ORB beats" not in text


def test_scores_can_be_renewed_without_their_times(records):
    records.update("hard", {"cvmatch.CNN": OURS}, "a server")
    records.update_scores("hard", {"cvmatch.CNN": {"mean": 61, "ms": 9, "x ORB": 2}, "ORB": ORB})
    assert records.table("hard") == {"cvmatch.CNN": OURS | {"mean": 61}}
    assert records.setups("hard") == {"cvmatch.CNN": "a server"}


def test_the_headline_waits_for_all_of_a_tasks_figures(records):
    records.update("points", {"KLT": {"alive": 26.04, "ms": 3.21}}, "a server")
    assert "KLT" not in pages.headline(figures.DESCRIPTIONS, records)
    records.update("points", {"cvmatch.PointTracker": {"alive": 90.0, "ms": 1.234}}, "a server")
    assert "#tracking-points) | 90.0% at 1.23 ms a frame | KLT 26.0% at 3.2 ms |" in pages.headline(
        figures.DESCRIPTIONS, records
    )


def test_the_command_measures_the_named_rows_and_takes_other_tables(records, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/hard.json").write_text(json.dumps({"ORB": ORB}))
    monkeypatch.setattr(figures, "Records", lambda: records)
    monkeypatch.setattr(figures, "this_setup", lambda: "a server")
    monkeypatch.setattr(figures, "written_pages", lambda records: {})
    result = CliRunner().invoke(figures.main, ["thresholds", "--only", "ORB", "--take", str(tmp_path / "other")])
    assert result.exit_code == 0, result.output
    assert records.table("hard") == {"ORB": ORB} and records.setups("thresholds") == {"ORB": "a server"}
    (row,) = records.table("thresholds").values()
    assert 50 < row["within"] < 90 and 0.6 * row["kept"] < row["right"] < row["kept"]
