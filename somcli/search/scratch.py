"""The search's working memory. Each thread keeps its own, as fresh pages are slow to get."""

import threading

import numpy as np

from somcli.kernels.cpu import GROUP
from somcli.kernels.layout import (
    CHEBYSHEV,
    LANES,
    MANHATTAN,
    Array,
    Codebook,
    Packed,
    Workspace,
    aligned,
)
from somcli.search.codebook import padded

_kept = threading.local()


def scratch_for(rows: Array, book: Codebook) -> tuple[Packed, Workspace]:
    slot, mine = "gaps" if book.gap else "complete", vars(_kept)
    purpose = rows.shape[1], book.metric, len(book.nodes.base)
    if slot not in mine or mine[slot][0] != purpose or len(mine[slot][1].words) < len(rows):
        mine[slot] = (
            purpose,
            _packed(len(rows), rows.shape[1], book),
            _workspace(len(rows), purpose[2]),
        )
    return mine[slot][1:]


def _packed(rows: int, features: int, book: Codebook) -> Packed:
    as_floats = book.metric in (MANHATTAN, CHEBYSHEV)
    width = padded(features) * (2 if book.gap and not as_floats else 1)
    scale, doubt, offset = np.empty((3, rows), np.float32)
    scratch = aligned((width,), np.float32)
    words = aligned((rows, width if as_floats else width // 2), np.int32)
    return Packed(words, scale, doubt, offset, np.empty(rows, np.int32), scratch)


def _workspace(rows: int, tiles: int) -> Workspace:
    limits, scales, offsets = np.empty((3, GROUP), np.float32)
    vectors = aligned(((tiles + 1) * GROUP, LANES), np.float32)
    return Workspace(
        order=np.empty(rows + GROUP, np.int32),
        home=np.empty(rows, np.int32),
        starts=np.empty(tiles + 1, np.int32),
        every=np.arange(tiles, dtype=np.int32),
        visit=np.empty(tiles + GROUP, np.int32),
        scores=vectors[GROUP:],
        centres=aligned(((tiles // LANES + 1) * GROUP, LANES), np.float32),
        lowest=vectors[:GROUP],
        limits=limits,
        scales=scales,
        offsets=offsets,
        candidates=np.empty(tiles + 1, np.int64),
    )
