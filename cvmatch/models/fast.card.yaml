made_by: cvmatch 0.2.0, torch 2.13.0+cpu
device: CPU
checksum: 8f549c70597b04229ca5330c97683535afef68a4fff2e647340546ca75569cf7
learned_from: {first weights: those of the model with checksum 7ede3161e806426a0534cc330bd6486e42cc61be53ffc1d2098ef2d5aa85bd63,
  teacher: 'model-labelled by ALIKED (Zhao et al. 2023, github.com/Shiaoming/ALIKED, BSD-3-Clause), with the weights whose
    SHA-256 is 5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2'}
data: {terms: '389 photographs from Open Images, COCO, Cloudinary CID22, CLIC 2025 and the Kodak set, under CC BY, CC
    BY-SA, the Unsplash License or no restriction', layout: photographs, files: 389, training_pairs: 2685263, validation_pairs: 34672}
validation:
  rows: {nearest_is_right_percent: 96.24, error_at_95_recall_percent: 0.3, ratio: 0.84, max_distance: 1.0}
recipe:
  kind: cnn
  supervision: correspondences
  seed: 0
  start: fast-base
  network:
    side: 12
    window: 12.0
    context: [5.0, 30.0]
    bits: 8
    layers:
    - {type: conv, width: 32, kernel: 6, stride: 2, pad: 0, activation: contrast}
    - {type: conv, width: 64, kernel: 2, stride: 2, pad: 0, activation: relu}
    - {type: dense, width: 288, kernel: 3, stride: 1, pad: 0, activation: relu}
    - {type: dense, width: 128, kernel: 3, stride: 1, pad: 0, activation: none}
    shared: 0
  training: {steps: 17000, batch: 512, scenes_per_batch: 4, learning_rate: 0.006, weight_decay: 0.02, loss: softplus,
    margin: 0.2, softness: 0.1, temperature: 0.03, rounded: 0.06}
  scenes: {count: 800, views: 6, tilt: 2.3, zoom: 2.2, parallax: 0.6, harsh: 0.42, upright: 0.12, sift: 0.5, max_shift: 3.0,
    max_turn: 120.0, max_zoom: 2.4}
  teacher: {share: 0.7, weight: 4.0}
