model: lasting keypoint network, 121,185 weights
made_by: cvmatch 0.2.0, torch 2.13.0+cpu
command: cvmatch train keypoints PHOTOS --teacher ALIKED --lasting --scenes 2000 --steps 16000 --seed 0
learned_from:
  teacher: model-labelled by ALIKED (Zhao et al. 2023, github.com/Shiaoming/ALIKED, BSD-3-Clause), with the weights whose
    SHA-256 is 5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2
data:
  terms: 389 photographs from Open Images, COCO, Cloudinary CID22, CLIC 2025 and the Kodak set, under CC BY, CC BY-SA,
    the Unsplash License or no restriction
  files: 389
validation:
  network:
    correlation_with_teacher: 0.527
