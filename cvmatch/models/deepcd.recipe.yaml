# DeepCD, all modes: 0.56 million multiply-adds a keypoint.
kind: deepcd
start: fast
network:
  side: 12
  window: 12
  context: [5, 30]
  bits: 8
  shared: 3  # the streams split before the last layer; 0 gives the 2-stream form
  layers:
    - {type: conv, width: 32, kernel: 6, stride: 2, activation: contrast}
    - {type: conv, width: 64, kernel: 2, stride: 2}
    - {type: dense, width: 288}
    - {type: dense, width: 128, activation: none}
deepcd:
  fused: 5
  binary: 10
  compact: 2
  steepness: 2
  modulation: true
training:
  steps: 18000
  batch: 512
  learning_rate: 0.005
  rounded: 0.06
teacher:
  share: 0.7
  weight: 4
scenes:
  count: 800
  upright: 0.12
  harsh: 0.4
  sift: 0.55
  parallax: 0.6
  tilt: 2.3
  zoom: 2.2
  # Wide limits teach the network to match keypoints whose place, angle or size the detector got wrong.
  max_shift: 3
  max_turn: 120
  max_zoom: 2.4
