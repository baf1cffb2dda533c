# CNN(model="accurate"): 2.9 million multiply-adds a keypoint.
kind: cnn
start: accurate-base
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
  steps: 2600
  batch: 1024
  scenes_per_batch: 8
  learning_rate: 0.008
  rounded: 0.08
teacher:
  share: 1
  weight: 4
scenes:
  count: 730
  upright: 0.05
  harsh: 0.18
  sift: 0.8
  parallax: 0.6
  tilt: 2.3
  zoom: 2.2
  # Wide limits teach the network to match keypoints whose place, angle or size the detector got wrong.
  max_shift: 3
  max_turn: 120
  max_zoom: 2.4
