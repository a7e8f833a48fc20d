"""The recipes of docs/recipes.md, run as written, and every real file as it is."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import adjusted_rand_score

import somcli
from somcli.errors import InputError
from tests.conftest import ROOT


@pytest.fixture
def recipe(shell, real_data):
    for path in real_data.glob("*/*"):
        (shell.folder / path.name).symlink_to(path)

    def run(heading):
        page = (ROOT / "docs" / "recipes.md").read_text()
        section = page.split(f"\n## {heading}")[1].split("\n## ")[0]
        for config, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", section, re.DOTALL):
            shell.write(name, config)
        script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        done = subprocess.run(["bash", "-euc", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_cytometry(recipe):
    recipe("Cytometry")
    gates, cells = pd.read_csv("68983_gatingResult.csv", header=None)[0], pd.read_csv("cells.csv")
    counts = pd.crosstab(cells.cluster, gates).drop(columns="Unlabeled")
    assert counts.max(axis=1).sum() / counts.sum().sum() >= 0.98
    assert pd.read_csv("clusters.csv")["count"].tolist() == np.bincount(cells.cluster).tolist()


def test_redshifts(recipe):
    assert json.loads(recipe("Redshifts").stdout)["rmse"] <= 0.024


def test_climate(recipe):
    recipe("Climate")
    dates, composites = pd.read_csv("dates.csv"), xr.load_dataset("composites.nc")
    field = xr.load_dataset("ncep_mslp_2015.nc").mslp
    assert np.array_equal(pd.to_datetime(dates.time), field.time)
    assert composites["share"].values.ravel() == pytest.approx(np.bincount(dates.node) / 604)
    np.testing.assert_allclose(
        composites.mslp_mean[1, 2], field[dates.node.values == 6].mean("time"), rtol=1e-5
    )


def test_monitoring(recipe):
    recipe("Monitoring")
    shares = pd.read_csv("states.csv").pivot(index="cluster", columns="file", values="share")
    faulty = shares[shares["ex_fts.dat"] > 0].sum()
    assert faulty["ex_ndy.dat"] == 0
    assert faulty["ex_fdy.dat"] > 0.2


def test_clustering(recipe):
    recipe("Clustering")
    for name in "atom", "chainlink", "hepta", "tetra":
        found = pd.read_csv(f"{name}_clusters.csv")
        assert adjusted_rand_score(found["class"], found.cluster) >= 0.95, name


def test_tours(recipe):
    lengths = re.findall(r"Path length: (\S+)", recipe("Tours").stderr)
    assert np.all(np.array(lengths, float) <= [1.05 * 9352, 1.06 * 79114])


def test_sompaks_published_result(real_data):
    def train(init, steps, rate, radius, seed):
        training = {
            "algorithm": "online",
            "neighborhood": "bubble",
            "init": init,
            "steps": steps,
            "seed": seed,
        }
        training["learning_rate"] = {"start": rate, "end": 0, "decay": "linear"}
        training["radius"] = {"start": radius, "end": 1, "decay": "linear"}
        config = {"input": {"scale": "none"}, "map": {"size": [8, 12]}, "training": training}
        return somcli.train(real_data / "sompak" / "ex.dat", config)

    maps = [
        train(train("uniform", 1000, 0.05, 10, seed), 10_000, 0.02, 3, seed) for seed in range(5)
    ]
    assert np.median([model.quantization_error for model in maps]) <= 3.7


def test_every_file_trains_and_maps_with_the_defaults(real_data):
    shapes = {}
    for path in real_data.glob("*/*"):
        if path.name == "SDSS_MGS.train":
            with pytest.raises(
                InputError, match="the header names 18 columns, but the rows have 19"
            ):
                somcli.train(path)
        elif path.suffix != ".tsp" and "gating" not in path.name:
            model = somcli.train(path)
            nodes = model.map(path).node
            assert np.array_equal(
                np.bincount(nodes[nodes >= 0], minlength=model.hits.size), model.hits.ravel()
            )
            assert model.topographic_error <= 0.15, path.name
            shapes[path.name] = len(nodes), len(model.features)
    assert (
        shapes.items()
        >= {
            "AirQualityUCI.csv": (9357, 13),
            "wholesale_customers.csv": (440, 8),
            "penguins-raw.csv": (344, 6),
            "ostia_monthly.nc": (54, 18 * 432 - 2055),
            "mnist_5k.csv.gz": (5000, 785),
        }.items()
    )
