"""For odometry.py: the methods of PointTracker and ImageDatabase, written as they usually are on OpenCV alone."""

from types import SimpleNamespace

import cv2
import numpy as np

SPACING = 8  # pixels between corners
RATIO, LEAST_INLIERS = 0.8, 25


def flow(first, second, points):
    """Where the points go, and whether they come back from there to within a pixel."""
    if not len(points):
        return points, np.zeros(0, bool)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, None)
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(second, first, moved, None)
    inside = ((moved >= 0) & (moved <= np.subtract(second.shape[::-1], 1))).all(axis=1)
    return moved, (found & found_back).ravel().astype(bool) & (np.linalg.norm(back - points, axis=1) < 1) & inside


class CornerTracker:
    def __init__(self, count):
        self.count, self.image, self.next_id = count, None, 0
        self.ids, self.points, self.ages = np.zeros(0, int), np.zeros((0, 2), np.float32), np.zeros(0, int)

    def update(self, image):
        self.points, kept = flow(self.image, image, self.points)
        self.image, self.ages = image, self.ages + 1
        self.drop(self.ids[~kept])
        if len(self.ids) < 0.9 * self.count:
            free = np.full(image.shape, 255, np.uint8)
            for point in self.points.astype(int).tolist():
                cv2.circle(free, point, SPACING, 0, -1)
            corners = cv2.goodFeaturesToTrack(image, self.count - len(self.ids), 0.01, SPACING, mask=free)
            if corners is not None:
                self.ids = np.r_[self.ids, self.next_id : self.next_id + len(corners)]
                self.points, self.ages = (
                    np.r_[self.points, corners.reshape(-1, 2)],
                    np.pad(self.ages, (0, len(corners))),
                )
                self.next_id += len(corners)
        return self.getTracks()

    def getTracks(self):
        return SimpleNamespace(ids=self.ids, points=self.points, ages=self.ages)

    def drop(self, ids):
        kept = ~np.isin(self.ids, ids)
        self.ids, self.points, self.ages = self.ids[kept], self.points[kept], self.ages[kept]

    def describe(self, features):
        """On a padded image, since ORB drops keypoints near the border."""
        padded = cv2.copyMakeBorder(self.image, 32, 32, 32, 32, cv2.BORDER_REFLECT)
        pairs = zip((self.points + 32).tolist(), self.ids.tolist(), strict=True)
        return features.compute(padded, [cv2.KeyPoint(x, y, 5, 0, 0, 0, number) for (x, y), number in pairs])

    def computeDisparities(self, right):
        moved, found = flow(self.image, right, self.points)
        across, down = (self.points - moved).T
        return np.where(found & (np.abs(down) < 1), across, np.nan)


class VotingDatabase:
    """Each descriptor votes for the keyframe of its nearest neighbour, and a fundamental matrix checks the winner."""

    def __init__(self, norm):
        self.matcher, self.keyframes = cv2.BFMatcher(norm), []

    def add(self, keypoints, descriptors):
        self.keyframes.append((cv2.KeyPoint.convert(keypoints), descriptors))

    def query(self, keypoints, descriptors, k=1, exclude=()):
        allowed = [number for number in range(len(self.keyframes)) if number not in exclude]
        self.matcher.clear()
        self.matcher.add([self.keyframes[number][1] for number in allowed])
        best = allowed[np.bincount([match.imgIdx for match in self.matcher.match(descriptors)]).argmax()]
        points, stored = self.keyframes[best]
        nearest = self.matcher.knnMatch(descriptors, stored, 2)
        pairs = np.array([(m.queryIdx, m.trainIdx) for m, n in nearest if m.distance < RATIO * n.distance])
        if len(pairs) < LEAST_INLIERS:
            return []
        seen = cv2.KeyPoint.convert(keypoints)[pairs[:, 0]]
        _, inliers = cv2.findFundamentalMat(seen, points[pairs[:, 1]], cv2.FM_RANSAC, 2.0, 0.99)
        pairs = pairs[:0] if inliers is None else pairs[inliers.ravel() > 0]
        return [SimpleNamespace(id=best, pairs=pairs, verified=len(pairs) >= LEAST_INLIERS)]
