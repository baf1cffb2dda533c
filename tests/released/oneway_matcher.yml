%YAML 1.2
---
name: "cvmatch.OneWayDescriptorMatcher"
scaleFactor: 0.12
