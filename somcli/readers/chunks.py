"""Cuts a text file into chunks of whole rows, as UTF-8, so that threads can parse them."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from somcli import limits
from somcli.errors import InputError
from somcli.readers import COMPRESSIONS, STDIN
from somcli.readers.charsets import detect
from somcli.readers.table import Share

HEAD_BYTES = 1 << 18
_HEAD_LINES = 24
_MOST_QUOTED_LINES = 1000  # past this, an open quote is taken for a stray one
_BLANK = re.compile(rb"[,;|\s]*")
_FEW_LINES = 64 << 10


class Chunk(NamedTuple):
    content: bytes
    first_line: Callable[[], int]
    is_first: bool
    is_last: bool


class _Recoded(io.RawIOBase):
    """A text stream as UTF-8 with plain line ends, for bytes that cannot be cut as they are."""

    def __init__(self, text: Any) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._text.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        content = self._text.read(max(len(buffer) // 4, 1)).encode()
        buffer[: len(content)] = content
        return len(content)


def open_bytes(path: str) -> Any:
    """Standard input is known for gzip by its first bytes, and a file by its extension."""
    if path == STDIN:
        is_gzip = sys.stdin.buffer.peek(2)[:2] == b"\x1f\x8b"  # type: ignore[union-attr]
        return pa.input_stream(sys.stdin.buffer, "gzip") if is_gzip else sys.stdin.buffer
    return pa.input_stream(path) if path.endswith(COMPRESSIONS) else open(path, "rb", buffering=0)


class TextSource:
    """The `head` is kept, so a pipe too can be looked at and then read."""

    def __init__(self, name: str, opener: Callable[[], Any], encoding: str | None) -> None:
        self.name, self.encoding, self._opener = name, encoding, opener
        self._stream: Any = self._open()
        self.head, self.is_whole = self._read_head(self._stream)
        if self.can_reread:  # a glob may name more files than can be open at once
            self._stream.close()
            self._stream = None
        if b"\0" in self.head:
            raise InputError(
                f"{name}: this has NUL bytes, so it is no text table. Give the file the "
                "extension of its format, or set input.encoding (or --encoding)."
            )

    def _open(self) -> Any:
        stream = io.BufferedReader(self._opener(), _FEW_LINES)
        start = stream.peek(_FEW_LINES)
        if b"\0" in start[:1024]:
            self.encoding = self.encoding or detect(start[: len(start) // 4 * 4], self.name)
        is_wide = self.encoding and len("\n".encode(self.encoding)) > 1 and "8" not in self.encoding
        self._recoded = bool(is_wide or re.search(rb"\r[^\n]", start))
        if not self._recoded:
            return stream
        self.encoding = self.encoding or detect(start[: start.rfind(b"\r")], self.name)
        return io.BufferedReader(_Recoded(io.TextIOWrapper(stream, self.encoding)), _FEW_LINES)

    def _read_head(self, stream: Any) -> tuple[bytes, bool]:
        head = stream.read(HEAD_BYTES)
        while head.count(b"\n") < _HEAD_LINES and stream.peek(1) and len(head) < 16 * HEAD_BYTES:
            head += self._line(stream) + self._line(stream)
        head = self._finish_row(stream, head)
        return self._as_utf8(head).removeprefix(b"\xef\xbb\xbf"), not stream.peek(1)

    def _line(self, stream: Any) -> bytes:
        line: bytes = stream.readline(limits.LINE_BYTES + 1)
        if len(line) > limits.LINE_BYTES:
            raise InputError(
                f"{self.name}: a line is past the limit of {limits.LINE_BYTES:,} bytes."
            )
        return line

    def _finish_row(self, stream: Any, start: bytes, *, quoted: bool = True) -> bytes:
        """Reads on to the end of a row that is not blank, and out of any quoted cell."""
        lines = [start, self._line(stream), self._line(stream)]
        while lines[-1] and _BLANK.fullmatch(lines[-1]):
            lines.append(self._line(stream))
        quotes = sum(count_of(line, b'"') for line in lines if quoted and b'"' in line)
        for _ in range(_MOST_QUOTED_LINES):
            if quotes % 2 == 0:
                break
            lines.append(self._line(stream))
            quotes += lines[-1].count(b'"')
        return b"".join(lines)

    def _as_utf8(self, content: bytes) -> bytes:
        """The encoding is settled by the first text that is not ASCII."""
        if self._recoded or content.isascii():
            return content
        if not self.encoding:
            telling = b"\n".join(line for line in content.split(b"\n") if not line.isascii())
            self.encoding = detect(telling, self.name)
        try:
            return content.decode(self.encoding).encode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.name}: {content[max(error.start - 20, 0) : error.end + 20]!r} is not "
                f"{self.encoding}. Set input.encoding (or --encoding)."
            ) from None

    @property
    def can_reread(self) -> bool:
        return self.is_whole or os.path.isfile(self.name)

    def chunks(self, skip_lines: int, size: int, share: Share) -> Iterator[Chunk | None]:
        body = b"".join(self.head.split(b"\n", skip_lines)[skip_lines:])
        first = Chunk(body, lambda: skip_lines + 1, True, self.is_whole)
        yield first if share.holds(0) else None
        if self.is_whole:
            return
        stream, self._stream = self._stream, None
        if stream is None:
            self._read_head(stream := self._open())
        # Where no cell holds a line end, another's share can be stepped over unread.
        leaps = share.size > 1 and isinstance(stream.raw, io.FileIO) and stream.seekable()
        leaps = leaps and not any(line.count(b'"') % 2 for line in self.head.split(b"\n"))
        number, line = 0, 1 + self.head.count(b"\n")
        with stream:
            while stream.peek(1):
                number += 1
                first_line = partial(self._line_at, stream.tell()) if leaps else partial(int, line)
                unread = size if leaps and not share.holds(number) else 0
                if unread:
                    stream.seek(unread, os.SEEK_CUR)
                content = self._finish_row(stream, stream.read(size - unread), quoted=not leaps)
                line += count_of(content, b"\n")
                content = b"" if unread else self._as_utf8(content)
                chunk = Chunk(content, first_line, False, not stream.peek(1))
                yield chunk if share.holds(number) else None

    def _line_at(self, offset: int) -> int:
        return 1 + count_of(np.memmap(self.name, mode="r")[:offset], b"\n")


def count_of(content: Any, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == byte[0]))
