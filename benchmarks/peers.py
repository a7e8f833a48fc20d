"""The library beside fastersom, MiniSom and NumbaSOM."""

import contextlib
import io
import os
from pathlib import Path

import numpy as np

import somcli
from benchmarks.common import (
    alone,
    best_of,
    fastersom_for,
    geometric_mean,
    peak_megabytes,
    rows_of,
    setting,
    table,
)
from benchmarks.workloads import WORKLOADS

_STEPS = 200_000


def errors_of(weights, rows, grid):
    """Any tool's weights, measured in the one way."""
    config = setting(grid, init=np.asarray(weights, float).reshape(*grid, -1), epochs=0)
    model = somcli.train(rows, config)
    return model.quantization_error, model.topographic_error


def _measure(tool, rows, grid):
    """Seconds to train, seconds to map, peak megabytes and the weights."""
    rows = rows_of(rows) if isinstance(rows, str) else rows
    if tool == "fastersom":
        seconds, model = best_of(lambda: fastersom_for(grid).fit(rows))
        return seconds, best_of(lambda: model.predict(rows))[0], peak_megabytes(), model.weights_
    seconds, model = best_of(lambda: somcli.train(rows, setting(grid, sampling=tool)), 4)
    return seconds, best_of(lambda: model.map(rows), 4)[0], peak_megabytes(), model.weights


def _compare(title, cases):
    row = table(
        title, "Data", "Tool", "Train, s", "Ratio", "Map, s", "Ratio", "Peak MB", "QE", "TE"
    )
    ratios = {"all": [], "auto": [], "map": []}
    for name, (rows, grid) in cases.items():
        peer = None
        for tool in "fastersom", "all", "auto":
            train, place, peak, weights = alone(_measure, tool, rows, grid)
            peer = peer or (train, place)
            ours = tool != "fastersom"
            quantization, topographic = errors_of(
                weights, rows_of(rows) if isinstance(rows, str) else rows, grid
            )
            times = [train, f"{peer[0] / train:.1f}x" * ours]
            times += ["", ""] if tool == "auto" else [place, f"{peer[1] / place:.1f}x" * ours]
            row(
                "" if ours else name,
                f"somcli, `{tool}`" if ours else tool,
                *times,
                peak,
                f"{quantization:.4g}",
                f"{topographic:.3f}",
            )
            ratios.get(tool, []).append(peer[0] / train)
            ratios["map"] += [peer[1] / place] * (tool == "all")
    print(
        "\nGeometric means: "
        + ", ".join(f"`{k}` {geometric_mean(v):.1f}x" for k, v in ratios.items())
    )


def batch():
    _compare("Batch training and mapping", {name: (name, w.grid) for name, w in WORKLOADS.items()})


def real():
    """SOMCLI_REAL_DATA names a folder that holds the three files, at any depth."""
    from skimage import data, util

    patches = util.view_as_windows(data.astronaut(), (5, 5, 3)).reshape(-1, 75).astype(np.float32)
    pixels = rows_of("pixels")[:123_457, :29]
    cases = {
        "image patches": (patches, (25, 25)),
        "sorted, odd sizes": (pixels[pixels[:, 0].argsort()], (17, 23)),
    }
    files = {
        "mnist_5k.csv.gz": (15, 15),
        "ff_preprocessed.fcs": (10, 10),
        "world_cities.csv": (40, 40),
    }
    for name, grid in files.items() if "SOMCLI_REAL_DATA" in os.environ else ():
        rows = standard_rows(next(Path(os.environ["SOMCLI_REAL_DATA"]).rglob(name)))
        cases[name] = rows.astype(np.float32), grid
    _compare("Other data", cases)


def standard_rows(path):
    """A file's complete rows as z-scores, for peers that take only arrays."""
    model = somcli.train(path, {"map": {"size": [1, 1]}, "training": {"epochs": 1}})
    rows = model._data.pipeline.to_scaled(model.map(path, filled=True).filled)
    return rows[~np.isnan(rows).any(axis=1)]


def _online(tool, name):
    """Steps a second, peak megabytes and the weights."""
    rows, grid = rows_of(name)[:50_000].copy(), WORKLOADS[name].grid
    if tool == "somcli":
        seconds, model = best_of(
            lambda: somcli.train(rows, setting(grid, algorithm="online", steps=_STEPS)), 3, 5
        )
        return _STEPS / seconds, peak_megabytes(), model.weights
    if tool == "MiniSom":
        from minisom import MiniSom

        np.ones(
            3_000_000
        )  # freeing this stops malloc from returning MiniSom's temporaries each step
        peer = MiniSom(*grid, rows.shape[1], sigma=min(grid) / 4, random_seed=0)
        peer.random_weights_init(rows)
        return (
            5000 / best_of(lambda: peer.train(rows, 5000), 1)[0],
            peak_megabytes(),
            peer.get_weights(),
        )
    from numbasom import SOM

    with contextlib.redirect_stdout(io.StringIO()):
        SOM(grid).train(rows, 10)
        seconds, weights = best_of(lambda: SOM(grid).train(rows, 20_000), 2, 3)
    return 20_000 / seconds, peak_megabytes(), weights


def online():
    row = table(
        "Online training", "Data", "Tool", "Steps a second", "somcli's ratio", "Peak MB", "QE", "TE"
    )
    ratios = []
    for name, workload in WORKLOADS.items():
        results = {tool: alone(_online, tool, name) for tool in ("somcli", "MiniSom", "NumbaSOM")}
        for tool, (rate, peak, weights) in results.items():
            errors = errors_of(weights, rows_of(name)[:50_000], workload.grid)
            ratio = f"{results['somcli'][0] / rate:.1f}x" * (tool != "somcli")
            row(
                name * (tool == "somcli"),
                tool,
                rate,
                ratio,
                peak,
                f"{errors[0]:.4g}",
                f"{errors[1]:.3f}",
            )
        ratios.append(results["somcli"][0] / results["MiniSom"][0])
    print(f"\nGeometric mean beside MiniSom: {geometric_mean(ratios):.0f}x")
