"""One pyramid for every call that looks at a frame."""

import pickle

import numpy as np

import cvmatch
from cvmatch.patches import pyramid as module


def test_every_class_shares_one_pyramid_and_gives_the_images_results(grey, monkeypatch):
    def answers(image):
        detector, matcher = cvmatch.Detector(50), cvmatch.OneWayDescriptorMatcher()
        found = detector.detectArrays(image)
        matcher.addImages(image, found)
        return [
            found.table,
            cvmatch.CNN(detector=detector).detectAndCompute(image)[1],
            cvmatch.DeepCD().compute(image, found)[1],
            cvmatch.DeepCD().compute([image], [found.keypoints()])[1][0],
            [match.trainIdx for match in matcher.matchWithPose(image, found)],
        ]

    image, built, build = grey("box.png"), [], module.build_scale_space
    expected, pyramid = answers(image), cvmatch.Pyramid(image)
    image[:] = 0  # as a camera reuses its buffer
    monkeypatch.setattr(module, "build_scale_space", lambda *arguments: built.append(1) or build(*arguments))
    np.testing.assert_equal(answers(pyramid), expected)
    assert len(built) == 1 and len(expected[-1]) > 40
    np.testing.assert_equal(answers(pickle.loads(pickle.dumps(pyramid))), expected)
