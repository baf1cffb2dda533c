"""For odometry.py: the local map, and the geometry of two views."""

import numpy as np

LEAST_PARALLAX = 0.02  # radians between the rays of a landmark
SLOTS = 1 << 16  # in the local map, which a track uses by its id


class LocalMap:
    """For each track, the normal equations [A | b] of the point that lies nearest to all its rays."""

    def __init__(self):
        self.evidence, self.landmarks = np.zeros((SLOTS, 3, 4)), np.full((SLOTS, 3), np.nan)

    def landmarks_of(self, ids):
        """N x 3, with NaN for the tracks whose rays have not parted enough."""
        return self.landmarks[ids % SLOTS]

    def evidence_of(self, ids):
        return self.evidence[ids % SLOTS]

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


def parallax(before, after):
    """The median angle between two views' rays that no turn of the camera explains."""
    u, _, v = np.linalg.svd(before.T @ after)
    return np.median(np.linalg.norm(before @ u @ v - after, axis=1))


def epipolar_error(motion, before, after):
    """The median angle between a ray and the plane in which the motion says it lies."""
    planes = np.cross(motion[:3, 3], before @ motion[:3, :3].T)
    return np.median(np.abs((planes * after).sum(axis=1)) / np.linalg.norm(planes, axis=1))


def inverse_pose(rotation, translation):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ translation.ravel()
    return pose
