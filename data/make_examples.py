"""Writes the examples' data. The seeds are fixed, so the files never change."""

import sys
from pathlib import Path

import numpy as np

DISC_CENTRES = np.array([[10, 40], [35, 35], [5, 5], [40, 10]])


def discs(rng):
    turn, radius = rng.uniform(0, 2 * np.pi, 400), 5 * np.sqrt(rng.random(400))
    offsets = radius[:, None] * np.stack([np.cos(turn), np.sin(turn)], axis=1)
    return "x,y", np.tile(DISC_CENTRES, (100, 1)) + offsets


def square(rng):
    return "x,y", rng.uniform(0, 100, (2000, 2))


def colours(rng):
    return "red,green,blue", rng.random((1000, 3))


def closed_curve(rng):
    turn = rng.uniform(0, 2 * np.pi, 600)
    radius = 1 + 0.3 * np.cos(3 * turn) + rng.normal(0, 0.02, 600)
    return "x,y", radius[:, None] * np.stack([np.cos(turn), np.sin(turn)], axis=1)


def globe(rng):
    points = rng.standard_normal((4000, 3))
    return "x,y,z", points / np.linalg.norm(points, axis=1, keepdims=True)


def true_surface(x, y):
    return np.sin(2 * x) * np.cos(y)


def noisy_surface(rng):
    x, y = rng.uniform(-2, 2, (2, 3000))
    return "x,y,z", np.stack([x, y, true_surface(x, y) + rng.normal(0, 0.3, 3000)], axis=1)


def write_all(folder):
    for seed, make in enumerate([discs, square, colours, closed_curve, globe, noisy_surface]):
        header, rows = make(np.random.default_rng(seed))
        np.savetxt(folder / f"{make.__name__}.csv", rows, "%.4f", ",", header=header, comments="")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
