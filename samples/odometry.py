"""A small visual odometry front end: point tracks, keyframes, PnP on a local map, relocalisation and loop detection.

    python samples/odometry.py kitti/sequences/07
    python samples/odometry.py rgbd_dataset_freiburg1_xyz --method orb
    python samples/odometry.py drive.mp4 --calibration camera.yml

It reads KITTI's, TUM's and EuRoC's layouts, any folder of frames, and videos, and uses a right view or a depth image
where there is one. Loops are reported, not closed: that is a pose graph's job.
"""

import argparse
import sys
import time
from bisect import bisect_left
from collections import deque
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from odometry_files import Frame, open_recording, plot, write_trajectory
from odometry_map import LocalMap, epipolar_error, inverse_pose, parallax
from odometry_opencv import CornerTracker, VotingDatabase

import cvmatch

FEWEST = 15  # points that a pose may rest on
TOLERANCE = 2.0  # pixels of reprojection error
LEAST_MOTION = 7.0  # pixels of parallax between two keyframes of one camera
KEPT = 0.8  # of a keyframe's tracks; below it, the next one is made
LEAST_KEPT = 0.5  # the same, when one camera has not moved enough
RECENT = 10  # keyframes that are too new to close a loop with
MOST_WAITING = 300  # frames


class Keyframe(NamedTuple):
    number: int  # of its frame
    pose: np.ndarray  # 4 x 4, camera to world
    ids: np.ndarray
    rays: np.ndarray  # N x 3 unit vectors in the camera's axes
    evidence: np.ndarray  # N x 3 x 4, from the local map


class Odometry:
    def __init__(self, tracker, features, database, camera, baseline=None):
        self.tracker, self.features, self.database = tracker, features, database
        self.camera, self.baseline, self.focal = camera, baseline, camera.matrix[0, 0]
        self.map, self.keyframes, self.loops = LocalMap(), [], []
        self.poses, self.waiting, self.speed = [], deque(maxlen=MOST_WAITING), 1.0
        self.losses = self.relocalisations = 0

    @property
    def number(self):
        """Of the newest frame."""
        return len(self.poses) - 1

    def track(self, frame: Frame):
        """Append the camera's pose to `poses`. Where it cannot be told, the camera is taken to have stood still."""
        self.poses.append(self.poses[-1] if self.poses else np.eye(4))
        tracks = self.tracker.update(frame.image)
        ids, rays = tracks.ids, self.camera.unprojectPoints(tracks.points)
        self.map.forget(ids[tracks.ages == 0])
        if len(ids) < FEWEST:  # a blank frame; the next may match a keyframe again
            self.losses += 1
            return
        if not self.keyframes:
            self.add_keyframe(frame)
            return
        last, pose = self.keyframes[-1], self.from_map(ids, rays)
        _, now, then = np.intersect1d(ids, last.ids, True, return_indices=True)
        is_due = pose is None or len(now) < KEPT * len(last.ids)
        if is_due and frame.right is None and frame.depth is None and len(now) >= 3 * FEWEST:
            before, after = last.rays[then], rays[now]
            is_due = parallax(before, after) * self.focal >= LEAST_MOTION or len(now) < LEAST_KEPT * len(last.ids)
            if is_due:
                pose = self.steadied(pose, last, before, after)
            elif pose is None:
                self.waiting.append((self.number, ids, rays))
                return
        if pose is None and (pose := self.relocalise(ids, rays)) is None:
            self.losses += 1
            self.map.forget(ids)
        self.poses[-1] = self.poses[-1] if pose is None else pose
        if is_due:
            self.add_keyframe(frame)
            self.locate_waiting()

    def locate_waiting(self):
        """The frames that came while one camera had not moved enough to start a map."""
        while self.waiting:
            number, ids, rays = self.waiting.pop()
            if (pose := self.from_map(ids, rays)) is not None:
                self.poses[number] = pose

    def from_map(self, ids, rays):
        """By PnP. Landmarks that disagree with the pose are forgotten."""
        landmarks = self.map.landmarks_of(ids)
        known = np.flatnonzero(np.isfinite(landmarks[:, 0]) & (rays[:, 2] > 0))
        if len(known) < FEWEST:
            return None
        world, seen = landmarks[known], rays[known, :2] / rays[known, 2:]
        found, turn, shift, inliers = cv2.solvePnPRansac(
            world, seen, np.eye(3), None, reprojectionError=TOLERANCE / self.focal, flags=cv2.SOLVEPNP_AP3P
        )
        if not found or len(inliers := inliers.ravel()) < max(FEWEST, 0.3 * len(known)):
            return None
        few_steps = cv2.TERM_CRITERIA_COUNT, 3, 0
        turn, shift = cv2.solvePnPRefineVVS(world[inliers], seen[inliers], np.eye(3), None, turn, shift, few_steps)
        self.map.forget(np.delete(ids[known], inliers))
        return inverse_pose(cv2.Rodrigues(turn)[0], shift)

    def from_two_views(self, keyframe, before, after):
        """By an essential matrix. One camera cannot tell the scale, so its speed is taken to have stayed the same."""
        before, after = (rays[:, :2] / rays[:, 2:] for rays in (before, after))
        essential, inliers = cv2.findEssentialMat(before, after, np.eye(3), cv2.USAC_MAGSAC, 0.999, 1 / self.focal)
        if essential is None or inliers.sum() < FEWEST:
            return None
        some = np.flatnonzero(inliers)[:: 1 + int(inliers.sum()) // 64]  # enough to tell which way the camera faces
        _, turn, direction, _ = cv2.recoverPose(essential[:3], before[some], after[some], np.eye(3))
        return keyframe.pose @ inverse_pose(turn, direction * self.speed * (self.number - keyframe.number))

    def steadied(self, pose, keyframe, before, after):
        """One camera's landmarks carry its earlier errors, so take only the step's length from them if possible."""
        if pose is None:
            return self.from_two_views(keyframe, before, after)
        length = np.linalg.norm(pose[:3, 3] - keyframe.pose[:3, 3])
        self.speed = length / (self.number - keyframe.number)
        other = self.from_two_views(keyframe, before, after)
        if other is None or np.linalg.norm(other[:3, 3] - pose[:3, 3]) < 0.3 * length:
            return pose if other is None else other
        errors = [epipolar_error(np.linalg.inv(one) @ keyframe.pose, before, after) for one in (pose, other)]
        if errors[0] < 1.5 * errors[1]:
            return pose
        self.map.forget(keyframe.ids)  # the landmarks are wrong, so the map starts again from these two views
        self.map.observe(keyframe.ids, keyframe.pose, keyframe.rays)
        return other

    def relocalise(self, ids, rays):
        """Give the tracks what a keyframe knew of the points that they match, and try again."""
        described = self.tracker.describe(self.features)
        for answer in self.database.query(*described, k=1):
            if answer.verified:
                keyframe, then = self.keyframes[answer.id], answer.pairs[:, 1]
                now = np.searchsorted(ids, [described[0][index].class_id for index in answer.pairs[:, 0]])
                self.map.forget(ids)
                self.map.set(ids[now], keyframe.evidence[then])
                pose = self.from_map(ids, rays)
                if pose is None and keyframe is self.keyframes[-1]:
                    pose = self.from_two_views(keyframe, keyframe.rays[then], rays[now])
                self.relocalisations += pose is not None
                return pose
        return None

    def add_keyframe(self, frame):
        keypoints, descriptors = self.tracker.describe(self.features)
        tracks = self.tracker.getTracks()
        rays = self.camera.unprojectPoints(tracks.points)
        self.map.observe(tracks.ids, self.poses[-1], rays, self.distances(frame, tracks.points, rays))
        newest = len(self.keyframes)
        # Ids only grow, so the keyframes that may share a track with this one come last.
        old = min(bisect_left(self.keyframes, tracks.ids[0], key=lambda keyframe: keyframe.ids[-1]), newest - RECENT)
        if old > 0:
            answers = self.database.query(keypoints, descriptors, k=1, exclude=range(old, newest))
            self.loops += [(self.keyframes[answer.id].number, self.number) for answer in answers if answer.verified]
        if newest and (moved := np.linalg.norm(self.poses[-1][:3, 3] - self.keyframes[-1].pose[:3, 3])):
            self.speed = moved / (self.number - self.keyframes[-1].number)
        self.database.add(keypoints, descriptors)
        self.keyframes.append(Keyframe(self.number, self.poses[-1], tracks.ids, rays, self.map.evidence_of(tracks.ids)))

    def distances(self, frame, points, rays):
        """From the camera to each point, or NaN; None with one camera."""
        if frame.right is not None:
            disparities = self.tracker.computeDisparities(frame.right)
            depths = self.focal * self.baseline / np.where(disparities > 2, disparities, np.nan)
        elif frame.depth is not None:
            x, y = np.rint(points).astype(int).clip(0, np.subtract(frame.depth.shape[::-1], 1)).T
            depths = np.where(frame.depth[y, x] > 0, frame.depth[y, x], np.nan)
        else:
            return None
        return depths / rays[:, 2]


def parts(method, count):
    """A tracker, a feature object and a database: cvmatch's, or OpenCV's behind the same methods."""
    if method in ("orb", "sift"):
        features = cv2.ORB.create() if method == "orb" else cv2.SIFT.create()
        return CornerTracker(count), features, VotingDatabase(features.defaultNorm())
    cvmatch.warmup("features", "points", "retrieval")
    features = cvmatch.DeepCD.create() if method == "deepcd" else cvmatch.CNN.create()
    return cvmatch.PointTracker.create(count), features, cvmatch.ImageDatabase.create(features)


def main(args):
    if find_spec("matplotlib") is None:
        raise cvmatch.error("the plot needs matplotlib: install cvmatch with its [evaluate] extra")
    recording = open_recording(args.source, args.calibration, args.poses, args.mono)
    odometry, times, busy = None, [], 0.0
    for frame in recording.frames:
        camera = recording.camera.resized(*frame.image.shape[::-1])
        odometry = odometry or Odometry(*parts(args.method, args.nfeatures), camera, recording.baseline)
        start = time.perf_counter()
        odometry.track(frame)
        busy += time.perf_counter() - start
        times.append(frame.seconds)
    poses = odometry.poses
    summary = (
        f"{args.method}: {len(poses)} frames, {odometry.losses} lost, {odometry.relocalisations} relocalised, "
        f"{len(odometry.keyframes)} keyframes, {len(odometry.loops)} loops, {len(poses) / busy:.0f} frames a second"
    )
    is_metric = frame.right is not None or frame.depth is not None
    summary += plot(args.output, summary, np.array(poses)[:, :3, 3], recording.truth(times), odometry.loops, is_metric)
    write_trajectory(trajectory := args.output.with_suffix(".txt"), times, poses)
    print(f"{summary}\nWrote {args.output} and {trajectory}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("source", type=Path, help="a sequence's folder, a folder of frames, or a video")
parser.add_argument(
    "--method", default="deepcd", choices=["deepcd", "cnn", "orb", "sift"], help="orb and sift use only OpenCV's parts"
)
parser.add_argument("--nfeatures", type=int, default=500, help="points to track; default: %(default)s")
parser.add_argument("--mono", action="store_true", help="leave out the right view or the depth")
parser.add_argument("--calibration", type=Path, help="any file that cvmatch.Camera.read takes")
parser.add_argument("--poses", type=Path, help="the truth, in KITTI's or TUM's format")
parser.add_argument("-o", "--output", type=Path, default="output/odometry.png", help="the plot; default: %(default)s")
if __name__ == "__main__":
    try:
        main(parser.parse_args())
    except cvmatch.error as cause:
        sys.exit(f"Error: {cause}")
