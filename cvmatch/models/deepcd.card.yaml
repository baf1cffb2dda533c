made_by: cvmatch 0.2.0, torch 2.13.0+cpu
device: CPU
checksum: 7898b1fe8743cb249eb52f4c7684dec1698413e56330e33f5de249bc024e4713
learned_from: {first weights: those of the model with checksum 8f549c70597b04229ca5330c97683535afef68a4fff2e647340546ca75569cf7,
  teacher: 'model-labelled by ALIKED (Zhao et al. 2023, github.com/Shiaoming/ALIKED, BSD-3-Clause), with the weights whose
    SHA-256 is 5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2'}
data: {terms: '389 photographs from Open Images, COCO, Cloudinary CID22, CLIC 2025 and the Kodak set, under CC BY, CC
    BY-SA, the Unsplash License or no restriction', layout: photographs, files: 389, training_pairs: 2799689, validation_pairs: 34672}
validation:
  binary: {nearest_is_right_percent: 94.93, error_at_95_recall_percent: 0.33, ratio: 0.82, max_distance: 168.0}
  compact: {nearest_is_right_percent: 93.12, error_at_95_recall_percent: 0.58, ratio: 0.82, max_distance: 81.0}
  real: {nearest_is_right_percent: 96.0, error_at_95_recall_percent: 0.28, ratio: 0.87, max_distance: 3.0}
  leading alone: {nearest_is_right_percent: 96.07, error_at_95_recall_percent: 0.31, ratio: 0.83, max_distance: 0.96}
  complementary alone: {nearest_is_right_percent: 92.71, error_at_95_recall_percent: 0.58, ratio: 0.82, max_distance: 85.0}
recipe:
  kind: deepcd
  supervision: correspondences
  seed: 0
  start: fast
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
    shared: 3
  training: {steps: 18000, batch: 512, scenes_per_batch: 4, learning_rate: 0.005, weight_decay: 0.02, loss: softplus,
    margin: 0.2, softness: 0.1, temperature: 0.03, rounded: 0.06}
  scenes: {count: 800, views: 6, tilt: 2.3, zoom: 2.2, parallax: 0.6, harsh: 0.4, upright: 0.12, sift: 0.55, max_shift: 3.0,
    max_turn: 120.0, max_zoom: 2.4}
  teacher: {share: 0.7, weight: 4.0}
  deepcd: {fused: 5.0, binary: 10.0, compact: 2.0, steepness: 2.0, modulation: true, modulation_rate: 0.001}
