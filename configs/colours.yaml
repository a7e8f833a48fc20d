# Random colours sort themselves by hue. Watch it in `somcli report`.
input:
  path: ../data/colours.csv
map:
  topology: rectangular
  size: [9, 9]
training:
  algorithm: online
  metric: cosine
  init: uniform
  steps: 5000
  neighborhood: gaussian
  radius: 0.632456  # a variance of 0.4
  cutoff: 4.6       # 2.91 nodes: the corners of a 5 x 5 window lie at 2.83, the next nodes at 3
  learning_rate: {start: 0.63, end: 0.38, decay: gaussian}
  snapshots: 60
