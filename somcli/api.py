"""Training from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from somcli import limits
from somcli.config.rules import parse_config
from somcli.config.values import ConfigError
from somcli.model.model import Model
from somcli.parallel import using_threads
from somcli.readers import open_tables
from somcli.readers.arrays import table_of
from somcli.training.job import Job, train_tables
from somcli.training.loop import Progress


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

    `config` has the keys of a config file, less `input.path` and `output`.
    """
    settings = parse_config(config or {})
    if settings.input.path or settings.output:
        key = "output" if settings.output else "input.path"
        raise ConfigError(key, "has no effect here. Pass the data itself, and call model.save.")
    is_path = isinstance(data, str | os.PathLike)
    tables = (
        open_tables([os.fspath(data)], Path(), settings.input)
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
    if is_path:
        model.origin["path"] = Path(data).name  # so that the same file is read the same way
    return model
