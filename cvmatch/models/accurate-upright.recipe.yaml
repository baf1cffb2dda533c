# CNN(model="accurate", upright=True): 3.8 million multiply-adds a keypoint.
kind: cnn
start: accurate-base
network:
  side: 20
  window: 16
  context: [6.5, 42, 105]
  bits: 8
  layers:
    - {type: conv, width: 64, kernel: 6, stride: 2, activation: contrast}
    - {type: conv, width: 64, kernel: 2, stride: 2}
    - {type: dense, width: 512}
    - {type: dense, width: 128, activation: none}
training:
  steps: 7500
  batch: 1024
  scenes_per_batch: 6
  learning_rate: 0.012
  rounded: 0.03
teacher:
  share: 0.2
  weight: 4
scenes:
  count: 1095
  upright: 1
  harsh: 0.45
  parallax: 0.5
  tilt: 2.3
  zoom: 2.2
  # Wide limits teach the network to match keypoints whose place, angle or size the detector got wrong.
  max_shift: 3
  max_turn: 120
  max_zoom: 2.4
