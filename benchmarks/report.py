"""Run the overview benchmarks, and rewrite the tables and the plot of docs/guides/performance.md from them."""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
from matplotlib.figure import Figure

import cvmatch
from cvmatch.core.files import write_bytes

HERE = Path(__file__).resolve().parent
PAGE, PLOT = HERE.parent / "docs/guides/performance.md", HERE.parent / "docs/images/speed.png"
PLOTTED = (
    ("detectAndCompute", "640 x 480, 1,000 keypoints"),
    ("knnMatch on stored images of 200 rows", "500 queries, 10 stored"),
)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.json"
        options = [
            f"--benchmark-json={results}",
            "--benchmark-max-time=0.25",
            "--benchmark-min-rounds=3",
            "--benchmark-quiet",
        ]
        subprocess.run([sys.executable, "-m", "pytest", "-q", HERE / "test_overview.py", *options], check=True)
        return json.loads(results.read_text())


def tabulate(results):
    """Median milliseconds by table, row and method."""
    tables = defaultdict(lambda: defaultdict(dict))
    for case in results["benchmarks"]:
        table, row = case["group"].split(": ")
        tables[table][row][case["params"]["method"]] = 1e3 * case["stats"]["median"]
    return tables


def figure_text(milliseconds):
    return f"{milliseconds:.{0 if milliseconds >= 10 else 1 if milliseconds >= 1 else 2}f}"


def markdown(tables, processor):
    lines = [
        f"Median milliseconds on {cvmatch.getNumThreads()} cores of an {processor}, with OpenCV {cv2.__version__}."
    ]
    for title, rows in tables.items():
        methods = list(next(iter(rows.values())))
        lines += ["", f"| {title} | {' | '.join(methods)} |", "|---" + "|--:" * len(methods) + "|"]
        lines += [
            f"| {row} | {' | '.join(figure_text(times[name]) for name in methods)} |" for row, times in rows.items()
        ]
    return "\n".join(lines)


def plot(tables):
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    for axes, (table, row) in zip(figure.subplots(1, len(PLOTTED)), PLOTTED, strict=True):
        times = tables[table][row]
        bars = axes.barh(
            list(times), list(times.values()), color=["grey" if "cv2" in name else "tab:blue" for name in times]
        )
        axes.bar_label(bars, map(figure_text, times.values()), padding=3)
        axes.set_title(f"{table}\n{row}", fontsize=10)
        axes.set(xlabel="ms", xmargin=0.1)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT, dpi=100)


if __name__ == "__main__":
    results = measure()
    tables, processor = tabulate(results), results["machine_info"]["cpu"]["brand_raw"]
    text = f"<!-- measured -->\n{markdown(tables, processor)}\n<!-- end -->"
    write_bytes(PAGE, re.sub(r"(?s)<!-- measured -->.*<!-- end -->", lambda _: text, PAGE.read_text("utf-8")).encode())
    plot(tables)
