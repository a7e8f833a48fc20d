"""Sizes taken from real uses of SOMs, with rows from a seeded generator."""

from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    rows: int
    features: int
    grid: tuple[int, int]
    latent: int  # intrinsic dimension of each cluster; 0 gives uniform noise with no structure


WORKLOADS = {
    "cytometry": Workload(1_000_000, 32, (10, 10), 6),
    "pixels": Workload(480_000, 34, (30, 30), 6),
    "galaxies": Workload(200_000, 8, (75, 150), 3),
    "embeddings": Workload(60_000, 768, (20, 20), 24),
    "noise": Workload(100_000, 100, (50, 50), 0),
}
LARGE_WORKLOADS = {
    "atlas": Workload(5_000_000, 60, (200, 200), 6),  # for a GPU
    "cohort": Workload(20_000_000, 32, (10, 10), 6),  # for streaming
}


def generate(workload: Workload, seed: int = 0) -> np.ndarray:
    """Curved clusters of unequal size plus noise in every feature, as float32."""
    rng = np.random.default_rng(seed)
    n, d, _, latent = workload
    if latent == 0:
        return rng.random((n, d), dtype=np.float32)
    clusters = 24
    member = rng.choice(clusters, n, p=rng.dirichlet(np.full(clusters, 0.8)))
    x = 0.25 * rng.standard_normal((n, d), dtype=np.float32)
    for c in range(clusters):
        rows = np.flatnonzero(member == c)
        basis = rng.standard_normal((latent, d)) / np.sqrt(latent)
        spread = np.tanh(rng.standard_normal((len(rows), latent)) @ basis)
        x[rows] += (rng.standard_normal(d) + spread).astype(np.float32)
    return x
