"""--device cuda beside fastersom on the same card, from host memory."""

import json
import sys
from functools import partial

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
from benchmarks.workloads import LARGE_WORKLOADS, WORKLOADS, Workload, generate


def main():
    import fastersom
    import torch

    card = torch.cuda.get_device_name()
    columns = "fastersom, s", "somcli, s", "Ratio", "On the CPU, s", "Same weights"
    row = table(f"Ten epochs over every row, on one {card}", "Workload", *columns)
    for name, workload in (WORKLOADS | {"atlas": LARGE_WORKLOADS["atlas"]}).items():
        config, peer = setting(workload.grid, sampling="all"), partial(fastersom_for, workload.grid)
        row(name, *_compare(rows_of(name), config, peer))
    row = table("Both on their defaults", "Workload", *columns)
    for name, workload in WORKLOADS.items():
        config, peer = (
            {"map": {"size": list(workload.grid)}},
            partial(fastersom.SOM, *workload.grid),
        )
        row(name, *_compare(rows_of(name), config, peer))

    row = table("Large jobs", "Job", "Seconds")
    uniform = setting((64, 64), sampling="all")
    uniform["map"]["topology"] = "hexagonal"
    rows = generate(Workload(10_000_000, 50, (64, 64), 0))
    row("1e7 x 50 uniform, 64 x 64 hexagonal, ten full epochs", _on_card(rows, uniform)[0])
    row(
        "atlas on 1,024 x 1,024, defaults",
        _on_card(rows_of("atlas"), {"map": {"size": [1024, 1024]}})[0],
    )

    config = setting(LARGE_WORKLOADS["atlas"].grid, sampling="all")
    config["input"]["path"] = "atlas.npy"
    (FOLDER / "atlas.yaml").write_text(json.dumps(config))
    seconds = command_time(*SOMCLI, "train", "atlas.yaml", "--force", "--device", "cuda", times=2)
    print(f"\nThe whole command on atlas: {seconds:.1f} s")


def _on_card(rows, config):
    """The first run compiles, so there are always two."""
    train = partial(somcli.train, rows, config, device="cuda")
    train()
    return best_of(train, 5, 10)


def _compare(rows, config, peer):
    ours, model = _on_card(rows, config)
    theirs, _ = best_of(lambda: peer(device="cuda").fit(rows), 6)
    cpu, same = best_of(lambda: somcli.train(rows, config), 3)
    return theirs, ours, f"{theirs / ours:.2f}x", cpu, np.array_equal(model.weights, same.weights)


if __name__ == "__main__":
    sys.exit(main())
