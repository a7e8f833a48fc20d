"""The states of a job's runs on disk, so that it can go on after being stopped."""

import logging
import threading
import time
from pathlib import Path

import numpy as np

from somcli.errors import InputError
from somcli.files import replacing
from somcli.training.state import Epoch, State

log = logging.getLogger("somcli")

DEFAULT_SECONDS = 60.0


class Checkpoint:
    """With no path it only holds the states; otherwise only a `writer` touches the file."""

    def __init__(self, path: Path | None, fingerprint: dict[str, str], every: float, writer: bool):
        self.states: dict[int, State] = {}
        self._path, self._fingerprint, self._every = path, fingerprint, every
        self._writes = writer and path is not None
        self._saved_at = time.monotonic()
        self._saving = threading.Lock()

    def update(self, run: int, state: State) -> None:
        self.states[run] = state
        if time.monotonic() - self._saved_at >= self._every:
            self.save()

    def save(self) -> bool:
        if not (self._path and self._writes and self.states):
            return False
        with self._saving:
            arrays = {name: np.array(value) for name, value in self._fingerprint.items()}
            for run, state in list(self.states.items()):
                arrays |= {
                    f"{run}/{name}": np.array(part) for name, part in state._asdict().items()
                }
            with replacing(self._path) as draft, draft.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
            self._saved_at = time.monotonic()
        return True

    def resume(self) -> None:
        if not (self._path and self._path.exists()):
            return
        from zipfile import BadZipFile

        fix = "Delete it, or run without --resume, to start afresh."
        try:
            with self._path.open("rb") as stream:
                stored = dict(np.load(stream))
            others = [name for name, mine in self._fingerprint.items() if str(stored[name]) != mine]
            for run in {name.partition("/")[0] for name in stored if "/" in name and not others}:
                weights, done, history, frames, taken, best = (
                    stored[f"{run}/{f}"] for f in State._fields
                )
                epochs = tuple(Epoch(*epoch) for epoch in history.tolist())
                self.states[int(run)] = State(
                    weights, int(done), epochs, tuple(frames), tuple(taken), best
                )
        except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile):
            raise InputError(f"{self._path} is not a whole checkpoint. {fix}") from None
        if others:
            raise InputError(f"{self._path} is a checkpoint of other {' and '.join(others)}. {fix}")
        log.info(f"Resuming from {self._path}.")
