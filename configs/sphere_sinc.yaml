# The same globe, trained online with a hat that covers only the winner's nearest nodes.
input:
  path: ../data/globe.csv
  scale: none
map:
  topology: sphere
  size: 200
training:
  algorithm: online
  init: samples
  steps: 40000
  neighborhood: sinc
  cutoff: rank  # the nearest 2 pi r^2 nodes
  radius: {start: 6, end: 1.5}
  shape: {start: 0.8, end: 1.2}
  learning_rate: {start: 0.3, end: 0.01}
