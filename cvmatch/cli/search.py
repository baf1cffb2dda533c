"""`cvmatch search`."""

import json
import sys
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.cli.options import FILE, refuse_overwriting
from cvmatch.core.errors import error
from cvmatch.core.images import as_image
from cvmatch.descriptors.deepcd.features import DeepCD
from cvmatch.io.drawing import GREEN, WHITE, draw_label, to_canvas
from cvmatch.io.images import list_images, read_image, write_image
from cvmatch.retrieval.database import ImageDatabase, ImageMatch

_LONG_SIDE = 1024  # pixels; larger images are shrunk to it, so that their keypoints are not all fine detail
_PANEL, _COLUMNS = (480, 360), 3
_MARK = "cvmatch search "  # begins each image's name in an index


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("picture", type=click.Path(path_type=Path))
@click.option("-k", "count", type=click.IntRange(1, 100), default=5, help="The most answers.")
@click.option("-o", "--output", type=FILE, help="Draw the picture and the answers side by side.")
@click.option("--index", type=FILE, help="Keep the folder's features in this file, and describe only what has changed.")
@click.option("--json", "as_json", is_flag=True, help="Print the answers as JSON.")
@click.option("--progress/--no-progress", default=True)
def search(
    folder: Path, picture: Path, count: int, output: Path | None, index: Path | None, as_json: bool, progress: bool
) -> None:
    """Find the images in FOLDER that show what PICTURE shows."""
    query, paths, features = _read(picture), list_images(folder), DeepCD()
    refuse_overwriting([picture], output, index)
    if output and output.resolve() in map(Path.resolve, paths):
        raise error(f"{output} is one of the folder's images; choose another name for the output")
    files = {_stamp(folder, path): path for path in paths}
    database = _open(index, features)
    _update(database, files, features, progress, index)
    answers = database.query(*features.detectAndCompute(query), k=count)
    found = [(files[database.getName(answer.id)], answer) for answer in answers]
    if output:
        write_image(output, _sheet(query, found, database))
    if as_json:
        click.echo(
            json.dumps(
                [{"file": str(p), "verified": a.verified, "score": a.score, "matches": len(a.pairs)} for p, a in found]
            )
        )
    else:
        for path, answer in found:
            click.echo(f"{_verdict(answer):<24}{click.format_filename(path)}")
        if not any(answer.verified for answer in answers):
            click.echo(f"No image in {click.format_filename(folder)} was verified to show it.")
    if output:
        click.echo(f"Wrote {output}", err=as_json)


def _read(path: Path) -> np.ndarray:
    image = as_image(read_image(path, alpha=True), str(path))
    scale = _LONG_SIDE / max(image.shape)
    return _resized(image, scale) if scale < 1 else image


def _resized(image: np.ndarray, scale: float) -> np.ndarray:
    size = [max(round(scale * side), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _stamp(folder: Path, path: Path) -> str:
    """Changes when the file does."""
    status = path.stat()
    return _MARK + json.dumps([path.relative_to(folder).as_posix(), status.st_size, status.st_mtime_ns])


def _open(index: Path | None, features: DeepCD) -> ImageDatabase:
    if index and index.exists():
        database = ImageDatabase.load(index)
        if not all(database.getName(number).startswith(_MARK) for number in database.getIds()):
            raise error(f"{index} is a database that `cvmatch search` did not make; choose another name for the index")
        if database.getModelId() == features.getModelId():
            return database
    return ImageDatabase(features)


def _update(
    database: ImageDatabase, files: dict[str, Path], features: DeepCD, progress: bool, index: Path | None
) -> None:
    """Make the database hold these files and no others. What was done before an interruption is kept."""
    known = {database.getName(number): number for number in database.getIds()}
    gone, new = known.keys() - files.keys(), [stamp for stamp in files if stamp not in known]
    for stamp in gone:
        database.remove(known[stamp])
    try:
        for stamp in tqdm(new, "describing", unit="image", disable=not (progress and new)):
            try:
                database.add(*features.detectAndCompute(_read(files[stamp])), stamp)
            except error as cause:
                tqdm.write(f"Skipped: {cause}", sys.stderr)
    finally:
        if index and (gone or new):
            database.save(index)


def _verdict(answer: ImageMatch) -> str:
    return f"{'verified' if answer.verified else 'unverified'}, score {int(answer.score)}"


def _sheet(query: np.ndarray, found: list[tuple[Path, ImageMatch]], database: ImageDatabase) -> np.ndarray:
    panels = [_panel(query, np.empty((0, 2)), "query", "", WHITE)]
    for path, answer in found:
        points = database.getPoints(answer.id)[answer.pairs[:, 1]]
        name = path.name.encode("ascii", "replace").decode()
        panels.append(_panel(_read(path), points, _verdict(answer), name, GREEN if answer.verified else WHITE))
    columns = min(len(panels), _COLUMNS)
    panels += [np.zeros_like(panels[0])] * (-len(panels) % columns)
    return np.vstack([np.hstack(panels[first : first + columns]) for first in range(0, len(panels), columns)])


def _panel(image: np.ndarray, points: np.ndarray, title: str, name: str, colour: tuple[int, int, int]) -> np.ndarray:
    scale = min(_PANEL[0] / image.shape[1], _PANEL[1] / image.shape[0])
    picture, panel = to_canvas(_resized(image, scale)), np.zeros((*_PANEL[::-1], 3), np.uint8)
    for point in np.rint(points * scale).astype(int).tolist():
        cv2.circle(picture, point, 2, colour, -1, cv2.LINE_AA)
    top, left = (len(panel) - len(picture)) // 2, (_PANEL[0] - picture.shape[1]) // 2
    panel[top : top + len(picture), left : left + picture.shape[1]] = picture
    draw_label(panel, title, colour)
    if name:
        draw_label(panel, name, bottom=True)
    return panel
