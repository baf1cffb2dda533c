%YAML 1.2
---
name: "cvmatch.StereoMRF"
minDisparity: -3
numDisparities: 40
method: trws
occlusions: 1
blockSize: 5
smoothness: 1.
subpixel: 1
disp12MaxDiff: 1
speckleWindowSize: 0
speckleRange: 2
