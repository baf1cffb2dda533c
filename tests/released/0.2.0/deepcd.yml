%YAML 1.2
---
formatVersion: 2
nfeatures: 700
spread: 0
upright: 1
scaleFactor: 1.3
nlevels: 6
mode: compact
model: deepcd
detector:
   className: GFTTDetector
   name: "Feature2D.GFTTDetector"
   nfeatures: 90
   qualityLevel: 0.01
   minDistance: 1.
   blockSize: 3
   gradSize: 3
   useHarrisDetector: 0
   k: 0.040000000000000001
name: "cvmatch.DeepCD"
