"""Draws one kind of plot to a file."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from somcli.analysis.mapper import Mapper
from somcli.analysis.sources import Source
from somcli.core.arrays import Array, dense
from somcli.core.files import PathLike, writing
from somcli.errors import InputError, check_choice, missing_extra, option
from somcli.model.data import MapData

try:
    import matplotlib
    from matplotlib import font_manager, ft2font
except ImportError:
    raise missing_extra("Plotting", "plot") from None

from somcli.pictures import charts, maps, thumbnails, tree
from somcli.pictures.scene import Scene

log = logging.getLogger("somcli")

KINDS = {
    function.__name__: function
    for function in (
        *(maps.umatrix, maps.hits, maps.components, maps.labels, maps.clusters, maps.colors),
        *(thumbnails.nodes, tree.tree, charts.mesh, charts.curve),
    )
}
# With no date in them, files are the same from run to run.
_METADATA: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.usetex": False,
    "svg.hashsalt": "somcli",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
}
_TAKEN_BY = {
    "data": ("umatrix", "hits", "components", "labels", "clusters", "mesh", "colors"),
    "features": ("components", "tree", "mesh", "colors"),
    "image": ("components", "nodes"),
}
_MOST_ROWS, _MOST_VALUES = 20_000, 2**24


def plot(
    model: MapData,
    kind: str,
    sources: Iterable[Source] | None,
    output: PathLike | None,
    dpi: int,
    *,
    features: Sequence[str] | None,
    image: tuple[int, int] | None,
    path: bool,
    ax: Any,
) -> Any:
    check_choice(kind, KINDS)
    for name, given in ("data", sources), ("features", features), ("image", image):
        if given and kind not in _TAKEN_BY[name]:
            what = "Data" if name == "data" else option(name)
            raise InputError(
                f"{what} has no effect on {kind}, only on: {', '.join(_TAKEN_BY[name])}."
            )
    if path and not sources:
        raise InputError(f"{option('path')} joins the rows of some data. Give that too.")
    file_format = Path(output or "plot.png").suffix[1:].lower()
    if file_format not in _METADATA:
        raise InputError(f"{output}: a plot is a .png, .svg or .pdf file.")
    scene = Scene(model, features, image, path=path, ax=ax)
    if sources is not None:
        scene.rows, scene.nodes = _some_rows(model, sources)
    with matplotlib.rc_context(_STYLE | {"font.family": _fonts(model)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = KINDS[kind](scene)
        if output:
            with writing(output) as stream:
                figure.savefig(stream, format=file_format, dpi=dpi, metadata=_METADATA[file_format])
    return figure


def _some_rows(model: MapData, sources: Iterable[Source]) -> tuple[Array, Array]:
    """Every row, or every 2nd, 4th and so on, as it takes to stay drawable."""
    most = min(_MOST_ROWS, _MOST_VALUES // len(model.features) + 2)
    rows, nodes = np.empty((0, len(model.features)), np.float32), np.empty(0, np.int32)
    seen, step = 0, 1

    for found in Mapper(model).each(sources, lambda found: found):
        picks = slice(-seen % step, None, step)
        rows, nodes = (
            np.vstack([rows, dense(found.rows[picks])]),
            np.append(nodes, found.nearest.node[picks]),
        )
        seen += len(found.nearest.node)
        while len(nodes) > most:
            rows, nodes, step = rows[::2], nodes[::2], 2 * step
    if step > 1:
        log.info(f"Drawing one row in every {step}.")
    if not np.any(nodes >= 0):
        raise InputError("The data has no row with a usable value, so there is nothing to draw.")
    return rows[nodes >= 0], nodes[nodes >= 0]


def _fonts(model: MapData) -> list[str]:
    """Matplotlib's own font, then installed ones for whatever scripts the names are in."""
    texts = [
        *model.features,
        *((model.labels and [model.labels.column, *model.labels.classes]) or ()),
    ]
    wanted = {c for c in set("".join(texts)) if c.isprintable() and not c.isascii()}
    families = ["DejaVu Sans"]
    regular = [
        f
        for f in font_manager.fontManager.ttflist
        if f.style == "normal" and "Last Resort" not in f.name
    ]
    for font in sorted(
        regular,
        key=lambda f: (f.name != families[0], f.weight != 400, "Sans" not in f.name, f.name),
    ):
        if not wanted:
            break
        glyphs = ft2font.FT2Font(font.fname)
        if covered := {c for c in wanted if glyphs.get_char_index(ord(c))}:
            wanted -= covered
            families.append(font.name)
    if wanted:
        log.warning(
            f"No installed font has {''.join(sorted(wanted))[:20]}. Install the Noto fonts."
        )
    return list(dict.fromkeys(families))
