"""The report in a real browser."""

import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

import somcli
from somcli.lattice.cells import cells_of
from tests.conftest import ROOT
from tests.helpers import LATTICES, blobs

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1300,1100"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def open(self, model):
        model.report(self.path)
        self.browser.get(self.path.as_uri())

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def picture(self, name="map"):
        return self.browser.execute_script("return arguments[0].toDataURL()", self[name])

    def hover(self, right=0.0, down=0.0):
        """From the map's centre, in shares of its size."""
        size = self["map"].size
        offsets = round(right * size["width"]), round(down * size["height"])
        webdriver.ActionChains(self.browser, 0).move_to_element_with_offset(
            self["map"], *offsets
        ).perform()
        script = "return [...arguments[0].rows].map(r => [...r.cells].map(c => c.textContent))"
        return dict(self.browser.execute_script(script, self["tooltip"]))


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "report.html")
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("grid", ["hexagonal-none", "rectangular-none", "line", "ring"])
def test_hovering_shows_the_node_under_the_mouse(grid, page, rng):
    model = somcli.train(blobs(rng), {"map": LATTICES[grid], "clusters": {"k": 3}})
    page.open(model)
    cells = cells_of(model._data.lattice)
    corners = np.concatenate(cells.polygons()[0])
    for node in 0, 13, 30:
        x, y = (cells.centres[node] - corners.min(axis=0)) / np.ptp(corners, axis=0) - 0.5
        shown = page.hover(x, -y)
        assert (int(shown["Node"]), int(shown["Hits"])) == (node, model.hits.ravel()[node])
        assert float(shown["c2"]) == pytest.approx(model.node_weights[node, 1], abs=0.01)
    pictures = set()
    for layer in "U-matrix", "Hits", "Colours", "Clusters", "c4":
        Select(page["layer"]).select_by_visible_text(layer)
        pictures.add(page.picture())
    assert len(pictures) == 5


def test_a_sphere_turns(page, rng):
    model = somcli.train(blobs(rng), {"map": {"topology": "sphere", "size": 200}})
    page.open(model)
    before = int(page.hover()["Node"])
    assert before == (model.positions @ [np.cos(0.3), 0, np.sin(0.3)]).argmax()
    webdriver.ActionChains(page.browser, 0).drag_and_drop_by_offset(page["map"], 150, 0).perform()
    assert model.positions[int(page.hover()["Node"]), 1] < -0.3


@pytest.mark.parametrize("example", ["colours", "mesh"])
def test_the_replay(example, page, shell):
    shell("train", ROOT / "configs" / f"{example}.yaml")
    page.open(somcli.load("som.h5"))
    end = page.picture("mesh")
    page["reset"].click()
    start = page.picture(), page.picture("mesh")
    assert page["caption"].text == "step 0"
    page["start"].click()
    WebDriverWait(page.browser, 10, 0.05).until(
        lambda _: int(page["slider"].get_property("value")) > 3
    )
    page["stop"].click()
    caption = page["caption"].text
    time.sleep(0.3)
    assert page["caption"].text == caption
    assert page.picture() != start[0]
    page["slider"].send_keys(webdriver.Keys.END)
    assert page.picture("mesh") == end != start[1]


def test_names_stay_text(page, rng):
    name, label = "</script><img src=x onerror=alert(1)>", "<!--<script>$data & 'é'"
    frame = pd.DataFrame({name: rng.random(50), "b": rng.random(50), "kind": label})
    page.open(somcli.train(frame, {"input": {"label": "kind"}, "map": {"size": [3, 3]}}))
    shown = page.hover()
    assert name in shown
    assert shown["kind"].startswith(label)
    assert page.browser.find_elements("tag name", "img") == []


def test_a_large_map_stays_small(page, rng):
    training = {"epochs": 12, "snapshots": 13, "init": "uniform"}
    frame = (
        pd.DataFrame(rng.random((500, 70))).add_prefix("f").assign(kind=rng.integers(9, size=500))
    )
    page.open(
        somcli.train(
            frame, {"input": {"label": "kind"}, "map": {"size": [200, 200]}, "training": training}
        )
    )
    assert page.path.stat().st_size < 15e6
    assert "f0" in page.hover()
