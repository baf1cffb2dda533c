network:
  side: 12
  window: 10
  shared: 2
  layers:
    - {type: conv, width: 6, kernel: 3, pad: 1, activation: tanh}
    - {type: pool, kernel: 3, stride: 2, pad: 1}
    - {type: conv, width: 5, kernel: 2, stride: 2, activation: clip}
    - {type: dense, width: 12}
    - {type: dense, width: 128, activation: none}
training: {steps: 12, batch: 32, scenes_per_batch: 2}
scenes: {count: 2, views: 3}
