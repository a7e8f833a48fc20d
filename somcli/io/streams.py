"""The bytes of a file or a pipe, in pieces."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from somcli.core.files import STANDARD

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}

_FIRST_PIECE, _PIECE = 1 << 18, 1 << 20
_PATIENCE = 0.1  # seconds that a live pipe's line waits for others to join it


def codec_of(path: str) -> str | None:
    """Give Arrow's name for the compression that the path ends in, if any."""
    return _CODECS.get(os.path.splitext(path.lower())[1])


def extension_of(path: str) -> str:
    """Give the last extension in lower case, or the one before it if that is a compression."""
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _CODECS else suffix


class ByteSource:
    """What was looked at of a pipe is kept, so that its start too can be read again."""

    def __init__(self, path: str, *, live: bool = False) -> None:
        self.path, self._live = path, live
        self.name = "standard input" if path == STANDARD else path
        self.is_file = path != STANDARD and os.path.isfile(path)
        self.is_plain = self.is_file and not codec_of(path)
        self._seen: list[bytes | None] = []
        self._rest: Iterator[bytes | None] | None = None

    def pieces(self, *, looking: bool) -> Iterator[bytes | None]:
        """From the start. None says that a live pipe has nothing more for now."""
        if self.is_file:
            yield from self._read()
            return
        self._rest = self._rest or (_as_they_come(self._read()) if self._live else self._read())
        yield from self._seen.copy()
        for piece in self._rest:
            self._seen += [piece] * looking
            yield piece

    def _read(self) -> Iterator[bytes]:
        with self._open() as stream:
            read = stream.read1 if self._live and not self.is_file else stream.read
            if first := read(_FIRST_PIECE):
                yield first
                yield from iter(partial(read, _PIECE), b"")

    def _open(self) -> Any:
        """Standard input is known for gzip by its first bytes, and a file by its extension."""
        if self.path == STANDARD:
            import gzip

            stream = open(0, "rb", closefd=False)  # noqa: SIM115
            return gzip.open(stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        if codec := codec_of(self.path):
            import pyarrow as pa

            return pa.input_stream(self.path, codec)
        return open(self.path, "rb")


def _as_they_come(pieces: Iterator[bytes]) -> Iterator[bytes | None]:
    """A thread does the waiting, as no portable call tells whether a pipe has more."""
    import queue
    import threading

    arrived: queue.Queue[bytes | Exception] = queue.Queue(64)

    def wait() -> None:
        try:
            for piece in pieces:
                arrived.put(piece)
            arrived.put(b"")
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=wait, daemon=True).start()
    waiting, due = 0, 0.0
    while True:
        try:
            piece = arrived.get(timeout=max(due - time.monotonic(), 0) if waiting else None)
        except queue.Empty:
            waiting = 0
            yield None
            continue
        if isinstance(piece, Exception):
            raise piece
        if not piece:
            return
        if not 0 < waiting < _PIECE:  # a fast pipe keeps putting the pause off
            waiting, due = 0, time.monotonic() + _PATIENCE
        waiting += len(piece)
        yield piece
