%YAML 1.2
---
name: "cvmatch.DeepCD"
nfeatures: 2500
spread: 1
scaleFactor: 0.5
mode: compact
model: deepcd
