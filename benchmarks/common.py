"""Timing, data files and tables for the benchmarks."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import somcli
from benchmarks.workloads import LARGE_WORKLOADS, WORKLOADS, generate

FOLDER = Path("build/bench").resolve()
SOMCLI = [sys.executable, "-m", "somcli"]


def rows_of(name):
    path = FOLDER / f"{name}.npy"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path, generate((WORKLOADS | LARGE_WORKLOADS)[name]))
    return np.load(path)


def setting(grid, **training):
    """Rectangular, Gaussian, from samples, the radius from a quarter of the side to 0.5."""
    length = {} if "steps" in training else {"epochs": 10}
    radius = {"start": max(min(grid) / 4, 0.5), "end": 0.5}
    return {
        "input": {"scale": "none"},
        "map": {"topology": "rectangular", "size": list(grid)},
        "training": {"init": "samples", "radius": radius, **length, **training},
    }


def fastersom_for(grid, device="cpu"):
    import fastersom

    sigmas = {"sigma_initial": min(grid) / 4, "sigma_final": 0.5}
    return fastersom.SOM(*grid, n_epochs=10, init="sample", random_state=0, device=device, **sigmas)


def best_of(work, times=3, enough=10.0):
    """The shortest time and the last result. It stops early once `enough` seconds are spent."""
    seconds = []
    while len(seconds) < times and sum(seconds) < enough:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run(*command, **variables):
    options = {
        "env": os.environ
        | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": ""}
        | variables
    }
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, cwd=FOLDER, **options
    )


def command_time(*command, times=5):
    return best_of(lambda: run(*command), times)[0]


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def alone(function, *arguments):
    """Runs in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def ratios_line(ratios):
    return f"{geometric_mean(ratios):.1f}x, from {min(ratios):.1f} to {max(ratios):.1f}"


def real_file(name):
    """None without SOMCLI_REAL_DATA. It may lie at any depth there, or in more-data beside it."""
    folder = os.environ.get("SOMCLI_REAL_DATA")
    folders = [Path(folder), Path(folder).with_name("more-data")] if folder else []
    return next((path for folder in folders for path in folder.rglob(name)), None)


def standard_rows(path, **source):
    """A file's rows as z-scores, for peers that take only arrays."""
    config = {"input": source, "map": {"size": [1, 1]}, "training": {"epochs": 1}}
    model = somcli.train(path, config)
    rows = model.map(path, filled=True).filled
    rows = rows[~np.isnan(rows).any(axis=1)]
    return ((rows - rows.mean(0)) / np.where(rows.std(0) > 0, rows.std(0), 1)).astype(np.float32)


def table(title, *columns):
    """Prints a Markdown table's head, and returns a function that prints a row."""

    def row(*cells):
        text = (
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 1000
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        print("| " + " | ".join(text) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
    return row
