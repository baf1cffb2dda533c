model: keypoint network, 41 x 40 x 16 x 8
made_by: cvmatch 0.1.0, torch 2.13.0+cpu
command: cvmatch train keypoints PHOTOS --scenes 546 --steps 14000 --seed 0
data:
  terms: 389 photographs from Open Images, COCO, Cloudinary CID22, CLIC 2025 and the Kodak set, under CC BY, CC BY-SA,
    the Unsplash License or no restriction
  files: 389
  training_pairs: 1998073
validation:
  by contrast alone:
    repeated_percent: 37.8
    median_error_px: 0.421
  network:
    repeated_percent: 39.7
    median_error_px: 0.267
