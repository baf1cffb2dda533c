"""`cvmatch evaluate stereo`."""

from pathlib import Path

import click

from cvmatch.cli.reporting import finish_report, prepare_report, report_options
from cvmatch.evaluation.stereo_protocol import evaluate_stereo
from cvmatch.evaluation.stereo_scenes import read_stereo_scenes


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--iterations", type=click.IntRange(1), default=100, help="The most for TRW-S and BP.")
@click.option("--cycles", type=click.IntRange(1), default=5, help="The most for graph cuts.")
@click.option("--max-width", type=click.IntRange(16), default=750, help="Shrink wider pairs by a whole factor.")
@report_options
def stereo(
    folder: Path, iterations: int, cycles: int, max_width: int, output: Path | None, plots: bool, progress: bool
) -> None:
    """Compare the stereo solvers on Middlebury's pairs, or your own."""
    scenes = read_stereo_scenes(folder, max_width)
    output = prepare_report(output, plots)
    finish_report(evaluate_stereo(scenes, iterations, cycles, progress), output, plots)
