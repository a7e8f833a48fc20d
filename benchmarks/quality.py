"""How good the default map is on held-out rows, and what it costs."""

import numpy as np
from scipy.spatial import KDTree

import somcli
from benchmarks.common import best_of, geometric_mean, real_file, standard_rows, table
from benchmarks.workloads import Workload, generate

_RADII = (0.3, 0.38, 0.45, 0.52, 0.6, 0.8, 1.1)
MARKERS = ["CD8", "TCRyd", "TCRb", "NK1/1", "CD4", "CD19", "CD3"]
_FILES = {
    "ff_preprocessed.fcs": {"columns": MARKERS},
    "AirQualityUCI.csv": {"missing": -200, "exclude": "NMHC(GT)"},
    "SDSS_MGS.test": {"exclude": ["zs", "e*"]},
    "letter-recognition.data": {},
    "world_cities.csv": {"columns": ["lat", "long"]},
    # These played no part in choosing the constants.
    "mslp_ei.nc": {},
    "yeast_cellcycle.csv": {},
    "ex.dat": {},
    "us_airports.csv": {"columns": ["latitude", "longitude"]},
    "macsquant30.fcs": {"arcsinh": 5},
}


def _sets():
    for name, source in _FILES.items():
        if path := real_file(name):
            yield name, standard_rows(path, **source)
    yield "curved clusters, 32 features", generate(Workload(20_000, 32, (0, 0), 6), 7)
    yield "curved clusters, 8 features", generate(Workload(300_000, 8, (0, 0), 3), 7)
    yield "uniform noise, 50 features", generate(Workload(30_000, 50, (0, 0), 0), 7)


def _measures(model, rows, neighbours):
    """Both errors, and the share of a row's nearest rows that lie on its node or one beside it."""
    score, places = model.score(rows), model.positions[model.map(rows).node]
    near = np.linalg.norm(places[:, None] - places[neighbours], axis=2) < 1.01
    return score["quantization_error"], score["topographic_error"], near.mean()


def quality():
    headings = "QE", "TE", "Textbook TE", "Share", "Neighbours kept", "Textbook's"
    row, shares = table("The default map on held-out rows", "Data", *headings), []
    for name, rows in _sets():
        rows = np.random.default_rng(0).permutation(rows)
        cut = len(rows) * 2 // 3
        seen, new = rows[:cut], rows[cut:][:10_000]
        neighbours, config = KDTree(new).query(new, 11)[1][:, 1:], {"input": {"scale": "none"}}
        model = somcli.train(seen, config)
        config["map"] = {"size": model.shape}
        schedules = ({"training": {"epochs": 40, "radius": {"end": end}}} for end in _RADII)
        curve = sorted(
            _measures(somcli.train(seen, config | s), new, neighbours) for s in schedules
        )
        qe, te, kept = _measures(model, new, neighbours)
        errors, *rest = np.array(curve).T
        their_te, their_kept = (np.interp(qe, errors, values) for values in rest)
        shares.append(te / their_te)
        row(
            name,
            qe,
            *(f"{x:.3f}" for x in (te, their_te)),
            *(f"{x:.2f}" for x in (shares[-1], kept, their_kept)),
        )
    print(f"\nGeometric mean of the shares: {geometric_mean(shares):.2f}")


def passes():
    row = table("Training with no config", "Rows x features", "Train, s", "Map, s", "Passes")
    for count, features in (
        (10**5, 2),
        (10**5, 8),
        (10**5, 200),
        (10**5, 32),
        (10**6, 32),
        (10**7, 32),
    ):
        rows = generate(Workload(count, features, (0, 0), min(features, 6)), 11)
        train, model = best_of(lambda rows=rows: somcli.train(rows), 5, 5)
        place = best_of(lambda rows=rows, model=model: model.map(rows), 5, 5)[0]
        row(f"{count:,} x {features}", train, place, f"{train / place:.1f}")
