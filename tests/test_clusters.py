"""The default clusters, their names and their descriptions."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import somcli
from tests.conftest import ROOT


def clustered(rows, k=None, method=None, **config):
    model = somcli.train(rows, config)
    return model.cluster(k, method).ravel()[model.map(rows).node], model.clusters.how


SHAPES = {
    "moons": lambda: datasets.make_moons(1500, noise=0.06, random_state=5),
    "circles": lambda: datasets.make_circles(2000, noise=0.04, factor=0.5, random_state=5),
    "lopsided": lambda: datasets.make_blobs(
        [6000, 1500, 40], centers=9 * np.eye(3), random_state=5
    ),
    "many": lambda: datasets.make_blobs(5000, 8, centers=24, random_state=5),
    "wide": lambda: datasets.make_blobs(300, 100, cluster_std=6, random_state=5),
}


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_stay_whole_and_small_clusters_survive(shape, is_given):
    rows, truth = SHAPES[shape]()
    found, how = clustered(rows, len(set(truth)) if is_given else None)
    assert (how["method"], how["k"]) == ("graph", len(set(truth)))
    assert adjusted_rand_score(truth, found) > 0.98


@pytest.mark.parametrize("method", ["graph", "umatrix"])
@pytest.mark.parametrize("shape", [(80, 3), (500, 1), (500, 2), (1000, 4), (3000, 10), (1000, 60)])
def test_a_gaussian_is_one_cluster(shape, method, rng):
    assert clustered(rng.normal(size=shape), None, method)[1]["k"] == 1


def test_five_distinct_rows_are_five_clusters(rng):
    truth = rng.integers(5, size=400)
    found, how = clustered(np.eye(5)[truth])
    assert (adjusted_rand_score(truth, found), how["weak"]) == (1, False)


@pytest.mark.parametrize("k", [None, 2])
def test_a_stray_row_is_no_cluster(k, rng):
    rows = rng.normal(size=(400, 3))
    rows[7] = 14
    found, how = clustered(rows, k)
    assert np.bincount(found).min() > 5
    assert how["weak"] or k is None


def test_a_map_of_more_nodes_than_rows():
    rows, truth = datasets.make_blobs(6000, centers=9 * np.eye(4), random_state=0)
    found, _ = clustered(rows, map={"size": [120, 120]})
    assert adjusted_rand_score(truth, found) > 0.98


def test_models_without_links(shell):
    rows, truth = datasets.make_blobs(900, centers=12 * np.eye(3), random_state=0)
    somcli.train(rows, {"input": {"scale": "none"}}).export("map.cod")
    imported = somcli.import_map("map.cod")
    found = imported.cluster(3).ravel()[imported.map(rows).node]
    assert adjusted_rand_score(truth, found) > 0.98
    for path in (ROOT / "tests" / "models").glob("*1*.h5"):
        shutil.copy(path, "old.h5")
        assert json.loads(shell("cluster", "-m", "old.h5", "-k", 2, "--json").stdout)["k"] == 2


@pytest.fixture
def customers(shell, rng):
    kind = np.repeat([0, 1, 2], [300, 200, 100])
    frame = pd.DataFrame(
        {
            "milk": rng.normal(100, 5, 600) * np.array([1, 1, 4])[kind],
            "balance": rng.normal(0, 1, 600) + np.array([0, -9, 0])[kind],
            "age": rng.normal(40, 1, 600) * np.array([1, 2, 1])[kind],
            "town": np.where((kind == 2) & (rng.random(600) < 0.8), "Oslo", "Bern"),
            "channel": np.where(kind == 1, 2, 1),
        }
    )
    frame.to_csv("data.csv", index=False)
    shell.model("data.csv", input={"columns": ["milk", "balance"]}, clusters={})
    return frame.assign(cluster=somcli.load("som.h5").map("data.csv").cluster)


def test_describe(customers, shell):
    lines = shell("describe", "data.csv").stdout.splitlines()
    rich, indebted = customers.cluster[599], customers.cluster[300]
    own = customers[customers.cluster == rich]
    assert lines[rich].startswith(
        f"Cluster {rich}: 100 rows (17%). milk {own.milk.median() / customers.milk.median():.2g}x "
        "the overall median"
    )
    assert f"{(own.town == 'Oslo').mean():.0%} town Oslo" in lines[rich]
    assert all(words in lines[indebted] for words in ("balance low", "age 2x", "100% channel 2"))

    found = json.loads(shell("describe", "data.csv", "--by", "town", "--json").stdout)
    assert {g["group"]: g["rows"] for g in found["groups"]} == dict(customers.town.value_counts())
    assert found["groups"][1]["numbers"][0]["median"] == pytest.approx(
        customers.milk[customers.town == "Oslo"].median()
    )


def test_names_merge_clusters_and_reach_every_table(customers, shell):
    shell.write("names.csv", "Cluster;Name\n0;=big\n2;=big\n1;small\n")
    shell("cluster", "--rename", "names.csv")
    rows = pd.DataFrame(shell.table("map", "data.csv"))
    assert rows.cluster_name.tolist() == ["small" if c == 1 else "'=big" for c in customers.cluster]
    assert set(rows.cluster) == {"0", "1"}
    assert [row["cluster_name"] for row in shell.table("summarize", "data.csv")] == [
        "'=big",
        "small",
    ]
    assert "Cluster 1 (small)" in shell("describe", "data.csv").stdout
    shell(
        "cluster",
        "-k",
        3,
        "--rename",
        shell.write("odd.csv", "cluster,name\n0,1\n"),
        "-o",
        "odd.h5",
    )
    assert somcli.load("odd.h5").clusters.names == ["1", "cluster 1", "2"]
    shell.write("wrong.csv", "cluster,name\n7,x\n")
    assert "from 0 to 1" in shell.refusal("cluster", "--rename", "wrong.csv")
