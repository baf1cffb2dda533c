"""The measured tables in benchmarks/results, and what each of their rows was measured on."""

import json
from pathlib import Path

import cpuinfo
import cv2

import cvmatch
from benchmarks.accuracy.tables import Table
from cvmatch.evaluation.tables import write_json
from cvmatch.kernels.processor import has_feature

VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2"}


class Records:
    """A folder with NAME.json, which is {row: {column: value}}, for each part, and setups.json for them all."""

    def __init__(self, folder: Path = Path(__file__).parent / "results") -> None:
        self.folder = folder

    def table(self, part: str) -> Table:
        return self._read(part)

    def setups(self, part: str) -> dict[str, str]:
        return self._read("setups").get(part, {})

    def update(self, part: str, rows: Table, setup: str) -> None:
        """Rows that are not given stay as they are, with their own setup."""
        write_json(self.folder / f"{part}.json", self.table(part) | rows)
        setups = self._read("setups") | {part: self.setups(part) | dict.fromkeys(rows, setup)}
        write_json(self.folder / "setups.json", setups)

    def update_scores(self, part: str, rows: Table) -> None:
        """Rows keep their times, and so their setup. One that has none yet is left out."""
        table = self.table(part)
        for name in table.keys() & rows.keys():
            table[name] |= {column: value for column, value in rows[name].items() if not is_time(column)}
        write_json(self.folder / f"{part}.json", table)

    def _read(self, name: str) -> dict:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text("utf-8")) if path.exists() else {}


def is_time(column: str) -> bool:
    """Of the parts that are measured on data."""
    return column.split()[-1] in ("ms", "s") or column == "x ORB"


def this_setup() -> str:
    threads, processor = cvmatch.getNumThreads(), cpuinfo.get_cpu_info().get("brand_raw", "an unnamed processor")
    vectors = next((f" with {name}" for feature, name in VECTORS.items() if has_feature(feature)), "")
    cores = f"{threads} core{'s' * (threads > 1)}"
    return f"{cores} ({processor}{vectors}), with cvmatch {cvmatch.__version__} and OpenCV {cv2.__version__}"
