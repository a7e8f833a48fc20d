# Four discs of points, and four nodes: each node ends at the centre of one disc.
input:
  path: ../data/discs.csv
  scale: none
map:
  topology: rectangular
  size: [2, 2]
training:
  algorithm: online
  init: uniform
  epochs: 50
  neighborhood: exponential
  # Both shrink by 0.8 each epoch, so each ends at start * 0.8^49.
  radius: {start: 0.05, end: 8.9203e-7, decay: exponential, per: epoch}
  learning_rate: {start: 1, end: 1.7841e-5, decay: exponential, per: epoch}
  restarts: 10  # with so narrow a radius, an unlucky start leaves a node unused
