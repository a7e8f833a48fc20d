import numpy as np

import somcli

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "correlation"]
LATTICES = {
    "line": {"topology": "line", "size": 37},
    "ring": {"topology": "ring", "size": 37},
    "sphere": {"topology": "sphere", "size": 70},
    **{
        f"{topology}-{wrap}": {"topology": topology, "size": [6, 9], "wrap": wrap}
        for topology in ("rectangular", "hexagonal")
        for wrap in ("none", "cylinder", "torus")
    },
}


def as_rows(values):
    values = np.array(values, float)
    return values[:, None] if values.ndim == 1 else values


def trained(rows, grid=None, source=None, **training):
    """Unscaled, on every column."""
    source = {"scale": "none", "columns": "*", **(source or {})}
    return somcli.train(rows, {"input": source, "map": grid or {}, "training": training})


def with_nodes(nodes, rows=None, topology="line", **training):
    nodes = as_rows(nodes)
    rows = nodes if rows is None else as_rows(rows)
    return trained(rows, {"topology": topology}, init=nodes, epochs=0, **training)


def blobs(rng, rows=300, features=4, centres=5, gaps=0.0):
    """Exact in float32, so that the reference sees the same rows."""
    middles = rng.normal(0, 4, (centres, features))
    values = middles[rng.integers(centres, size=rows)] + rng.normal(size=(rows, features))
    values[rng.random(values.shape) < gaps] = np.nan
    return values.astype(np.float32).astype(float)
