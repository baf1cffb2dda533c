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
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from odometry_files import Frame, open_recording, plot, write_trajectory
from odometry_opencv import CornerTracker, VotingDatabase

import cvmatch

FEWEST = 15  # points that a pose may rest on
TOLERANCE = 2.0  # pixels of reprojection error
LEAST_MOTION = 12.0  # pixels between the two views that start a monocular map
LEAST_PARALLAX = 0.02  # radians between the rays of a landmark
KEPT = 0.8  # of a keyframe's tracks; below it, the next one is made
RECENT = 10  # keyframes that are too new to close a loop with
SLOTS = 1 << 16  # in the local map, which a track uses by its id


class Keyframe(NamedTuple):
    number: int  # of its frame
    pose: np.ndarray  # 4 x 4, camera to world
    ids: np.ndarray
    rays: np.ndarray  # N x 3 unit vectors in the camera's axes
    evidence: np.ndarray  # N x 3 x 4, from the local map


class LocalMap:
    """For each track, the normal equations [A | b] of the point that lies nearest to all its rays."""

    def __init__(self):
        self.evidence, self.landmarks = np.zeros((SLOTS, 3, 4)), np.full((SLOTS, 3), np.nan)

    def observe(self, ids, pose, rays, distances=None):
        """Add a ray for each track, and where they are known the distances along them."""
        rays, weights = rays @ pose[:3, :3].T, np.zeros(len(rays))
        points = np.broadcast_to(pose[:3, 3], rays.shape)
        if distances is not None:
            weights, points = np.isfinite(distances) * 0.01, points + rays * np.nan_to_num(distances)[:, None]
        normals = np.eye(3) - (1 - weights)[:, None, None] * rays[:, :, None] * rays[:, None]
        self.set(ids, self.evidence[ids % SLOTS] + np.concatenate([normals, normals @ points[..., None]], axis=2))

    def set(self, ids, evidence):
        (a, b, c), right = evidence[:, :, :3].transpose(1, 0, 2), evidence[:, :, 3]
        adjugate = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=1)
        determinant, views = np.einsum("ni,ni->n", a, adjugate[:, 0]), (a[:, 0] + b[:, 1] + c[:, 2]) / 2
        sure = determinant > views**3 * LEAST_PARALLAX**2 / 4
        self.evidence[ids % SLOTS] = evidence
        self.landmarks[ids % SLOTS] = (adjugate @ right[..., None])[..., 0] / np.where(sure, determinant, np.nan)[
            :, None
        ]

    def forget(self, ids):
        self.evidence[ids % SLOTS], self.landmarks[ids % SLOTS] = 0, np.nan


class Odometry:
    def __init__(self, tracker, features, database, camera, baseline=None):
        self.tracker, self.features, self.database = tracker, features, database
        self.camera, self.baseline, self.focal = camera, baseline, camera.matrix[0, 0]
        self.map, self.keyframes, self.loops = LocalMap(), [], []
        self.pose, self.number, self.speed = np.eye(4), -1, 1.0
        self.losses = self.relocalisations = 0

    def track(self, frame: Frame):
        """The camera's pose. Where it cannot be told, the camera is taken to have stood still."""
        self.number += 1
        tracks = self.tracker.update(frame.image)
        ids, rays = tracks.ids, self.camera.unprojectPoints(tracks.points)
        self.map.forget(ids[tracks.ages == 0])
        if len(ids) < FEWEST:  # a blank frame; the next may match a keyframe again
            self.losses += 1
            return self.pose
        pose, is_due, has_depth = None, True, frame.right is not None or frame.depth is not None
        if self.keyframes:
            last = self.keyframes[-1]
            _, now, then = np.intersect1d(ids, last.ids, True, return_indices=True)
            pose = self.from_map(ids, rays)
            if pose is None and not has_depth and len(now) >= 3 * FEWEST:
                if np.median(np.linalg.norm(rays[now] - last.rays[then], axis=1)) * self.focal < LEAST_MOTION:
                    return self.pose
                pose = self.from_two_views(last, last.rays[then], rays[now])
            elif pose is not None:
                is_due = len(now) < KEPT * len(last.ids)
                if is_due and not has_depth and len(now) >= 3 * FEWEST:
                    pose = self.steadied(pose, last, last.rays[then], rays[now])
            if pose is None and (pose := self.relocalise(ids, rays)) is None:
                self.losses += 1
                self.map.forget(ids)
        self.pose = self.pose if pose is None else pose
        if is_due:
            self.add_keyframe(frame)
        return self.pose

    def from_map(self, ids, rays):
        """By PnP. Landmarks that disagree with the pose are forgotten."""
        landmarks = self.map.landmarks[ids % SLOTS]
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
        _, turn, direction, _ = cv2.recoverPose(essential[:3], before, after, np.eye(3), mask=inliers)
        return keyframe.pose @ inverse_pose(turn, direction * self.speed * (self.number - keyframe.number))

    def steadied(self, pose, keyframe, before, after):
        """One camera's landmarks carry its earlier errors, so take only the step's length from them if possible."""
        length = np.linalg.norm(pose[:3, 3] - keyframe.pose[:3, 3])
        self.speed = length / (self.number - keyframe.number)
        other = self.from_two_views(keyframe, before, after)
        return other if other is not None and np.linalg.norm(other[:3, 3] - pose[:3, 3]) < 0.3 * length else pose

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
        self.map.observe(tracks.ids, self.pose, rays, self.distances(frame, tracks.points, rays))
        newest = len(self.keyframes)
        # Ids only grow, so the keyframes that may share a track with this one come last.
        old = min(bisect_left(self.keyframes, tracks.ids[0], key=lambda keyframe: keyframe.ids[-1]), newest - RECENT)
        if old > 0:
            answers = self.database.query(keypoints, descriptors, k=1, exclude=range(old, newest))
            self.loops += [(self.keyframes[answer.id].number, self.number) for answer in answers if answer.verified]
        if newest and (moved := np.linalg.norm(self.pose[:3, 3] - self.keyframes[-1].pose[:3, 3])):
            self.speed = moved / (self.number - self.keyframes[-1].number)
        self.database.add(keypoints, descriptors)
        self.keyframes.append(Keyframe(self.number, self.pose, tracks.ids, rays, self.map.evidence[tracks.ids % SLOTS]))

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


def inverse_pose(rotation, translation):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ translation.ravel()
    return pose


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
    odometry, times, poses, busy = None, [], [], 0.0
    for frame in recording.frames:
        camera = recording.camera.resized(*frame.image.shape[::-1])
        odometry = odometry or Odometry(*parts(args.method, args.nfeatures), camera, recording.baseline)
        start = time.perf_counter()
        poses.append(odometry.track(frame))
        busy += time.perf_counter() - start
        times.append(frame.seconds)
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
