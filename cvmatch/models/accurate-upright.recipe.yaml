# CNN(model="accurate", upright=True).
kind: cnn
start: accurate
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
  steps: 2400
  batch: 512
  learning_rate: 0.01
  rounded: 0.1
teacher:
  share: 0.25
  weight: 4
scenes:
  count: 640
  upright: 1
  harsh: 0.45
  sift: 0.15
  parallax: 0.6
  tilt: 2.3
  zoom: 2.2
  # Wide limits teach the network to match keypoints whose place, angle or size the detector got wrong.
  max_shift: 3
  max_turn: 120
  max_zoom: 2.4
