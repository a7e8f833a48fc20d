import numpy as np

import somcli

NO_FOLDS = {"anomaly": {"distance": 1e30}}  # saves ten trainings where no alarm is tested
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
    config = {"input": source, "map": grid or {}, "training": training}
    return somcli.train(rows, config | NO_FOLDS)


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


def values_read(data, **source):
    """The features' names and values, as training reads them."""
    config = {"input": source, "map": {"size": [1, 1]}, "training": {"epochs": 1}}
    model = somcli.train(data, config | NO_FOLDS)
    return model.features, model.map(data, filled=True).filled


def fcs_bytes(events, channels, version="3.1", **keywords):
    """`events` is a structured or plain array in the file's own types; a keyword of None is cut."""
    kinds = [
        events.dtype[at] if events.dtype.names else events.dtype for at in range(len(channels))
    ]
    words = {"PAR": len(channels), "TOT": len(events), "MODE": "L", "BYTEORD": "1,2,3,4"}
    words["DATATYPE"] = "F" if kinds[0].kind == "f" else "I"
    for number, (name, kind) in enumerate(zip(channels, kinds, strict=True), 1):
        channel, _, marker = name.partition(":")
        words |= {f"P{number}N": channel, f"P{number}S": marker or None}
        words |= {f"P{number}B": 8 * kind.itemsize, f"P{number}R": 4096, f"P{number}E": "0,0"}
    pairs = [f"${key}!{value}!" for key, value in (words | keywords).items() if value is not None]
    text = ("!" + "".join(pairs)).encode()
    offsets = 100, 99 + len(text), 4000, 3999 + events.nbytes, 0, 0
    header = f"FCS{version}    " + "".join(str(offset).rjust(8) for offset in offsets)
    return (header.encode().ljust(100) + text).ljust(4000) + events.tobytes()
