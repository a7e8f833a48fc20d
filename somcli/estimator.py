"""A scikit-learn estimator."""

from typing import Any

import numpy as np

from somcli.api import train
from somcli.errors import missing_extra
from somcli.kernels.layout import Array

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError(str(missing_extra("somcli.SOM", "sklearn"))) from None


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`predict` gives each row's node, and `transform` its distance to every node.

    The parameters are the config keys of the same names; `model_` is the trained `Model`.
    """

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

    def fit(self, X: Any, y: Any = None) -> "SOM":
        rows, training = self._rows(X, reset=True), self.get_params()
        grid = {key: training.pop(key) for key in ("size", "topology", "wrap")}
        seed, source = training.pop("random_state"), {"scale": training.pop("scale")}
        del training["n_jobs"]
        is_seed = isinstance(seed, int | np.integer)
        training["seed"] = seed if is_seed else check_random_state(seed).randint(2**31)
        config = {"input": source, "map": grid, "training": training}
        self.model_ = train(rows, config, threads=self._threads)
        self.cluster_centers_ = self.model_.node_weights
        self._n_features_out = self.model_.lattice.count
        return self

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.map(rows, threads=self._threads).node

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).predict(X)

    def transform(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.map(rows, threads=self._threads, distances=True).distances

    def score(self, X: Any, y: Any = None) -> float:
        """The quantization error, negated so that higher is better."""
        rows = self._rows(X)
        return -float(np.nanmean(self.model_.map(rows, threads=self._threads).distance))

    @property
    def _threads(self) -> int | None:
        return self.n_jobs if self.n_jobs and self.n_jobs > 0 else None

    def _rows(self, data: Any, *, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        return validate_data(
            self, data, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
