"""Rasters in and out, checked with rasterio."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

import somcli
from somcli import InputError
from somcli.io.geotiff import opened
from tests.helpers import values_read

NAN = np.nan
BANDS = np.random.default_rng(2).integers(1, 200, (3, 6, 7)).astype("f4")
PIXELS = BANDS.reshape(3, -1).T
PLACE = Affine(30, 0, 500_000, 0, -30, 7_000_000)
SMALL = {"map": {"size": [2, 3]}, "training": {"epochs": 2}}


def raster(path, values, attributes=(), **profile):
    values = values[None] if values.ndim == 2 else values
    Path(path).parent.mkdir(exist_ok=True)
    profile = {"crs": "EPSG:3067", "transform": PLACE, "dtype": values.dtype} | profile
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], **profile) as file:
        file.write(values)
        for name, value in dict(attributes).items():
            setattr(file, name, value)
    return path


def stack(folder=".", bands=BANDS):
    return [raster(f"{folder}/{name}.tif", band) for name, band in zip("abc", bands, strict=True)]


def test_a_stack_goes_by_stem_and_gives_clusters_on_its_grid(shell):
    bands = BANDS.copy()
    bands[:, 0, 0] = bands[1, 2, 3] = NAN
    summary = shell.train(stack(bands=bands), clusters={"k": 2}, **SMALL)
    assert summary["features"] == ["a", "b", "c"]
    model = somcli.load("som.h5")
    found = model.map(bands.reshape(3, -1).T)
    shell("map", "c.tif", "a.tif", "b.tif", "--culprit", "--carry", "y", "-o", "out.tif")
    with rasterio.open("out.tif") as file:
        assert (file.crs, file.transform, file.shape) == ("EPSG:3067", PLACE, (6, 7))
        assert file.descriptions[:2] == ("cluster", "node")
        assert "file" not in file.descriptions
        out = dict(zip(file.descriptions, file.read(masked=True), strict=True))
        words = json.loads(file.tags(file.descriptions.index("culprit") + 1)["NAMES"])
    assert all(np.argwhere(band.mask).tolist() == [[0, 0]] for band in out.values())
    for name in "cluster", "node", "distance":
        np.testing.assert_allclose(out[name].compressed(), found[name][1:], rtol=1e-6)
    culprits = model.map("?.tif", culprit=True).culprit[1:]
    assert [words[int(code)] for code in out["culprit"].compressed()] == culprits.tolist()
    assert out["y"][2, 0] == 7_000_000 - 75
    assert {path.suffix for path in shell.folder.iterdir()} == {".tif", ".yaml", ".h5"}


def test_bands_scenes_and_mixed_stacks(shell):
    raster("may.tif", BANDS, {"descriptions": list("abc")})
    raster("june.tif", BANDS[::-1], {"descriptions": list("cba")}, crs="EPSG:32635")
    raster("plain.tif", BANDS)
    raster("height.tif", BANDS[0])
    twice = np.vstack([PIXELS, PIXELS])
    for paths in ["may.tif", "june.tif"], sorted(stack("2020") + stack("2021"), key=lambda p: p[5]):
        names, values = values_read(paths)
        assert (names, values.tolist()) == (["a", "b", "c"], twice.tolist())
    assert values_read("plain.tif")[0] == ["band_1", "band_2", "band_3"]
    assert values_read(["may.tif", "height.tif"])[0] == ["a", "b", "c", "height"]
    assert values_read(["plain.tif", "height.tif"])[0][2:] == ["plain_3", "height"]
    model = somcli.train("may.tif", SMALL)
    assert np.array_equal(model.map("plain.tif", filled=True).filled, PIXELS)
    with pytest.raises(InputError, match="two files of this stack are called a"):
        somcli.train(["2020/a.tif", "2020/b.tif", "2021/a.tif"])
    with pytest.raises(InputError, match="an output of its own"):
        model.map_to_file(["may.tif", "june.tif"], "out.tif")
    with pytest.raises(InputError, match="grid from a GeoTIFF"):
        model.map_to_file(PIXELS, "out.tif")


@pytest.mark.parametrize(
    ("values", "profile", "cause"),
    [
        (BANDS[1], {"crs": "EPSG:32635"}, "projection EPSG:32635"),
        (BANDS[1, 1:], {}, "size 7 x 5"),
        (BANDS[1], {"transform": Affine(30, 0, 500_015, 0, -30, 7_000_000)}, "origin"),
        (BANDS[1], {"transform": Affine(31, 0, 500_000, 0, -30, 7_000_000)}, "pixel size"),
    ],
)
def test_another_grid_is_refused(values, profile, cause, shell):
    with pytest.raises(InputError, match=f"b.tif has the {cause}"):
        somcli.train([raster("a.tif", BANDS[0]), raster("b.tif", values, **profile)])


def test_scale_no_data_masks_and_units(shell):
    stored = np.int16([[4, -9, 8, 2]])
    raster("a.tif", stored, {"scales": [0.5], "offsets": [10], "units": ["m"]}, nodata=-9)
    with rasterio.open(raster("b.tif", stored), "r+") as file:
        file.write_mask(np.array([[False, True, True, True]]))
    raster("c.tif", np.uint8([[[7, 1, 5, 3]], [[255, 255, 0, 255]]]), alpha="yes")
    model = somcli.train("?.tif", SMALL)
    assert model.features == ["a", "b", "c"]
    found = model.map("?.tif", carry=["a", "b", "c", "x", "pixel_col"])
    np.testing.assert_array_equal(
        [found[name] for name in "abc"], [[12, NAN, 14, 11], [NAN, -9, 8, 2], [7, 1, NAN, 3]]
    )
    assert (found["x"][1], found["pixel_col"][1]) == (500_045, 1)
    raster("a.tif", stored, {"units": ["ft"]})
    with pytest.raises(InputError, match="in ft"):
        model.map("?.tif")


def test_windows_blocks_and_strips_that_do_not_line_up(shell, rng):
    bands = rng.random((3, 700, 611), "f4")
    raster("a.tif", bands, tiled=True, blockxsize=48, blockysize=48)
    model = somcli.train(bands.reshape(3, -1).T[:500], SMALL)
    model.map_to_file("a.tif", "out.tif")
    with rasterio.open("out.tif") as file:
        assert np.array_equal(file.read(1).ravel(), model.map(bands.reshape(3, -1).T).node)


def test_control_points_are_kept(shell):
    points = [GroundControlPoint(r, c, 25 + c, 60 - r) for r, c in ((0, 0), (0, 7), (6, 0))]
    raster("a.tif", BANDS, transform=None, gcps=points, crs="EPSG:4326")
    somcli.train("a.tif", SMALL).map_to_file("a.tif", "out.tif")
    with rasterio.open("out.tif") as file:
        assert ([p.x for p in file.gcps[0]], file.gcps[1]) == ([25, 32, 25], "EPSG:4326")


def test_no_other_file_is_opened(shell):
    a, b, c = stack()
    source = '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Float32" band="1">{source}</VRTRasterBand>'
    shell.write("v.tif", f'<VRTDataset rasterXSize="7" rasterYSize="6">{band}</VRTDataset>')
    with pytest.raises(InputError, match=r"v\.tif: cannot be read"):
        somcli.train("v.tif")
    with rasterio.open(b, "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=a)
    with pytest.raises(InputError, match="names another file"):
        somcli.train(b)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(c, "r+") as file:
        file.write_mask(BANDS[2] > 100)
    assert somcli.train(c, SMALL).rows == 42
    assert "without c.tif.msk" in shell("init", c).stdout


def test_a_write_that_gdal_cuts_short_leaves_the_old_output(shell, monkeypatch):
    @contextmanager
    def cut_on_closing(path, mode="r", **profile):
        with opened(path, mode, **profile) as file:
            yield file
        if mode == "w":
            os.truncate(path, os.path.getsize(path) - 20)

    monkeypatch.setattr("somcli.io.writers.geotiff.opened", cut_on_closing)
    model = somcli.train(raster("a.tif", BANDS), SMALL)
    with pytest.raises(OSError, match="could not be written whole"):
        model.map_to_file("a.tif", shell.write("out.tif", "old"))
    assert Path("out.tif").read_text() == "old"


def test_real_layers_a_little_apart(more_data, shell):
    paths = sorted(more_data.glob("raster/*.tif"))
    somcli.train(paths, SMALL).save("som.h5")
    assert "0.05 of a pixel apart" in shell("map", *paths, "-o", "out.tif").stderr
    masks = []
    for path in *paths, "out.tif":
        with rasterio.open(path) as file:
            masks.append(file.read_masks(1))
    assert np.array_equal(masks[3], np.max(masks[:3], axis=0))
