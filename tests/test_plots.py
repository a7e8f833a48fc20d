from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread

import somcli
from somcli.cli.pictures import KINDS
from somcli.lattice import make_lattice
from somcli.lattice.cells import cells_of
from tests.helpers import blobs

TOPOLOGIES = ["hexagonal", "rectangular", "line", "ring", "sphere"]


def area(polygon):
    x, y = polygon.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_every_kind_draws_something(topology, rng, tmp_path):
    frame = pd.DataFrame(blobs(rng, 100), columns=["$\\bad{$", "_b", "Ωμέγα", "<d>"]).assign(
        kind=rng.choice(["_x", "$y"], 100)
    )
    model = somcli.train(
        frame, {"input": {"label": "kind"}, "map": {"topology": topology}, "clusters": {"k": 3}}
    )
    for kind in KINDS.split():
        options = {"image": (2, 2)} if kind == "nodes" else {"path": kind == "hits"}
        data = frame if kind in ("hits", "mesh") else None
        model.plot(kind, data, output=tmp_path / "plot.png", dpi=40, **options)
        assert 0.01 < (imread(tmp_path / "plot.png")[..., :3].min(axis=2) < 0.9).mean() < 0.98, kind


def colours_at_nodes(figure, model):
    """What the finished picture shows in the middle of each node's cell."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels, centres = np.asarray(canvas.buffer_rgba()), cells_of(model._data.lattice).centres
    x, y = figure.axes[0].transData.transform(centres).round().astype(int).T
    return pixels[len(pixels) - 1 - y, x, :3] / 255


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_each_cell_has_the_colour_of_its_value(topology, rng):
    rows = blobs(rng, 200, 2)
    model = somcli.train(rows, {"map": {"topology": topology, "size": 20}})
    for figure, values in (
        (model.plot("umatrix"), model.umatrix.ravel()),
        (model.plot("components", features="c2"), model.node_weights[:, 1]),
    ):
        expected = colormaps["viridis"]((values - values.min()) / np.ptp(values))[:, :3]
        assert colours_at_nodes(figure, model) == pytest.approx(expected, abs=0.02)


def test_a_plot_goes_into_the_callers_axes(rng):
    model, figure = somcli.train(blobs(rng)), Figure()
    left, right = figure.subplots(1, 2)
    assert model.plot("hits", ax=right) is figure
    assert (len(left.collections), len(right.collections[0].get_paths())) == (0, model.hits.size)


def test_a_control_character_leaves_an_svg_whole(rng, tmp_path):
    model = somcli.train({"a\x01b": rng.random(30), "c": rng.random(30)})
    model.plot("components", output=tmp_path / "plot.svg")
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("count", [4, 30, 500])
def test_a_spheres_cells_cover_the_projection_and_keep_their_areas(count):
    from scipy.spatial import SphericalVoronoi

    sphere = make_lattice("sphere", (count,))
    polygons, nodes = cells_of(sphere).polygons()
    areas = np.bincount(nodes, [area(polygon) for polygon in polygons])
    assert areas == pytest.approx(
        SphericalVoronoi(sphere.positions).calculate_areas() / 2, rel=0.02
    )


def test_hexagons_and_their_borders():
    cells = cells_of(make_lattice("hexagonal", (3, 3)))
    assert {(len(p), round(area(p), 3)) for p in cells.polygons()[0]} == {(6, 0.866)}
    assert len(cells.borders(np.arange(9) == 4)) == 6


def test_the_command_writes_each_format(shell, rng):
    shell.train(shell.write_rows("data.csv", blobs(rng)))
    for name, start in ("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF"):
        shell("plot", "umatrix", "data.csv", "-o", name)
        assert (shell.folder / name).read_bytes().startswith(start)
    assert "somcli cluster" in shell.refusal("plot", "clusters", "-o", "b.png")
    assert "Did you mean 'f1'" in shell.refusal(
        "plot", "components", "--features", "F1x", "-o", "b.png"
    )
    assert not (shell.folder / "b.png").exists()
