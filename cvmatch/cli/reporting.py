"""What the `evaluate` commands share: where a report goes, and how it is shown."""

from pathlib import Path
from tempfile import TemporaryFile

import click

from cvmatch.cli.options import stacked, unused_names
from cvmatch.core.errors import error
from cvmatch.evaluation.reports import Report, require_plots

report_options = stacked(
    click.option(
        "-o",
        "--output",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for JSON, CSV and plots. By default a new one: results, or else results_2 and so on.",
    ),
    click.option("--plots/--no-plots", default=True, help="Plots need the [evaluate] extra."),
    click.option("--progress/--no-progress", default=True),
)


def prepare_report(output: Path | None, plots: bool) -> Path:
    """The report's folder. Whatever would stop the report from being made stops the run before it starts."""
    if plots:
        require_plots()
    folder = output or unused_names(Path("results"))[0]
    try:
        folder.mkdir(parents=True, exist_ok=output is not None)
        TemporaryFile(dir=folder).close()
    except OSError as cause:
        raise error(f"cannot write to {folder}: {cause.strerror}") from None
    return folder


def finish_report(report: Report, output: Path, plots: bool) -> None:
    click.echo(report)
    click.echo(f"\nWrote {', '.join(path.name for path in report.save(output, plots))} to {output}", err=True)
