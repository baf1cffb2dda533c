"""Kolmogorov and Rother's comparison: three solvers on two models, graded as on Middlebury, with SGBM beside them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.core.checks import as_int
from cvmatch.evaluation.plots import new_figure
from cvmatch.evaluation.reports import Report
from cvmatch.evaluation.stereo_scenes import StereoScene
from cvmatch.evaluation.tables import Row, format_table
from cvmatch.stereo.energy import LEFT, unmatched
from cvmatch.stereo.memory import needing
from cvmatch.stereo.model import build_energy
from cvmatch.stereo.output import in_pixels
from cvmatch.stereo.pair import corrected
from cvmatch.stereo.rig import measure_rig
from cvmatch.stereo.solvers import PUBLISHED, History, Method, bytes_needed, minimise
from cvmatch.stereo.views import as_views

MODELS = {"occlusions": True, "4-connected": False}
_SCORES = ("bad", "bad_near_edges", "occlusion_f", "above_bound", "seconds")
_JUMP, _NEAR = 2, 9  # Middlebury's: a discontinuity is a step of over 2 levels, and near is within a 9 x 9 window


@dataclass
class StereoReport(Report):
    """A row for each solver on each model of each scene. Scores are percentages."""

    histories: list[dict[str, Any]]  # each run's seconds, energies and lower bounds, by iteration

    def summary(self) -> list[Row]:
        """Means over the scenes."""
        groups: dict[tuple[str | None, str], list[Row]] = {}
        for row in self.rows:
            groups.setdefault((row["model"], row["solver"]), []).append(row)
        return [
            {"model": model, "solver": solver} | {name: _mean([row[name] for row in rows]) for name in _SCORES}
            for (model, solver), rows in groups.items()
        ]

    def __str__(self) -> str:
        return f"{format_table(self.rows)}\n\nMeans over the scenes\n{format_table(self.summary())}"

    def _details(self) -> dict[str, Any]:
        return {"summary": self.summary(), "histories": self.histories}

    def _figures(self) -> dict[str, Any]:
        return {
            f"energy-{name.replace('/', '-')}": plot_energies([run for run in self.histories if run["scene"] == name])
            for name in dict.fromkeys(run["scene"] for run in self.histories)
        }


def evaluate_stereo(
    scenes: Sequence[StereoScene], iterations: int = 100, cycles: int = 5, progress: bool = False
) -> StereoReport:
    """Message passing gets at most `iterations`, and graph cuts `cycles` through the labels.

    The solvers run as published: from no guess, on an energy that favours no planes.
    """
    rows: list[Row] = []
    histories = []
    limits = {
        solver: as_int(cycles, "cycles", 1) if solver == "graphcut" else as_int(iterations, "iterations", 1)
        for solver in PUBLISHED
    }
    _compile()
    with tqdm(total=len(scenes) * len(MODELS) * len(PUBLISHED), unit="run", disable=not progress) as bar:
        for scene in scenes:
            for model, occlusions in MODELS.items():
                results = _solve(scene, occlusions, limits, bar)
                bound = max(results["trws"].bounds)
                for solver, history in results.items():
                    run = {"scene": scene.name, "model": model, "solver": solver}
                    found = np.where(unmatched(history.labels, 0, 1) & occlusions, np.inf, history.labels)[:, LEFT]
                    scores = grade(scene, found) | ({} if occlusions else {"occlusion_f": None})
                    gap = 100 * (min(history.energies) / bound - 1) if bound > 0 else None
                    rows.append(run | scores | {"above_bound": gap, "seconds": history.ends[-1]})
                    histories.append(
                        run | {"seconds": history.ends, "energies": history.energies, "bounds": history.bounds}
                    )
            start = time.perf_counter()
            disparity = padded_sgbm(scene.left, scene.right, scene.levels)
            cost = {"above_bound": None, "seconds": time.perf_counter() - start}
            rows.append(
                {"scene": scene.name, "model": None, "solver": "sgbm"} | grade(scene, in_pixels(disparity, 0)) | cost
            )
    return StereoReport(rows, {"iterations": iterations, "cycles": cycles}, histories)


def grade(scene: StereoScene, disparity: np.ndarray) -> dict[str, float | None]:
    """`disparity` is in pixels, and infinite where a pixel is marked as occluded."""
    wrong, known = np.abs(fill_gaps(disparity) - scene.truth) > 1, np.isfinite(scene.truth)
    hidden, marked = known & ~scene.visible, known & np.isinf(disparity)
    return {
        "bad": _percent(wrong[scene.visible].sum(), scene.visible.sum()),
        "bad_near_edges": _percent(wrong[near := scene.visible & near_edges(scene.truth)].sum(), near.sum()),
        "occlusion_f": _percent(2 * (hidden & marked).sum(), hidden.sum() + marked.sum()),
    }


def fill_gaps(disparity: np.ndarray) -> np.ndarray:
    """Each infinite pixel takes the farther of the nearest finite ones in its row."""
    columns, sides = np.arange(disparity.shape[1]), []
    for direction in (1, -1):
        values = disparity[:, ::direction]
        sources = np.maximum.accumulate(np.isfinite(values) * columns, axis=1)
        sides.append(np.take_along_axis(values, sources, axis=1)[:, ::direction])
    return np.minimum(*sides)


def near_edges(truth: np.ndarray) -> np.ndarray:
    edges = np.zeros(truth.shape, bool)
    for marks, values in ((edges, truth), (edges.T, truth.T)):
        jumps = np.abs(np.diff(values, axis=0)) > _JUMP
        marks[:-1] |= jumps
        marks[1:] |= jumps
    return cv2.dilate(edges.view(np.uint8), np.ones((_NEAR, _NEAR), np.uint8)).view(bool)


def padded_sgbm(left: np.ndarray, right: np.ndarray, levels: int, mode: int = cv2.STEREO_SGBM_MODE_HH) -> np.ndarray:
    """OpenCV's SGBM on colour views, padded because it leaves as many columns empty as it has levels."""
    pad, area = -(-levels // 16) * 16, 3 * 3 * 3
    matcher = cv2.StereoSGBM.create(0, pad, 3, 8 * area, 32 * area, 1, 0, 10, 100, 2, mode)
    left, right = (cv2.copyMakeBorder(view, 0, 0, pad, 0, cv2.BORDER_REPLICATE) for view in (left, right))
    return matcher.compute(left, right)[:, pad:]


def plot_energies(histories: Sequence[dict[str, Any]]) -> Any:
    """One scene's energies and bounds against time, relative to the best bound."""
    figure, panels = new_figure(len(MODELS), 4.4)
    for axes, model in zip(panels, MODELS, strict=True):
        runs = [run for run in histories if run["model"] == model]
        bound = max(1, *(value for run in runs for value in run["bounds"]))
        for number, run in enumerate(runs):
            style = {"color": f"C{number}", "marker": "o" if run["solver"] == "graphcut" else None, "markersize": 4}
            axes.plot(run["seconds"], 100 * (np.divide(run["energies"], bound) - 1), label=run["solver"], **style)
            if run["bounds"]:
                axes.plot(
                    run["seconds"], 100 * (np.divide(run["bounds"], bound) - 1), "--", label="lower bound", **style
                )
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(title=model, xlabel="seconds", ylabel="energy above the final bound, %", xlim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _solve(
    scene: StereoScene, occlusions: bool, limits: Mapping[Method, int], bar: Any = None
) -> dict[Method, History]:
    """Each solver's history on one energy, with its times counted from its own start."""
    views, (height, width), results = as_views(scene.left, scene.right), scene.truth.shape, {}
    size = bytes_needed("trws", width, height, scene.levels, occlusions)
    with needing(size, f"TRW-S on {scene.name}", "lower the greatest width"):
        energy = build_energy(corrected(views, measure_rig(views)), 0, scene.levels, occlusions)
        for solver, limit in limits.items():
            start, history = time.perf_counter(), minimise(partial(PUBLISHED[solver], energy), limit, lambda done: None)
            results[solver] = history._replace(ends=[end - start for end in history.ends])
            if bar is not None:
                bar.update()
    return results


def _compile() -> None:
    """So that no run's time includes it."""
    blank = np.zeros((8, 8), np.uint8)
    _solve(StereoScene("", blank, blank, blank, blank, 4), True, dict.fromkeys(PUBLISHED, 1))


def _percent(part: int, whole: int) -> float | None:
    return float(100 * part / whole) if whole else None


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return float(np.mean(present)) if present else None
