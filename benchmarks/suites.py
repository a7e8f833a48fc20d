"""Answers on default settings, beside the usual tools, over public suites of data sets.

Each of these folders holds a file for each set:

- shapes, labelled: .npz with rows `x`, and `labels` for one or more partitions, with 0 for noise.
- outliers: .npz with rows `x`, and `is_outlier`.
- tables: .parquet in random order, whose column `y` is a class, or a target if it is a float.
"""

import logging
import os
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.metrics import adjusted_rand_score, r2_score, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import somcli
from benchmarks.common import table

_TIE = 0.005  # a smaller difference is neither a win nor a loss
_BLANKED = 0.15
_BINS = 5


def _train(data, **source):
    """No value in these sets is a code for a missing one."""
    return somcli.train(data, {"input": {"missing": [], **source}})


def _split(rows):
    cut = len(rows) * 2 // 3
    return rows[:cut], rows[cut:]


def _clusters(path):
    """Scores each tool against the partition that suits it best, less the rows of noise."""
    from lumbermark import Lumbermark

    with np.load(path) as arrays:
        rows, partitions = arrays["x"], arrays["labels"]
    model = _train(rows, scale="none")
    nodes = model.map(rows).node
    unasked = {
        "somcli": model.cluster().ravel()[nodes],
        "HDBSCAN": HDBSCAN(max(5, len(rows) // 100), copy=True).fit_predict(rows),
    }
    scores = {"count open": defaultdict(list), "count given": defaultdict(list)}
    for truth in partitions:
        count, known = int(truth.max()), truth > 0
        asked = {
            "somcli": model.cluster(count).ravel()[nodes],
            "Lumbermark": Lumbermark(count).fit_predict(rows),
            "A Gaussian mixture": GaussianMixture(count, random_state=0).fit_predict(
                rows.astype(float)
            ),
            "k-means": KMeans(count, n_init=3, random_state=0).fit_predict(rows),
        }
        for task, clusterings in ("count open", unasked), ("count given", asked):
            for tool, found in clusterings.items():
                scores[task][tool].append(adjusted_rand_score(truth[known], found[known]))
    return {task: {tool: max(each) for tool, each in of.items()} for task, of in scores.items()}


def _areas(known, new, is_outlier):
    scaler = StandardScaler().fit(known)
    apart, _ = NearestNeighbors().fit(scaler.transform(known)).kneighbors(scaler.transform(new))
    oddness = {
        "somcli": _train(known).map(new)["outlier_score"],
        "Nearest neighbours": apart.mean(axis=1),
        "An isolation forest": -IsolationForest(random_state=0).fit(known).score_samples(new),
    }
    return {tool: roc_auc_score(is_outlier, values) for tool, values in oddness.items()}


def _outliers(path):
    """For new rows, the tools learn from the first half of the normal ones."""
    with np.load(path) as arrays:
        rows, is_outlier = arrays["x"], arrays["is_outlier"]
    is_known = ~is_outlier & (np.cumsum(~is_outlier) <= np.sum(~is_outlier) // 2)
    return {
        "within the training file": _areas(rows, rows, is_outlier),
        "among new rows": _areas(rows[is_known], rows[~is_known], is_outlier[~is_known]),
    }


def _filling(path):
    """Blanks cells of new rows at random, in tables with a fair number of continuous columns."""
    numbers = pd.read_parquet(path).drop(columns="y").select_dtypes("number").dropna()[:3000]
    rows = numbers.to_numpy(float)[:, numbers.nunique() > 5]
    if len(rows) < 150 or not 5 <= rows.shape[1] <= 60:
        return {}
    known, new = _split(StandardScaler().fit_transform(rows))
    is_blank = np.random.default_rng(0).random(new.shape) < _BLANKED
    given = np.where(is_blank, np.nan, new)

    def error(filled):
        """A row with no value at all is left empty, and counts as filled with the means."""
        return np.linalg.norm((np.nan_to_num(filled) - new)[is_blank])

    filled = {
        "somcli": _train(known).map(given, filled=True).filled,
        "`KNNImputer`": KNNImputer().fit(known).transform(given),
    }
    plain = error(known.mean(axis=0))
    return {"blanked cells": {tool: error(each) / plain for tool, each in filled.items()}}


def _answers(known, new):
    """Gives each tool's answers for the new rows, with any probabilities of those answers."""
    is_class, rows, new = known.y.dtype.kind != "f", known.drop(columns="y"), new.drop(columns="y")
    words = list(rows.select_dtypes(exclude="number"))
    found = _train(known, categorical=words, **{"label" if is_class else "target": "y"}).map(new)
    answers = {"somcli": (found.label, found.label_share) if is_class else (found.estimate, None)}
    encoder = ColumnTransformer(
        [("words", OneHotEncoder(handle_unknown="ignore", sparse_output=False), words)],
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    rows, new = encoder.fit_transform(rows), encoder.transform(new)
    forest = RandomForestClassifier if is_class else RandomForestRegressor
    peers = {
        "Nearest neighbours": KNeighborsClassifier(5) if is_class else KNeighborsRegressor(10),
        "A random forest": forest(60, random_state=0, n_jobs=-1),
    }
    for tool, peer in peers.items():
        guesses = peer.fit(rows, known.y).predict(new)
        answers[tool] = guesses, peer.predict_proba(new).max(axis=1) if is_class else None
    return answers


def _predictions(path):
    known, new = _split(pd.read_parquet(path))
    scores = defaultdict(dict)
    for tool, (guesses, shares) in _answers(known, new).items():
        if shares is None:
            score = r2_score(new.y, np.nan_to_num(guesses, nan=known.y.mean()))
        else:
            score = np.mean(guesses.astype(str) == new.y.to_numpy(str))
        scores["accuracy or R²"][tool] = score
    return scores


def _calibration(path):
    """Compares the probability of each answer with how often such answers are right."""
    known, new = _split(pd.read_parquet(path))
    scores = defaultdict(dict)
    for tool, (guesses, shares) in _answers(known, new).items() if new.y.dtype.kind != "f" else ():
        excess = np.nan_to_num(shares) - (guesses.astype(str) == new.y.to_numpy(str))
        bins = np.array_split(excess[np.argsort(shares, kind="stable")], _BINS)
        scores["on average"][tool] = abs(excess.mean())
        scores[f"in each of {_BINS} bins"][tool] = np.mean([abs(part.mean()) for part in bins])
    return scores


# The title, the files, what scores one of them by task and tool, and 1 if more is better.
_SUITES = [
    ("Clusters of shapes: adjusted Rand index", "shapes/*.npz", _clusters, 1),
    ("Clusters of real tables: adjusted Rand index", "labelled/*.npz", _clusters, 1),
    ("Outliers: area under the ROC curve", "outliers/*.npz", _outliers, 1),
    ("Filling: error as a share of the column means'", "tables/*.parquet", _filling, -1),
    ("Predictions on held-out rows", "tables/*.parquet", _predictions, 1),
    ("The gap between probability and accuracy", "tables/*.parquet", _calibration, -1),
]


def _print_suite(title, paths, measure, sign):
    """Prints a row for each task. The best peer is the one with the best mean."""
    by_task = defaultdict(list)
    for path in paths:
        for task, scores in measure(path).items():
            by_task[task].append(scores)
    headings = "somcli", "Best peer", "Difference (range)", "Wins", "Losses", "Other peers"
    row = table(title, "Task", "Sets", *headings)
    for task, sets in by_task.items():
        peers = pd.DataFrame(sets)
        own = peers.pop("somcli")
        means = peers.mean().sort_values(ascending=sign < 0)
        best, *others = (f"{tool} {mean:.3f}" for tool, mean in means.items())
        lead = own - peers[means.index[0]]
        difference = f"{lead.mean():+.3f} ({lead.min():+.2f} to {lead.max():+.2f})"
        record = sum(sign * lead > _TIE), sum(sign * lead < -_TIE)
        name = task[0].upper() + task[1:]
        row(name, len(sets), f"{own.mean():.3f}", best, difference, *record, "; ".join(others))


def suites():
    logging.getLogger("somcli").setLevel(logging.ERROR)
    if not (real_data := os.environ.get("SOMCLI_REAL_DATA")):
        print("\nSkipped the suites: SOMCLI_REAL_DATA is not set. They lie beside that folder.")
        return
    folder = Path(real_data).with_name("suites")
    for title, pattern, measure, sign in _SUITES:
        if paths := sorted(folder.glob(pattern)):
            with warnings.catch_warnings(action="ignore"):  # the peers warn of ties and the like
                _print_suite(title, paths, measure, sign)
        else:
            print(f"\nSkipped '{title}': there is no {folder / pattern}.")
