"""SOM_PAK's data: the dimension, then rows with `x` for a gap and labels after the numbers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from somcli.config.schema import Reading
from somcli.errors import InputError
from somcli.readers.chunks import TextSource, open_bytes
from somcli.readers.table import Kind, Share, Table, default_names
from somcli.readers.text import TextTable
from somcli.readers.workbook import table_of_rows

_START = re.compile(rb"(?:\s*#.*\n)*\s*(\d+)(?:[ \t]+(?:hexa|rect).*)?\s*\n(?:\s*#.*\n)*(.*)")


def open_table(path: str, options: Reading) -> Table:
    source = TextSource(path, lambda: open_bytes(path), options.encoding)
    start = _START.match(source.head)
    if not start or not 0 < int(start[1]) <= len(start[2].split()):
        return TextTable(source, options)  # many programs call their tables .dat
    chunks = filter(None, source.chunks(0, 1 << 20, Share()))
    lines = b"".join(chunk.content for chunk in chunks).decode()
    width = int(start[1])
    names = (*(options.names or default_names(width))[:width], "label")
    options = replace(options, header=False, names=names, totals_row=False)
    table = table_of_rows(path, _rows(lines.splitlines(), width, path), options)
    table.kinds = [Kind.NUMBER] * width + [Kind.ANNOTATION]
    table.named, table.notes = False, ()
    return table


def _rows(lines: list[str], width: int, path: str) -> Iterator[list[str]]:
    """Other lines become blank, so that messages count lines as the file does."""
    seen_dimension = False
    for number, line in enumerate(lines, 1):
        words = [] if line.lstrip().startswith("#") else line.split()
        if not (words and seen_dimension):
            seen_dimension |= bool(words)
            yield []
        elif len(words) < width:
            raise InputError(f"{path}, line {number}: {len(words)} values, not {width}. Mend it.")
        else:
            labels = [word for word in words[width:] if not word.startswith(("weight=", "fixed="))]
            yield ["NA" if word == "x" else word for word in words[:width]] + [" ".join(labels)]
