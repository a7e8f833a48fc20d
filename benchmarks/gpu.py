"""--device cuda beside fastersom on the same card, from host memory."""

import json
import sys

import numpy as np

import somcli
from benchmarks.common import (
    FOLDER,
    SOMCLI,
    best_of,
    command_time,
    fastersom_for,
    rows_of,
    setting,
    table,
)
from benchmarks.workloads import LARGE_WORKLOADS, WORKLOADS


def main():
    import torch

    row = table(
        f"Batch training on one {torch.cuda.get_device_name()}, seconds",
        *("Workload", "fastersom", "somcli GPU", "Ratio", "somcli CPU", "Same weights"),
    )
    for name, workload in (WORKLOADS | {"atlas": LARGE_WORKLOADS["atlas"]}).items():
        row(name, *_compare(rows_of(name), workload.grid))

    config = setting(LARGE_WORKLOADS["atlas"].grid, sampling="all")
    config["input"]["path"] = "atlas.npy"
    (FOLDER / "atlas.yaml").write_text(json.dumps(config))
    seconds = command_time(*SOMCLI, "train", "atlas.yaml", "--force", "--device", "cuda", times=2)
    print(f"\nThe whole command on atlas: {seconds:.1f} s")


def _compare(rows, grid):
    config = setting(grid, sampling="all")
    ours, model = best_of(lambda: somcli.train(rows, config, device="cuda"), 6, 20)
    theirs, _ = best_of(lambda: fastersom_for(grid, "cuda").fit(rows), 6)
    cpu, same = best_of(lambda: somcli.train(rows, config), 3)
    return theirs, ours, f"{theirs / ours:.2f}x", cpu, np.array_equal(model.weights, same.weights)


if __name__ == "__main__":
    sys.exit(main())
