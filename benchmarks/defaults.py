"""Each tool's default map of real tables, on the same rows and the same size of map."""

import os
from pathlib import Path

import numpy as np

import somcli
from benchmarks.common import table
from benchmarks.peers import errors_of, standard_rows


def defaults():
    """The tables are those in SOMCLI_REAL_DATA's `tabular`, or else the penguins."""
    from fastersom import SOM
    from minisom import MiniSom

    folder = os.environ.get("SOMCLI_REAL_DATA")
    row = table("Default maps: QE / TE", "Data", "somcli", "fastersom", "MiniSom")
    for path in (
        sorted(Path(folder, "tabular").iterdir()) if folder else [Path("data/penguins.csv")]
    ):
        rows = standard_rows(path)
        ours = somcli.train(rows, {"input": {"scale": "none", "columns": "*"}})
        grid, mini = ours.shape, MiniSom(*ours.shape, rows.shape[1], random_seed=0)
        mini.train(rows, 10 * len(rows), random_order=True)
        peers = SOM(*grid, random_state=0).fit(rows.astype(np.float32)).weights_, mini.get_weights()
        errors = [(ours.quantization_error, ours.topographic_error)]
        errors += [errors_of(weights, rows, grid) for weights in peers]
        row(
            path.name,
            *(f"{quantization:.3f} / {topographic:.3f}" for quantization, topographic in errors),
        )
