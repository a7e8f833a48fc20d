"""scikit-learn estimators."""

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from somcli.analysis.nodes import estimate_names
from somcli.api.training import train
from somcli.core.arrays import Array
from somcli.core.machine import usable_cpus
from somcli.errors import missing_extra
from somcli.io.memory import NamedMatrix

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        MultiOutputMixin,
        OutlierMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError(str(missing_extra("An estimator", "sklearn"))) from None

_MOST_REPEATED = 100_000  # rows
_WEIGHT, _ANSWER = "(sample weight)", "(y)"


class _Estimator(BaseEstimator):
    def __init__(
        self,
        size: Any = "auto",
        *,
        topology: str = "hexagonal",
        wrap: str = "none",
        scale: str | None = None,
        algorithm: str = "batch",
        metric: str = "euclidean",
        init: Any = "pca",
        epochs: int | None = None,
        neighborhood: str = "gaussian",
        radius: Any = None,
        learning_rate: Any = None,
        restarts: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.size, self.topology, self.wrap, self.scale = size, topology, wrap, scale
        self.algorithm, self.metric, self.init, self.epochs = algorithm, metric, init, epochs
        self.neighborhood, self.radius, self.learning_rate = neighborhood, radius, learning_rate
        self.restarts, self.random_state, self.n_jobs = restarts, random_state, n_jobs

    def _train(
        self, rows: Any, sample_weight: Any, columns: dict[str, Array], roles: dict[str, Any]
    ) -> None:
        """`columns` go beside the features, in the `roles` of a config's input."""
        if sample_weight is not None:
            weights = _checked_weights(sample_weight, rows)
            are_counts = (weights % 1 == 0).all() and weights.sum() <= _MOST_REPEATED
            picks = np.arange(len(weights)).repeat(
                weights.astype(int) if are_counts else weights > 0
            )
            rows, columns = rows[picks], {name: values[picks] for name, values in columns.items()}
            if not are_counts:
                columns, roles = columns | {_WEIGHT: weights[picks]}, roles | {"weight": _WEIGHT}
        training = self.get_params()
        grid = {key: training.pop(key) for key in ("size", "topology", "wrap")}
        seed, source = (
            training.pop("random_state"),
            {"scale": training.pop("scale"), "missing": [], **roles},
        )
        del training["n_jobs"]
        for own in "contamination", "n_clusters":
            training.pop(own, None)
        is_seed = isinstance(seed, int | np.integer)
        training["seed"] = seed if is_seed else check_random_state(seed).randint(2**31)
        config = {"input": source, "map": grid, "training": training}
        data = NamedMatrix(rows, self._names, columns)
        self.model_ = train(data, config, threads=self._threads)

    def _map(self, rows: Any, **flags: bool) -> Any:
        data = NamedMatrix(rows, self._names, {})
        return self.model_.map(data, threads=self._threads, **flags)  # type: ignore[arg-type]

    @property
    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    @property
    def _threads(self) -> int:
        jobs = 1 if self.n_jobs is None else self.n_jobs
        return max(usable_cpus() + 1 + jobs, 1) if jobs < 0 else jobs

    def _rows(self, data: Any, *, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        if isinstance(data, np.ma.MaskedArray):  # scikit-learn would drop the mask
            data = np.ma.filled(data.astype(float), np.nan)
        return validate_data(
            self, data, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def _answers(self, y: Any, dtype: Any = None) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return check_array(y, ensure_2d=False, dtype=dtype, input_name="y")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """`predict` gives each row's node, and `transform` its distance to every node.

    The parameters are the config keys of the same names. As in scikit-learn, `n_jobs=None` is one
    thread, -1 is all and -2 all but one, and only NaN is a missing value.

    Attributes:
        model_: The trained `Model`.
        cluster_centers_: (nodes, features)
        labels_: Each training row's node.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Whole-number weights count as repeated rows, up to 100,000 rows in all."""
        rows = self._rows(X, reset=True)
        self._train(rows, sample_weight, {}, {})
        self.cluster_centers_ = self.model_.node_weights
        self._n_features_out = len(self.cluster_centers_)
        self.labels_ = self._map(rows).node
        return self

    def predict(self, X: Any) -> Array:
        return self._map(self._rows(X)).node

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, y, sample_weight).labels_

    def transform(self, X: Any) -> Array:
        return self._map(self._rows(X), distances=True).distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The quantization error, negated so that higher is better."""
        distances = np.ma.masked_invalid(self._map(self._rows(X)).distance)
        return -float(np.ma.average(distances, weights=sample_weight))


class SOMClassifier(ClassifierMixin, _Estimator):
    """Predicts classes from a local model at each node. It takes the parameters of `SOM`.

    A row with no value at all gets the classes' shares in training.

    Attributes:
        model_: The trained `Model`, whose labels are places in `classes_`.
        classes_: In sorted order.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, y = self._rows(X, reset=True), self._answers(y)
        check_classification_targets(y := column_or_1d(y, warn=True))
        check_consistent_length(rows, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._train(rows, sample_weight, {_ANSWER: codes}, {"label": _ANSWER})
        return self

    def predict_proba(self, X: Any) -> Array:
        found, labels = self._map(self._rows(X), probabilities=True), self.model_.labels
        assert labels
        shares, usual = np.zeros((len(found), len(self.classes_))), labels.counts.sum(axis=0)
        placed = found.node[:, None] >= 0
        shares[:, labels.values] = np.where(placed, found.probabilities, usual / usual.sum())
        return shares

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class SOMRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    """Predicts numbers from a local model at each node. It takes the parameters of `SOM`.

    A row with no value at all gets the mean in training.

    Attributes:
        model_: The trained `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, y = self._rows(X, reset=True), self._answers(y, float)
        check_consistent_length(rows, y)
        self._shape, columns = y.shape[1:], y.reshape(len(y), -1).T
        targets = {f"{_ANSWER}{at}": values.copy() for at, values in enumerate(columns)}
        self._train(rows, sample_weight, targets, {"target": list(targets)})
        self._usual = np.array([columns.mean(axis=1), columns.std(axis=1)])
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """`return_std` adds the error that about two in three new values stay within."""
        found, names = self._map(self._rows(X)), estimate_names(self.model_._data)
        columns = np.array([[found[name + end] for name in names] for end in ("", "_spread")])
        both = np.where(found.node >= 0, columns, self._usual[..., None]).transpose(0, 2, 1)
        values, errors = both.reshape(2, len(found), *self._shape)
        return (values, errors) if return_std else values


class SOMClusterer(ClusterMixin, _Estimator):
    """Finds clusters of any shape. It takes the parameters of `SOM`, and `n_clusters`.

    With `n_clusters=None` the data decides the count. A row with no value at all gets -1.

    Attributes:
        model_: The trained `Model`.
        labels_: Each training row's cluster.
        n_clusters_: How many there are.
        stability_: The adjusted Rand index to expect with the clusters of another sample.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        size: Any = "auto",
        topology: str = "hexagonal",
        wrap: str = "none",
        scale: str | None = None,
        algorithm: str = "batch",
        metric: str = "euclidean",
        init: Any = "pca",
        epochs: int | None = None,
        neighborhood: str = "gaussian",
        radius: Any = None,
        learning_rate: Any = None,
        restarts: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so it has to list them all.
        given = {name: value for name, value in locals().items() if name != "self"}
        for name, value in given.items():
            setattr(self, name, value)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Trains the map, and groups its nodes."""
        rows = self._rows(X, reset=True)
        self._train(rows, sample_weight, {}, {})
        self.model_.cluster(self.n_clusters)
        assert self.model_.clusters
        how = self.model_.clusters.how
        self.n_clusters_, self.stability_ = how["k"], how["stability"]
        self.labels_ = self._map(rows).cluster
        return self

    def predict(self, X: Any) -> Array:
        """Gives each row's cluster."""
        return self._map(self._rows(X)).cluster


class SOMOutlierDetector(OutlierMixin, _Estimator):
    """Finds outliers by `outlier_score`, among the training rows or among new ones.

    It takes the parameters of `SOM`, and `contamination`: the share of the training rows that are
    outliers, above 0 and at most 0.5. With "auto", an outlier's score lies beyond Tukey's upper
    fence, 1.5 interquartile ranges above the training scores' upper quartile. A row with no value
    at all scores as their median.

    Attributes:
        model_: The trained `Model`.
        offset_: `decision_function` is `score_samples` less this.
    """

    def __init__(
        self,
        size: Any = "auto",
        *,
        contamination: float | str = "auto",
        topology: str = "hexagonal",
        wrap: str = "none",
        scale: str | None = None,
        algorithm: str = "batch",
        metric: str = "euclidean",
        init: Any = "pca",
        epochs: int | None = None,
        neighborhood: str = "gaussian",
        radius: Any = None,
        learning_rate: Any = None,
        restarts: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so it has to list them all.
        given = {name: value for name, value in locals().items() if name != "self"}
        for name, value in given.items():
            setattr(self, name, value)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Trains the map, and sets `offset_` from the training rows' scores."""
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise ValueError(f"contamination is 'auto' or in the range (0, 0.5], not {share!r}.")
        rows = self._rows(X, reset=True)
        self._train(rows, sample_weight, {}, {})
        scores = -self._map(rows).outlier_score
        weights = _checked_weights(1 if sample_weight is None else sample_weight, rows)
        placed = ~np.isnan(scores)
        quantile = partial(_quantile, scores[placed], weights[placed])
        lower, self._median, upper = map(quantile, (0.25, 0.5, 0.75))
        self.offset_ = lower - 1.5 * (upper - lower) if share == "auto" else quantile(float(share))
        return self

    def score_samples(self, X: Any) -> Array:
        """Gives `outlier_score` negated, so that the lower is the more unusual."""
        return np.nan_to_num(-self._map(self._rows(X)).outlier_score, nan=self._median)

    def decision_function(self, X: Any) -> Array:
        """Gives scores that are negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Gives -1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Finds the outliers among the training rows."""
        return self.fit(X, y, sample_weight).predict(X)


def _quantile(values: Array, weights: Array, share: float) -> float:
    """Finds the greatest value that has at most this share of the weight below it."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(reached, share * reached[-1], "right")]])


def _checked_weights(sample_weight: Any, rows: Any) -> Array:
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows.shape[0], sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    check_consistent_length(rows, weights)
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight is a number of at least 0 for each row, and not all zero.")
    return weights
