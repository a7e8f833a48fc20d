"""Training from Python."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from somcli import limits
from somcli.config.rules import parse_config
from somcli.config.values import ConfigError
from somcli.errors import InputError, listing
from somcli.features.roles import NAMED_LIKE_AN_ID
from somcli.model.model import Model
from somcli.parallel import using_threads
from somcli.readers import expand, open_tables
from somcli.readers.arrays import table_of
from somcli.readers.table import Kind
from somcli.training.job import Job, train_tables
from somcli.training.loop import Progress

log = logging.getLogger("somcli")

_NUMERIC_REASONS = (Kind.COUNTER.value, NAMED_LIKE_AN_ID)


def train(
    data: Any,
    config: Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
    memory: str | int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Model:
    """Trains a map on an array, a sparse matrix, a data frame, or the files of a path or glob.

    `config` has the keys of a config file, less `input.path` and `output`. `progress` is called
    with the share of the work that is done and a line of status.
    """
    if not isinstance(config or {}, Mapping):
        raise InputError("The config is a dict, such as {'map': {'size': [20, 30]}}.")
    settings = parse_config(config or {})
    if settings.input.path or settings.output:
        key = "output" if settings.output else "input.path"
        raise ConfigError(key, "has no effect here. Pass the data itself, and call model.save.")
    is_path = isinstance(data, str | os.PathLike)
    tables = (
        open_tables(expand([os.fspath(data)]), settings.input)
        if is_path
        else [table_of(data, settings.input)]
    )
    job = Job(
        memory=None if memory is None else limits.parse_bytes(memory),
        device=device,
        progress=progress or Job.progress,
        borrowed=data if isinstance(data, np.ndarray) else None,
    )
    with using_threads(threads):
        model = train_tables(tables, settings, job)
    left_out = model.origin["left_out"].items()
    if unasked := [f"{name} ({why})" for name, why in left_out if why in _NUMERIC_REASONS]:
        log.warning(f"Left out: {listing(unasked)}. List input.columns to train on them.")
    return model
