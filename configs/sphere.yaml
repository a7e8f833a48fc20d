# Points on a globe. A sphere has no edge, so no node is better placed than another.
input:
  path: ../data/globe.csv
map:
  topology: sphere
