network:
  side: 8
  window: 6
  context: [15]
  bits: 8
  layers:
    - {type: conv, width: 8, kernel: 4, stride: 2, activation: contrast}
    - {type: dense, width: 16}
    - {type: dense, width: 16, activation: none}
training: {steps: 12, batch: 32, scenes_per_batch: 2, rounded: 0.25}
scenes: {count: 2, views: 3}
