%YAML 1.2
---
image_width: 640
image_height: 480
distortion_model: fisheye
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 300., 0., 320., 0., 301., 240., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 1
   cols: 4
   dt: d
   data: [ 0.10000000000000001, -0.02, 0., 0. ]
