"""The command that measures cvmatch beside its peers, and writes the figures into the manual."""

import json
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import click

from benchmarks import pages, speed
from benchmarks.accuracy.tables import Wanted
from benchmarks.records import Records, this_setup
from cvmatch.core.files import write_bytes
from cvmatch.evaluation.tables import format_table

ROOT = Path(__file__).parents[1]
ON_DATA = (
    "hard features odometry matchers oneway finding tracking points places visual_odometry reconstruction stereo rigs"
)
MODULES = {name: import_module(f"benchmarks.accuracy.{name}") for name in [*ON_DATA.split(), "keypoints", "thresholds"]}
MODULES["calls"] = import_module("benchmarks.calls")
TIMINGS = {timing.__name__: timing for timing in (speed.overview, speed.searches, speed.startup)}
MEASUREMENTS = {name: module.measure for name, module in MODULES.items()} | TIMINGS
DESCRIPTIONS = {name: part.__doc__ for name, part in (MODULES | TIMINGS).items()}
ON_REQUEST = ("ALIKED",)  # rows that take minutes
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def selection(words: tuple[str, ...]) -> Wanted:
    return lambda row: any(word in row for word in words) if words else row not in ON_REQUEST


def written_pages(records: Records) -> dict[Path, str]:
    blocks = {part: pages.section(part, description, records) for part, description in DESCRIPTIONS.items()}
    blocks["headline"] = pages.headline(DESCRIPTIONS, records)
    return {path: pages.filled(path.read_text("utf-8"), blocks) for path in (ROOT / pages.PAGE, ROOT / "README.md")}


@click.command(epilog=f"The parts are {', '.join(MEASUREMENTS)}.")
@click.argument("parts", nargs=-1, type=click.Choice([*MEASUREMENTS, "all"]), metavar="[all | PART...]")
@click.option("--data", type=FOLDER, help="The data sets, laid out as docs/reference/data.md says.")
@click.option("--only", multiple=True, metavar="WORD", help="Only rows whose name has this word. It can be repeated.")
@click.option("--take", type=FOLDER, help="Also keep the tables PART.json of this folder, as measured on this machine.")
@click.option(
    "--keep-times", is_flag=True, help="Renew only the scores, as on another machine than the times are from."
)
@click.option("--dry-run", is_flag=True, help="Print the tables, and change no file.")
def main(
    parts: tuple[str, ...], data: Path | None, only: tuple[str, ...], take: Path | None, keep_times: bool, dry_run: bool
) -> None:
    """Measure the named parts on an idle machine, keep their rows in benchmarks/results, and write the manual's
    figures and the README's headline from those. Rows that are not measured again are kept.
    """
    parts = tuple(MEASUREMENTS) if "all" in parts else parts
    if data is None and (needy := [part for part in parts if part in ON_DATA.split()]):
        raise click.UsageError(f"--data is needed for {', '.join(needy)}")
    if keep_times and (timings := [part for part in parts if part in (*TIMINGS, "calls", "matchers")]):
        raise click.UsageError(f"--keep-times leaves nothing to renew in {', '.join(timings)}")
    records = Records()
    update = records.update_scores if keep_times else partial(records.update, setup=this_setup())
    for part in MEASUREMENTS:
        if take and (path := take / f"{part}.json").exists() and not dry_run:
            update(part, json.loads(path.read_text("utf-8")))
    try:
        for part in parts:
            start = time.perf_counter()
            table = MEASUREMENTS[part](data, selection(only))
            click.echo(format_table([{part: name} | row for name, row in table.items()]))
            click.echo(f"{part} took {time.perf_counter() - start:.0f} s\n")
            if not dry_run:
                update(part, table)
    finally:
        for path, text in {} if dry_run else written_pages(records).items():
            write_bytes(path, text.encode())


if __name__ == "__main__":
    main()
