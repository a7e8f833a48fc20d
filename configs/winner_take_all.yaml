# A bubble of radius 1 reaches only the winner, which makes batch training k-means.
input:
  path: ../data/discs.csv
  scale: none
map:
  topology: line
  size: 4
training:
  init: samples
  epochs: 20
  sampling: all
  neighborhood: bubble
  radius: 1
