# A tangle of nodes unfolds into a regular mesh over a square. Watch it in `somcli report`.
input:
  path: ../data/square.csv
  scale: none
map:
  topology: rectangular
  size: [10, 10]
training:
  algorithm: online
  init: uniform
  steps: 6000
  neighborhood: gaussian
  radius: {start: 5, end: 0.6, decay: exponential}  # wide at first, so that no twist survives
  learning_rate: {start: 0.1, end: 0.04, decay: exponential}
  snapshots: 60
