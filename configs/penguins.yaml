# Four measurements of Palmer penguins. Only input.path is required.
input:
  path: ../data/penguins.csv
  exclude: [year]
  label: species  # each node gets the species of most of its penguins
