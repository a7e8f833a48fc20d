# Estimates z = sin(2x) cos(y) from noisy samples: each node averages the z of its rows.
input:
  path: ../data/noisy_surface.csv
  target: z
map:
  size: [16, 16]
