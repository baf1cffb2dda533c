"""The measured tables as Markdown, for docs/reference/figures.md and the README's headline."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from inspect import cleandoc
from statistics import mode
from string import Formatter

from benchmarks.accuracy.tables import Table
from benchmarks.records import Records, is_time

PAGE = "docs/reference/figures.md"
# The task, the part that measures it, and what to say of cvmatch and of its peers. A field is {t[row][column]}.
HEADLINES = (
    (
        "Features on hard real pairs: the score, and the time for 640 x 480 on one thread",
        "hard",
        "`DeepCD` {t[cvmatch.DeepCD][mean]} in {t[cvmatch.DeepCD][ms]} ms; "
        "`CNN` {t[cvmatch.CNN][mean]} in {t[cvmatch.CNN][ms]} ms; "
        "its slower accurate and upright form {t[cvmatch.CNN accurate upright][mean]}",
        "ORB {t[ORB][mean]} in {t[ORB][ms]} ms; RootSIFT {t[RootSIFT][mean]} at {t[RootSIFT][x ORB]} times ORB's time; "
        "ALIKED {t[ALIKED][mean]} at {t[ALIKED][x ORB]} times",
    ),
    (
        "Exact matching of 2000 x 2000 ORB descriptors",
        "matchers",
        "{t[hamming256 2000x2000][ours arrays]} ms as arrays; {t[hamming256 2000x2000][ours DMatch]} ms as `DMatch`",
        "FAISS {t[hamming256 2000x2000][faiss arrays]} ms; `cv2.BFMatcher` {t[hamming256 2000x2000][cv2 DMatch]} ms",
    ),
    (
        "Finding a picture: changed scenes that are solved, and absent targets that are reported",
        "finding",
        "{t[cvmatch.findTarget][changed]}% solved, with {t[cvmatch.findTarget][ghosts]} false reports",
        "SIFT {t[SIFT][changed]}%, with {t[SIFT][ghosts]}",
    ),
    (
        "Tracking a plane: frames within 5 px",
        "tracking",
        "{t[cvmatch][mean]}% at {t[cvmatch][ms]} ms a frame",
        "SIFT {t[SIFT][mean]}% at {t[SIFT][ms]} ms; ORB {t[ORB][mean]}% at {t[ORB][ms]} ms",
    ),
    (
        "Tracking points: tracks within 1 px after 20 rendered frames",
        "points",
        "{t[cvmatch.PointTracker][alive]}% at {t[cvmatch.PointTracker][ms]} ms a frame",
        "KLT {t[KLT][alive]}% at {t[KLT][ms]} ms",
    ),
    (
        "Recognising places: queries that are right and verified",
        "places",
        "{t[cvmatch][accepted]}% in {t[cvmatch][ms]} ms",
        "ORB in FAISS {t[ORB IVF][accepted]}% in {t[ORB IVF][ms]} ms",
    ),
    (
        "Stereo on modern pairs: bad pixels",
        "rigs",
        '{t[cvmatch][clean]}% in {t[cvmatch][s]} s; `"fast"` {t[cvmatch fast][clean]}% in {t[cvmatch fast][s]} s',
        "SGBM {t[SGBM][clean]}% in {t[SGBM][s]} s; 3-way {t[SGBM 3-way][clean]}% in {t[SGBM 3-way][s]} s",
    ),
)


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ""
    if isinstance(value, int) or value in (0, 100):
        return f"{value:.0f}"
    return f"{value:.{next((places for places, least in enumerate((100, 2, 0.1)) if value >= least), 3)}f}"


class Figures(Formatter):
    def format_field(self, value: float, format_spec: str) -> str:
        return number(value)


def shown(part: str, records: Records) -> Table:
    """A part's table as the manual has it."""
    table = records.table(part)
    if part == "stereo":
        return {name: row for name, row in table.items() if name.endswith(" mean")}
    return table


def grid(header: Iterable[str], rule: str, rows: Iterable[Iterable[str]]) -> str:
    first, *others = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([first, rule, *others])


def grids(table: Table, marks: Mapping[str, str]) -> Iterator[str]:
    """Rows that are named "title: row" make a grid for each title."""
    by_title: dict[str, Table] = defaultdict(dict)
    for name, row in table.items():
        title, _, label = name.rpartition(": ")
        by_title[title][label + marks[name]] = row
    for title, rows in by_title.items():
        columns = list(dict.fromkeys(column for row in sorted(rows.values(), key=len, reverse=True) for column in row))
        cells = ([label, *(number(row.get(column)) for column in columns)] for label, row in rows.items())
        yield grid([title, *columns], "|---" + "|--:" * len(columns) + "|", cells)


def peers_ahead(table: Table) -> Iterator[str]:
    """For each peer, the scores in which it beats every cvmatch row."""
    ours = [row for name, row in table.items() if name.startswith("cvmatch")]
    scores = [column for column in ours[0] if not is_time(column)] if ours else []
    for name, row in table.items():
        if ahead := [f"`{score}`" for score in scores if row[score] > max(own[score] for own in ours)]:
            yield f"**{name} beats every cvmatch row** in {', '.join(ahead)}."


def section(part: str, description: str, records: Records) -> str:
    title, method = cleandoc(description).split("\n\n", 1)
    blocks = [f"## {title}", method]
    if table := shown(part, records):
        setups = records.setups(part)
        ours = [name for name in table if name.startswith("cvmatch")]
        usual = mode(setups[name] for name in ours or table)
        rare = dict.fromkeys(setups[name] for name in table if setups[name] != usual)
        signs = {setup: "†‡§¶"[count % 4] * (1 + count // 4) for count, setup in enumerate(rare)}
        blocks += grids(table, {name: signs.get(setups[name], "") for name in table})
        blocks += [" ".join(peers_ahead(table))] if part == "hard" else []
        blocks.append(" ".join([f"Measured on {usual}.", *(f"{sign} On {setup}." for setup, sign in signs.items())]))
    return "\n\n".join(filter(None, [*blocks, f"To measure it: `python -m benchmarks.figures {part}`."]))


def headline(descriptions: Mapping[str, str], records: Records) -> str:
    """A task is left out until all its figures have been measured."""
    rows, setups = [], []
    for task, part, *claims in HEADLINES:
        anchor = descriptions[part].splitlines()[0].lower().replace(" ", "-")
        with suppress(KeyError):
            cells = [Figures().format(claim, t=shown(part, records)) for claim in claims]
            rows.append([f"[{task}]({PAGE}#{anchor})", *cells])
            setups += records.setups(part).values()
    if not rows:
        return f"[The figures]({PAGE}) compare cvmatch with its peers."
    table = grid(["Task", "cvmatch", "Peers"], "|---|---|---|", rows)
    return f"Measured on {mode(setups)}. Each link gives the method and the other rows.\n\n{table}"


def filled(page: str, blocks: Mapping[str, str]) -> str:
    """The page with new text between each `<!-- NAME -->` and its `<!-- end -->`."""
    block = re.compile(r"<!-- (\w+) -->.*?<!-- end -->", re.DOTALL)
    return block.sub(lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->", page)
