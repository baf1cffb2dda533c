"""A long run must not grow. Resident memory is read, since kernels allocate outside Python."""

import mmap
from pathlib import Path

import numpy as np
import pytest

import cvmatch

STATUS = Path("/proc/self/statm")
FRAMES, SETTLING = 10_000, 2000


def resident_bytes():
    return int(STATUS.read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.skipif(not STATUS.exists(), reason="needs Linux")
def test_ten_thousand_frames_leak_nothing(grey):
    box, random = grey("box.png"), np.random.default_rng(0)
    learned, brute_force = cvmatch.CNN(150), cvmatch.BFMatcher()
    patches, one_way = cvmatch.OneWayDescriptor(60), cvmatch.OneWayDescriptorMatcher()
    brute_force.add(learned.detectAndCompute(box)[1])
    one_way.addImages(box, patches.detect(box))
    sizes, posed = [], 0
    for frame in range(SETTLING + FRAMES):
        top, left, height, width = random.integers([0, 0, 100, 140], [80, 140, 140, 180])  # caches see many sizes
        image = box[top : top + height, left : left + width]
        assert brute_force.match(learned.detectAndCompute(image)[1])
        keypoints, rows = patches.detectAndCompute(image)
        assert one_way.match(rows)
        posed += bool(one_way.matchWithPose(image, keypoints))
        if frame + 1 in (SETTLING, SETTLING + FRAMES):
            sizes.append(resident_bytes())
    print(f"{sizes[0] / 1e6:.1f} MB, and {(sizes[1] - sizes[0]) / 1e6:+.2f} MB after {FRAMES:,} frames")
    assert posed > 0.9 * (SETTLING + FRAMES)
    assert sizes[1] - sizes[0] < 200 * FRAMES
