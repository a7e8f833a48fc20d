"""The alarm's promise on new rows, and scaling that survives real columns."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import somcli
from somcli.errors import InputError


def mean_alarm_rate(make, rows, seeds=8):
    rates = []
    for rng in map(np.random.default_rng, range(seeds)):
        rates.append(somcli.train(make(rng, rows)).map(make(rng, 4000)).anomaly.mean())
    return np.mean(rates)


@pytest.mark.parametrize(("rows", "width"), [(100, 2), (100, 10), (100, 300), (500, 50), (4000, 5)])
def test_one_in_a_hundred_new_rows_is_flagged(rows, width):
    assert 0.005 < mean_alarm_rate(lambda rng, n: rng.normal(size=(n, width)), rows) < 0.02


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_and_one_in_a_hundred_incomplete_rows(share, rng):
    def make(rows, share):
        values = rng.normal(size=(rows, 2)) @ mixing + rng.normal(0, 0.3, (rows, 8))
        return np.where(
            (rng.random((rows, 1)) < share) & (rng.random((rows, 8)) < 0.3), np.nan, values
        )

    mixing = rng.normal(size=(2, 8))
    found = somcli.train(make(2000, share)).map(make(8000, 1))
    assert 0.004 < found.anomaly[(found.missing > 0) & (found.missing < 6)].mean() < 0.02


def test_and_one_in_a_hundred_rows_of_a_log():
    def log(rng, rows):
        return lfilter([1], [1, -0.95], rng.normal(size=(rows + 100, 6)), axis=0)[100:]

    assert 0.003 < mean_alarm_rate(log, 1500) < 0.025


def test_rows_sorted_by_class_are_no_log():
    rows, kind = datasets.make_blobs(6000, 6, centers=30, random_state=0)
    model = somcli.train(rows[:3000][np.argsort(kind[:3000])])
    assert 0.005 < model.map(rows[3000:]).anomaly.mean() < 0.02


def test_a_row_that_lacks_most_is_not_normal(shell, rng):
    shell.write_rows("data.csv", rng.normal(size=(500, 8)))
    shell.model("data.csv")
    shell.write("new.csv", "f0,f1,f2,f3,f4,f5,f6,f7,x\n0,,,,,,,,1\n0,0,0,0,0,0,0,,1\n,,,,,,,,1\n")
    found = [(row["anomaly"], row["missing"]) for row in shell.table("map", "new.csv")]
    assert found == [("1", "7"), ("0", "1"), ("", "8")]


@pytest.mark.parametrize(("constant", "changed"), [(0, 1e-9), (5e-7, 6e-7), (101325, 101326)])
def test_a_change_in_a_constant_column(constant, changed, rng):
    model = somcli.train(
        {"a": rng.normal(size=300), "b": rng.normal(size=300), "c": [constant] * 300}
    )
    found = model.map({"a": [0, 0], "b": [0, 0], "c": [constant, changed]}, culprit=True)
    assert (found.anomaly.tolist(), found.culprit[1], found.missing[1]) == ([False, True], "c", 0)
    assert found.node[0] == found.node[1] or found.distance[1] > model.anomaly_threshold


def test_a_file_unlike_the_training_data_is_named(shell, rng):
    shell.model(shell.write_rows("data.csv", rng.normal(size=(500, 4))))
    shell.write_rows("same.csv", rng.normal(size=(500, 4)))
    shell.write_rows("other.csv", rng.normal(size=(500, 4)) * [1, 1, 1, 10])
    for command in "map", "score":
        said = shell(command, "same.csv", "other.csv").stderr
        assert "other.csv as a whole is unlike" in said
        assert "same.csv as" not in said
    assert json.loads(shell("score", "other.csv", "--json").stdout)["anomaly_share"] > 0.5


@pytest.mark.parametrize("training", [{}, {"epochs": 10}, {"algorithm": "online"}])
@pytest.mark.parametrize("wild", [[9999], [1e20, -3e4, 5e7], [1e300] * 3])
def test_wild_cells_neither_flatten_nor_drag_and_are_flagged(wild, training):
    rows, truth = datasets.make_blobs(600, centers=[[0, 0], [10, 0], [20, 0]], random_state=0)
    rows[: len(wild), 0] = wild
    model = somcli.train(rows, {"training": training})
    found = model.map(rows, culprit=True)
    assert np.abs(model.weights).max() < 25
    assert adjusted_rand_score(truth, model.cluster().ravel()[found.node]) > 0.97
    assert found.anomaly[: len(wild)].all()
    assert set(found.culprit[: len(wild)]) == {"c1"}
    assert np.array_equal(np.bincount(found.node, minlength=model.hits.size), model.hits.ravel())


def test_a_row_of_nothing_but_wild_cells_keeps_a_node(rng):
    values = np.append(rng.normal(size=200), 1e12)
    found = somcli.train(values).map(values)
    assert found.node[-1] == found.node[values[:-1].argmax()]
    assert found.anomaly[-1]


def test_clean_columns_get_z_scores_and_zscore_stays_the_textbooks(rng):
    rows = rng.lognormal(size=(2000, 4)) * [1, 10, 100, 1e4]
    textbook = {"input": {"scale": "zscore"}}
    assert np.array_equal(somcli.train(rows).weights, somcli.train(rows, textbook).weights)
    rows[0, 0] = 1e9
    assert somcli.train(rows, textbook).weights[..., 0].max() > 1e7


def test_features_in_one_unit_share_a_scale(rng):
    vector = rng.normal(size=(500, 3)) * [1, 10, 100]
    model = somcli.train({"v": vector, "x": rng.normal(size=500)})
    middle = {"v": np.array([[0, 0, 0.0], [30, 0, 0]]), "x": [0, 0]}
    assert not model.map(middle).anomaly.any()
    assert somcli.train(vector).map(middle["v"]).anomaly[1]


@pytest.mark.parametrize(("code", "share"), [(-200, 0.05), (-200, 0.9), (99, 0.01), (-999.9, 0.2)])
def test_a_code_for_missing_is_refused_until_it_is_settled(code, share, shell, rng):
    frame = pd.DataFrame({"a": rng.normal(20, 3, 3000).round(2), "b": rng.normal(size=3000)})
    frame.loc[rng.random(3000) < share, "a"] = code
    frame.to_csv("data.csv", index=False)
    message = shell.refusal("train", shell.config("data.csv"))
    assert all(words in message for words in (f"{code} in 'a'", "input.missing"))
    for missing, is_kept in ([code], False), ([], True):
        model = somcli.train("data.csv", {"input": {"missing": missing}})
        assert (np.abs(model.weights[..., 0] - 20).max() > 30) == is_kept
    assert yaml.safe_load(somcli.suggest_config("data.csv"))["input"]["missing"] == [code]
    with pytest.raises(InputError, match=str(code)):
        somcli.train(frame.to_numpy(np.float32))


@pytest.mark.parametrize("step", [{"derive": {"d": "a - b"}, "columns": "d"}, {"window": {}}])
def test_a_code_is_found_before_arithmetic_hides_it(step, rng):
    table = {
        "a": np.where(rng.random(900) < 0.03, 99, rng.normal(22, 1, 900)),
        "b": rng.random(900),
    }
    with pytest.raises(InputError, match="99 in 'a'"):
        somcli.train(table, {"input": step})


def test_zeros_and_two_valued_columns_are_values(rng):
    flags = rng.random(1000) < 0.02
    table = {"a": np.where(rng.random(1000) < 0.3, 0, rng.normal(500, 5, 1000)), "b": flags * 999}
    table["steps"] = np.where(flags, 77, rng.normal(76, 0.01, 1000))
    table["scaled"] = np.where(flags, -0.174, rng.normal(5, 0.3, 1000))
    assert somcli.train(table).map(table).anomaly.mean() < 0.06


def test_init_proposes_and_its_config_trains(shell, rng):
    table = {"stamp": 1.7e9 + 60 * np.arange(400), "income": rng.lognormal(9, 1.2, 400)}
    table |= {"region": rng.integers(1, 6, 400), "rating": rng.integers(1, 6, 400)}
    table |= {"claims": rng.lognormal(3, 1.5, 400) * (rng.random(400) < 0.7)}
    pd.DataFrame(table).to_csv("data.csv", index=False)
    text = shell("init", "data.csv").stdout
    given = yaml.safe_load(text)["input"]
    assert (given["log"], given["categorical"], list(given["arcsinh"])) == (
        ["income"],
        ["region"],
        ["claims"],
    )
    assert "stamp" not in given["columns"]
    assert "# categorical: [region, rating]" in text
    shell("train", shell.write("config.yaml", text))
    assert "region=3" in somcli.load("som.h5").features


def test_the_promise_holds_for_each_count_of_gaps(rng):
    def make(rows):
        return np.where(rng.random((rows, 6)) < 0.4, np.nan, rng.normal(size=(rows, 6)))

    found = somcli.train(make(6000)).map(make(40_000))
    rates = [found.anomaly[found.missing == count].mean() for count in range(1, 5)]
    assert 0.003 < min(rates) < max(rates) < 0.025
