made_by: cvmatch 0.2.0, torch 2.13.0+cpu
device: CPU
checksum: f81442d38cc17ab8d0744b4e5fbac3544593db92fee3bcb5f32a0e724ecbbff1
learned_from: {first weights: those of the model with checksum 26a18cd54a34134735968ca42df46ddd1ed4f20fd488c43857b0b77d89090477,
  teacher: 'model-labelled by ALIKED (Zhao et al. 2023, github.com/Shiaoming/ALIKED, BSD-3-Clause), with the weights whose
    SHA-256 is 5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2'}
data: {terms: '389 photographs from Open Images, COCO, Cloudinary CID22, CLIC 2025 and the Kodak set, under CC BY, CC
    BY-SA, the Unsplash License or no restriction', layout: photographs, files: 389, training_pairs: 3570135, validation_pairs: 34672}
validation:
  rows: {nearest_is_right_percent: 97.82, error_at_95_recall_percent: 0.17, ratio: 0.81, max_distance: 0.94}
recipe:
  kind: cnn
  supervision: correspondences
  seed: 0
  start: accurate-base
  network:
    side: 20
    window: 16.0
    context: [6.5, 42.0]
    bits: 8
    layers:
    - {type: conv, width: 64, kernel: 6, stride: 2, pad: 0, activation: contrast}
    - {type: conv, width: 64, kernel: 2, stride: 2, pad: 0, activation: relu}
    - {type: dense, width: 512, kernel: 3, stride: 1, pad: 0, activation: relu}
    - {type: dense, width: 128, kernel: 3, stride: 1, pad: 0, activation: none}
    shared: 0
  training: {steps: 2600, batch: 1024, scenes_per_batch: 8, learning_rate: 0.008, weight_decay: 0.02, loss: softplus,
    margin: 0.2, softness: 0.1, temperature: 0.03, rounded: 0.08}
  scenes: {count: 730, views: 6, tilt: 2.3, zoom: 2.2, parallax: 0.6, harsh: 0.18, upright: 0.05, sift: 0.8, max_shift: 3.0,
    max_turn: 120.0, max_zoom: 2.4}
  teacher: {share: 1.0, weight: 4.0}
