# A ring orders noisy points of a closed curve, under a hat that grows negative lobes.
input:
  path: ../data/closed_curve.csv
  scale: none
map:
  topology: ring
  size: 100
training:
  algorithm: online
  init: uniform
  steps: 20000
  neighborhood: sinc
  learning_rate: {start: 0.901, end: 0.001, decay: relax, rate: 10}  # 0.001 + 0.9 exp(-10 f)
  radius: {start: 110, end: 10, decay: relax, rate: 10}              # 10 + nodes * exp(-10 f)
  shape:
    decay: steps
    points: [[0, 0.5], [0.015625, 0.6], [0.03125, 0.6666], [0.0625, 1], [0.125, 1.5], [0.25, 2]]
