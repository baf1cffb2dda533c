# What "accurate" and its upright twin both start from: 2.9 million multiply-adds a keypoint.
kind: cnn
network:
  side: 20
  window: 16
  context: [6.5, 42]
  bits: 8
  layers:
    - {type: conv, width: 64, kernel: 6, stride: 2, activation: contrast}
    - {type: conv, width: 64, kernel: 2, stride: 2}
    - {type: dense, width: 512}
    - {type: dense, width: 128, activation: none}
training:
  steps: 7500
  batch: 512
  learning_rate: 0.015
  rounded: 0.05
teacher:
  share: 1
  weight: 4
scenes:
  count: 800
  upright: 0.05
  harsh: 0.35
  sift: 0.5
  parallax: 0.6
  tilt: 2.3
  zoom: 2.2
  # Wide limits teach the network to match keypoints whose place, angle or size the detector got wrong.
  max_shift: 3
  max_turn: 120
  max_zoom: 2.4
