"""Learning from new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import somcli
from tests.helpers import LATTICES, METRICS


@pytest.fixture
def frame():
    rows, kind = datasets.make_blobs(3300, 5, centers=4, random_state=1)
    table = pd.DataFrame(rows * [1, 10, 100, 1, 1], columns=list("abcde"))
    return table.assign(kind=np.array(list("wxyz"))[kind], y=rows[:, 0] * rows[:, 1])


ROLES = {"label": "kind", "target": "y"}


def test_the_layout_and_the_answers_carry_on(frame, shell):
    frame[:3000].to_csv("old.csv", index=False)
    frame[3000:].to_csv("new.csv", index=False)
    shell.model("old.csv", input=ROLES, clusters={})
    shell("update", "new.csv", "-o", "newer.h5")
    old, newer = somcli.load("som.h5"), somcli.load("newer.h5")
    before, after = old.map("old.csv"), newer.map("old.csv")
    assert np.mean(before.node == after.node) > 0.9
    assert np.array_equal(old.clusters.of_node, newer.clusters.of_node)
    added = np.bincount(newer.map("new.csv").node, minlength=old.hits.size)
    assert np.array_equal(newer.hits.ravel(), old.hits.ravel() + added)
    assert (
        newer.labels.counts.sum(axis=0).tolist() == frame.kind.value_counts().sort_index().tolist()
    )
    assert np.nansum(newer.target.mean * newer.target.counts) == pytest.approx(frame.y.sum())
    scores = [model.score("new.csv") for model in (old, newer)]
    assert all(scores[1][name] < scores[0][name] for name in ("quantization_error", "rmse"))
    assert newer.cluster().max() == 3
    shell("update", "new.csv")
    assert somcli.load("som.h5").rows == 3300


@pytest.mark.parametrize(
    ("name", "metric"),
    [*zip(LATTICES, ["euclidean"] * 9, strict=True), *zip(["ring"] * 5, METRICS, strict=True)],
)
def test_on_every_map_and_with_no_answers_in_the_new_rows(name, metric, frame):
    config = {"input": ROLES, "map": LATTICES[name], "training": {"metric": metric}}
    old = somcli.train(frame[:3000], config)
    newer = old.update(
        frame[3000:][list("edcba")].mask(frame[3000:].a > 5).fillna({"a": 0, "b": 9, "c": 1})
    )
    assert np.mean(old.map(frame).label == newer.map(frame).label) > 0.99
    assert (old.rows, newer.rows) == (3000, 3300)


def test_a_new_kind_of_row_gets_nodes_and_its_class(frame):
    old = somcli.train(frame, {"input": ROLES})
    novel = frame[frame.kind == "w"].assign(d=lambda rows: rows.d + 30, kind="a new one")
    newer = old.update(novel[::2])
    assert old.map(novel[1::2]).anomaly.all()
    found = newer.map(novel[1::2])
    assert found.anomaly.mean() < 0.5
    assert np.mean(found.label == "a new one") > 0.95
    assert np.mean(newer.map(frame).label == frame.kind) > 0.97


def test_starting_from_a_model_keeps_its_scaling(frame, shell):
    old = somcli.train(rows := frame[list("abcde")])
    old.save("old.h5")
    other, nodes = rows[rows.a > 0], old.map(rows).node

    def started(start, **source):
        return somcli.train(other, {"input": source, "training": {"init": start, "epochs": 0}})

    for start in old, "old.h5":
        assert np.array_equal(started(start).map(rows).node, nodes)
    assert not np.array_equal(started(old, scale="zscore").map(rows).node, nodes)


def test_wild_cells_codes_and_noisier_targets_in_new_rows(frame, rng):
    old, new = somcli.train(frame[:3000], {"input": ROLES}), frame[3000:].reset_index(drop=True)
    for count in 1, 300:
        newer = old.update(new[:count].assign(b=lambda rows: rows.b.mask(rows.index == 0, 1e20)))
        assert np.abs(newer.weights - old.weights)[..., 1].max() < frame.b.std() / 4
    with pytest.raises(somcli.InputError, match="-9999 in 'a'"):
        old.update(new.assign(a=new.a.mask(new.index < 10, -9999)))
    noisy = frame.assign(y=frame.y + rng.normal(0, 30, len(frame)))
    found = old.update(noisy[:3000]).update(noisy[:3000]).map(noisy[3000:])
    assert np.mean(np.abs(found.estimate - noisy.y[3000:]) < found.estimate_spread) > 0.5
