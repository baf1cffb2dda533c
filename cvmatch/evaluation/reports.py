"""What an evaluation returns: its rows, their summary, and the files made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_choice
from cvmatch.core.errors import require_extra
from cvmatch.core.files import StrPath, as_path
from cvmatch.evaluation import plots as drawing
from cvmatch.evaluation.tables import Row, format_table, write_csv, write_json
from cvmatch.io.images import REPORT_NAME
from cvmatch.kernels.threads import getNumThreads

FORMAT_VERSION = 1
_MEANS = ("mAP", "precision", "correct", "homography", "keypoints")
_MEDIANS = ("describe_ms", "match_ms", "pair_ms")  # so that a busy moment does not count
_ROC_POINTS = 500


def require_plots() -> None:
    require_extra("evaluate", "plotting", "matplotlib")


@dataclass
class Report:
    rows: Sequence[Row]
    settings: dict[str, Any]

    def save(self, folder: StrPath, plots: bool = True) -> list[Path]:
        """Write results.json, results.csv and the plots, and return their paths."""
        root = as_path(folder, "folder")
        if plots:
            require_plots()
        about = {"version": FORMAT_VERSION, "opencv": cv2.__version__, "threads": getNumThreads()}
        paths = [root / REPORT_NAME, root / "results.csv"]
        write_json(paths[0], about | {"settings": self.settings, **self._details(), "rows": self.rows})
        write_csv(paths[1], self.rows)
        for name, figure in self._figures().items() if plots else ():
            paths.append(root / f"{name}.png")
            drawing.save_figure(paths[-1], figure)
        return paths

    def _details(self) -> dict[str, Any]:
        raise NotImplementedError

    def _figures(self) -> dict[str, Any]:
        raise NotImplementedError


@dataclass
class ImageReport(Report):
    """A row for each method on each pair of images, in `rows`. Print it, or `save(folder, plots=True)`."""

    def summary(self, *by: str) -> list[Row]:
        """A row for each method, or for each method and each value of "transformation", "strength" or "scene"."""
        keys = ["method", *(as_choice(key, "by", ("transformation", "strength", "scene")) for key in by)]
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in self.rows:
            groups.setdefault(tuple(row[key] for key in keys), []).append(row)
        return [dict(zip(keys, values, strict=True)) | _averages(rows) for values, rows in groups.items()]

    def by_transformation(self, score: str = "mAP") -> list[Row]:
        """A row for each method, with a column of one score for each transformation."""
        table: dict[str, dict[str, Any]] = {}
        for row in self.summary("transformation"):
            cells = table.setdefault(row["method"], {f"{score} of": row["method"]})
            cells[row["transformation"]] = row[as_choice(score, "score", _MEANS + _MEDIANS)]
        return list(table.values())

    def __str__(self) -> str:
        return f"{format_table(self.summary(), 1)}\n\n{format_table(self.by_transformation(), 1)}"

    def _details(self) -> dict[str, Any]:
        return {"summary": self.summary(), "transformations": self.summary("transformation")}

    def _figures(self) -> dict[str, Any]:
        return {
            "strength": drawing.plot_strengths(self.summary("transformation", "strength")),
            "time": drawing.plot_times(self.summary()),
        }


@dataclass
class PatchReport(Report):
    """A row for each method, and its ROC curve as false and true positive rates. It prints and saves likewise."""

    curves: dict[str, tuple[np.ndarray, np.ndarray]]

    def __str__(self) -> str:
        return format_table(self.rows)

    def _details(self) -> dict[str, Any]:
        curves = {}
        for name, (false_rate, true_rate) in self.curves.items():
            kept = np.linspace(0, len(false_rate) - 1, min(len(false_rate), _ROC_POINTS)).round().astype(int)
            curves[name] = {"false_positive_rate": false_rate[kept], "true_positive_rate": true_rate[kept]}
        return {"curves": curves}

    def _figures(self) -> dict[str, Any]:
        return {"roc": drawing.plot_roc(self.curves)}


def _averages(rows: list[Row]) -> dict[str, float | None]:
    averages = {}
    for name in _MEANS + _MEDIANS:
        values = [row[name] for row in rows if row[name] is not None]
        averages[name] = float((np.mean if name in _MEANS else np.median)(values)) if values else None
    return averages
