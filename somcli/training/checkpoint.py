"""The states of a job's runs on disk, so that it can go on after being stopped."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from somcli.backends.memory import Memory
from somcli.core.files import writing
from somcli.errors import InputError, option
from somcli.training.state import Epoch, Refining, State

log = logging.getLogger("somcli")

DEFAULT_SECONDS = 60.0


def owner_of(path: Path) -> str | None:
    """None if the file is no checkpoint."""
    if not path.is_file():
        return None
    from zipfile import BadZipFile

    with (
        suppress(OSError, ValueError, LookupError, EOFError, BadZipFile),
        path.open("rb") as stream,
    ):
        return str(np.load(stream)["owner"])
    return None


class Checkpoint:
    """With no path it only holds the states; otherwise only a `writer` touches the file.

    Where the file is another job's, this one's lies beside it, with `owner` in its name.
    """

    def __init__(
        self,
        path: Path | None,
        owner: str,
        fingerprint: dict[str, str],
        every: float,
        memory: Memory,
        writer: bool,
    ) -> None:
        self.states: dict[int, State] = {}
        self._shared, self._owner = path or Path(), owner
        self._fingerprint, self._every, self._memory = fingerprint, every, memory
        self._writes = writer and path is not None
        self._saved_at = time.monotonic()
        self._has_file = False
        self._saving = threading.Lock()

    @classmethod
    def none(cls, memory: Memory) -> "Checkpoint":
        """Makes one that only holds the states."""
        return cls(None, "", {}, DEFAULT_SECONDS, memory, writer=False)

    def update(self, run: int, state: State) -> None:
        self.states[run] = state
        if time.monotonic() - self._saved_at >= self._every:
            self.save()

    def _path(self) -> Path:
        own = self._shared.with_suffix(f".{self._owner}{self._shared.suffix}")
        return own if own.exists() or self._is_another_jobs() else self._shared

    def _is_another_jobs(self) -> bool:
        return owner_of(self._shared) not in (None, self._owner)

    def remove(self) -> None:
        if self._writes and (self._shared.exists() or self._has_file):
            self._path().unlink(missing_ok=True)

    def save(self) -> Path | None:
        if not (self._writes and self.states):
            return None
        with self._saving:
            arrays = {name: np.array(value) for name, value in self._fingerprint.items()}
            arrays["owner"] = np.array(self._owner)
            for run, state in list(self.states.items()):
                parts = state._asdict() | (state.refining._asdict() if state.refining else {})
                del parts["refining"]
                for name, part in parts.items():
                    arrays[f"{run}/{name}"] = np.asarray(self._memory.fetch(part))
            with writing(path := self._path()) as stream:
                np.savez(stream, allow_pickle=False, **arrays)
            self._saved_at, self._has_file = time.monotonic(), True
        return path

    def resume(self) -> None:
        path = self._path() if self._path().exists() else self._shared
        if not path.exists():
            return
        self._has_file = True
        from zipfile import BadZipFile

        fix = f"Delete it, or run without {option('resume')}, to start afresh."
        try:
            with path.open("rb") as stream:
                stored = dict(np.load(stream))
            others = [name for name, mine in self._fingerprint.items() if str(stored[name]) != mine]
            for run in {name.partition("/")[0] for name in stored if "/" in name and not others}:
                weights, done, history, frames, taken = (
                    stored[f"{run}/{f}"] for f in State._fields[:-1]
                )
                parts = [stored.get(f"{run}/{name}") for name in Refining._fields]
                refining = None if parts[0] is None else Refining._make(parts)
                epochs = tuple(Epoch(*epoch) for epoch in history.tolist())
                self.states[int(run)] = State(
                    weights, int(done), epochs, tuple(frames), tuple(taken), refining
                )
        except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile):
            raise InputError(f"{path} is not a whole checkpoint. {fix}") from None
        if others:
            raise InputError(f"{path} is a checkpoint of other {' and '.join(others)}. {fix}")
        log.info(f"Resuming from {path}.")
