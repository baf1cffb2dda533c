model: one-way basis, 127 components and 64 poses
command: cvmatch train oneway PHOTOS
seed: 0
data:
  photographs: 389, from Open Images, COCO, Cloudinary CID22, CLIC 2025 and Kodak
  terms: CC BY, CC BY-SA, the Unsplash License, or unrestricted
scores: docs/reference/figures.md
