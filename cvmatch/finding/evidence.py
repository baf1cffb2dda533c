"""What the blocks of one grid say for a target's being there, and against it."""

from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.finding.blocks import MARGIN, REACH, Blocks
from cvmatch.finding.grid import Grid
from cvmatch.geometry.polygons import filled, hull

_PERFECT, _MOST = 0.97, 1.0  # a correlation counts up to the first, and a block's evidence up to the second
_SAMPLING = 0.08  # what a shift along a line can lose to the pixel grid, at a correlation of 1
_IN_PLACE, _NEARLY = 1.5, 2.5  # pixels between a block's best shift and the homography
_DISTINCT = 0.03  # evidence that makes a block worth naming as a match
_ROUNDING = 0.075  # mean squared gradient that 8 bits leave on a blank surface
_BOLD = 0.15  # of the detail of a typical block that agrees
_BUSY = 0.2  # of the detail that the scene should have; a block with less is blank
_SATURATED, _GLEAM, _STEP = 245, 15, 10  # grey levels
_EVEN, _COMPARABLE = 0.6, 1.1  # log ratios of a block's detail to what it should have
_BEYOND = 0.3  # the weight of a difference that lies past all that agrees, and may be a background or a cover
_SKIN, _SAME_SKIN = 0.04, 4.0  # the most detail of a hand: as a gradient over its brightness, and over its usual detail
_WRIST = 7  # points of the rim in a row that a cover hides, at least
_PIECE = 4  # blocks of a hand or a reflection, at least


class Evidence(NamedTuple):
    confirmed: np.ndarray  # for each block, whether it pins the target down where the homography says
    blocks: int  # how many were compared
    support: float = 0.0  # the summed margins of the confirmed blocks
    chance: float = 0.0  # the most support that the target would have a few pixels away
    spread: float = 0.0  # the share of the target's detail that lies among the confirmed blocks
    fidelity: float = 0.0  # their likeness: near 1 for a reproduction, and lower for another season or sensor
    evenness: float = 0.0  # the share of the bold blocks that are as bold in the scene, whatever they show
    agreement: float = 0.0  # the share of the target's detail that looks as it should
    conflict: float = 0.0  # of the bold detail that says anything, the share that is other detail just as bold
    patches: float = 0.0  # the share that is something else over a whole area, with nothing right nearby
    holes: float = 0.0  # the part of that share that is ringed by what agrees, so that nothing can have slid over it
    sharpness: float = 0.0  # the scene's detail over the target's


def margins(blocks: Blocks) -> np.ndarray:
    """By how much each block's best shift beats its rival, in Fisher's z."""
    best, rival = (some.clip(0, _PERFECT) for some in (blocks.best, blocks.rival + _SAMPLING * blocks.rival**2))
    return (np.arctanh(best) - np.arctanh(rival)).clip(0, _MOST) * blocks.cover


def weigh(blocks: Blocks, residuals: np.ndarray, grid: Grid) -> Evidence:
    """`residuals` holds, for each block, what the homography leaves of its best shift."""
    seen, margin, misses = blocks.cover > 0, margins(blocks), np.hypot(residuals[..., 0], residuals[..., 1])
    support = margin * (misses < _IN_PLACE)
    confirmed = support > _DISTINCT
    sharpness = float(blocks.scene_detail.sum() / (blocks.target_detail.sum() + 1e-9))
    if confirmed.sum() < 3:
        return Evidence(confirmed, int(seen.sum()), sharpness=sharpness)

    # A bent page or a lens moves whole neighbourhoods a little, and that is no difference.
    moved = (misses < _NEARLY) | _moves_with_a_neighbour(blocks, margin)
    likeness = np.maximum(blocks.likeness, np.where(moved, blocks.shifted_likeness, -1))
    votes = support[confirmed]
    best = _median(likeness[confirmed], votes**2)
    gain = _median((blocks.scene_detail / (blocks.target_detail + 1e-6))[confirmed], votes) + 1e-9
    typical = _median(blocks.target_detail[confirmed], votes)
    # Detail counts if the scene could show it, so it must stand above the noise of both images.
    noise = min(max(_noise(blocks.target_detail[seen]), _noise(blocks.scene_detail[seen]) / gain), 0.02 * typical)
    detailed, bold = seen & (blocks.target_detail > 4 * noise), blocks.target_detail > _BOLD * typical
    alike = detailed & (likeness > max(2 * best - 1.2, 0.5))
    # The better the rest is reproduced, the less a bold block may differ. A faint one has noise to excuse it.
    unlike = detailed & ~alike & (likeness < np.maximum(0.3 * best, (2 * best - 1.25) * bold))
    ratio = blocks.scene_detail / (gain * blocks.target_detail + 1e-9)
    busy = (ratio > _BUSY) & (blocks.scene_detail > 3 * gain * noise)

    # A hand comes in over the rim and is blank; glare is bright. Neither is a difference, and nor are their edges.
    enclosed, added = _enclosed(alike), blocks.scene_mean - np.sqrt(gain) * blocks.target_mean
    added -= _median(added[confirmed], votes)
    tinted, even = np.abs(added) > _GLEAM, np.abs(np.log(ratio + 1e-9)) < _EVEN
    hand, framed = _covers(blocks, grid, seen & (detailed | tinted) & ~alike & ~enclosed, detailed & ~busy, bold)
    covered = hand | _in_one_piece(_is_bright(blocks, confirmed) & (added > _GLEAM) & ~alike, seen)
    differs = unlike & ~covered & ~(_grown(covered) & (tinted | ~even))
    # The outermost blocks see the target's rim against whatever lies behind it.
    inside = framed | ~_grown(np.pad(~_within_hull(confirmed | alike), 1, constant_values=True))[1:-1, 1:-1]
    alone = ~_grown(confirmed | alike)

    def amount(chosen: np.ndarray) -> float:
        return float(blocks.cover[chosen].sum())

    swapped = amount(differs & bold & inside & (np.abs(np.log(ratio + 1e-9)) < _COMPARABLE))
    patches = amount(differs & alone & inside) + _BEYOND * amount(differs & busy & alone & ~inside)
    in_view, detail = patches + amount(alike | confirmed | (differs & inside & ~alone)), amount(detailed) + 1e-9
    return Evidence(
        confirmed,
        blocks=int(seen.sum()),
        support=float(support.sum()),
        chance=_chance(residuals[seen], margin[seen]),
        spread=amount(detailed & _within_hull(confirmed)) / detail,
        fidelity=(best + _median(likeness[confirmed], np.ones(len(votes)))) / 2,
        evenness=amount(bold & even) / (amount(bold) + 1e-9),
        agreement=amount(alike) / detail,
        conflict=swapped / (swapped + amount(confirmed & alike) + 1e-9),
        patches=patches / in_view,
        holes=amount(differs & alone & enclosed) / in_view,
        sharpness=sharpness,
    )


def _chance(residuals: np.ndarray, margin: np.ndarray) -> float:
    """Lines of text and rows of windows put many blocks' best shifts on one line, and so a few at any point of it."""
    side = 2 * REACH + 1
    x, y = (np.rint(residuals).clip(-REACH, REACH).astype(int) + REACH).T
    counts = np.bincount(y * side + x, margin, side**2).reshape(side, side)
    votes = cv2.boxFilter(counts, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    votes[REACH - 3 : REACH + 4, REACH - 3 : REACH + 4] = 0
    return float(votes.max())


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    sums = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(sums, sums[-1] / 2)]])


def _noise(details: np.ndarray) -> float:
    return max(float(np.sort(details)[len(details) // 10]), _ROUNDING)


def _moves_with_a_neighbour(blocks: Blocks, margin: np.ndarray) -> np.ndarray:
    shifts = np.full((len(margin) + 2, margin.shape[1] + 2), np.nan, complex)
    shifts[1:-1, 1:-1] = np.where(margin > _DISTINCT, blocks.dx + 1j * blocks.dy, np.nan)
    around = np.array([shifts[:-2, 1:-1], shifts[2:, 1:-1], shifts[1:-1, :-2], shifts[1:-1, 2:]])
    return (np.abs(around - shifts[1:-1, 1:-1]) < _IN_PLACE).any(axis=0)


def _is_bright(blocks: Blocks, confirmed: np.ndarray) -> np.ndarray:
    """Brighter than the target's white, or saturated."""
    white = np.sort(blocks.scene_peak[confirmed])[int(0.9 * confirmed.sum())]
    return (blocks.scene_peak > 1.15 * white) | ((blocks.scene_peak > _SATURATED) & (blocks.scene_mean > 0.8 * white))


def _in_one_piece(chosen: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """The chosen blocks that hang together with several telling ones."""
    count, labels = _pieces(chosen)
    return chosen & (np.bincount(labels[telling], minlength=count) >= _PIECE)[labels]


def _covers(
    blocks: Blocks, grid: Grid, exposed: np.ndarray, blank: np.ndarray, bold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blank areas that go on past the target's rim, and those that end there and so belong to the thing itself."""
    pieces = _in_one_piece(exposed & blank, bold)
    if not pieces.any():
        return pieces, pieces
    # Over faint parts of the target, the same skin is not blank by comparison.
    smooth = np.minimum(_SAME_SKIN * np.median(blocks.scene_detail[pieces]), (_SKIN * blocks.scene_mean) ** 2)
    quiet = exposed & (blocks.scene_detail < smooth)
    whole = _in_one_piece(pieces | quiet, pieces)
    places, steps = _rim(grid, whole.shape)
    crossed = np.convolve(~steps, np.ones(_WRIST), "same") >= _WRIST - 0.5

    def shares(chosen: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """For each block, of the rim along its piece; NaN if there is too little of that."""
        count, labels = _pieces(chosen)
        lengths = np.bincount(labels[places], minlength=count)
        return (np.bincount(labels[places], flags, count) / np.where(lengths > 2 * _WRIST, lengths, np.nan))[labels]

    framed = (pieces & (shares(pieces, steps) > 0.6)) | (whole & (shares(whole, crossed) == 0))
    return _in_one_piece(whole & ~framed, pieces & ~framed), framed


def _rim(grid: Grid, shape: tuple[int, ...]) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Every 4 pixels around the target: the row and column of the block inside, and whether the scene shows an edge."""
    side = (len(grid.scene) - 2 * MARGIN) // shape[0]
    sides = np.roll(grid.polygon, -1, axis=0) - grid.polygon
    lengths = np.hypot(*sides.T) + 1e-9
    counts = (lengths // 4).astype(int)
    along = np.concatenate([np.arange(count) / count for count in counts])[:, None]
    points = np.repeat(grid.polygon, counts, axis=0) + along * np.repeat(sides, counts, axis=0)
    inward = np.repeat(sides[:, ::-1] * (-1, 1) / lengths[:, None], counts, axis=0)

    def index(places: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        x, y = places.astype(int).clip(0, np.subtract(shape[::-1], 1)).T
        return y, x

    inner, outer = (grid.scene[index(points + depth * inward, grid.scene.shape)].astype(int) for depth in (4, -4))
    return index((points + side / 2 * inward - MARGIN) / side, shape), np.abs(inner - outer) > _STEP


def _pieces(chosen: np.ndarray) -> tuple[int, np.ndarray]:
    return cv2.connectedComponents(chosen.view(np.uint8))


def _grown(chosen: np.ndarray) -> np.ndarray:
    return cv2.dilate(chosen.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _within_hull(chosen: np.ndarray) -> np.ndarray:
    return filled(hull(np.argwhere(chosen)[:, ::-1]), chosen.shape) > 0


def _enclosed(walls: np.ndarray) -> np.ndarray:
    """Whatever cannot be reached from outside without crossing a wall."""
    flooded = cv2.copyMakeBorder(walls.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    cv2.floodFill(flooded, None, (0, 0), (1,))
    return flooded[1:-1, 1:-1] == 0
