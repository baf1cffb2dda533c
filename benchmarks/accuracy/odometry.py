"""Pose between nearby frames

Frames that are 1, 2 and 3 apart are matched by the mutual nearest neighbours of 1000 keypoints, and MAGSAC fits an
essential matrix. The error is the larger of the rotation's and the direction of travel's. Each column is one scene's
area under the curve of that error up to 10°, in %. A difference of about a point means nothing.
"""

from pathlib import Path

from benchmarks.accuracy.data import trajectories
from benchmarks.accuracy.errors import area, has_baseline, pose_error
from benchmarks.accuracy.pipelines import extract, makers, matcher_for, mutual_points
from benchmarks.accuracy.tables import Table, Wanted, chosen, percent, with_mean


def measure(data: Path, wanted: Wanted) -> Table:
    methods = {name: make() for name, make in chosen(makers(data), wanted).items()}
    table: Table = {name: {} for name in methods}
    for scene in trajectories(data / "odometry"):
        motions = {(i, j): scene.motion(i, j) for j in range(len(scene.frames)) for i in range(max(0, j - 3), j)}
        for name, features in methods.items():
            found, matcher = [extract(features, frame) for frame in scene.frames], matcher_for(name, features, True)
            table[name][scene.name] = percent(
                area(pose_error(*mutual_points(matcher, found[i], found[j]), scene.camera, motion), 10)
                for (i, j), motion in motions.items()
                if has_baseline(motion)
            )
    return {name: with_mean(row) for name, row in table.items()}
