"""The Triton kernels: on a card where there is one, and otherwise through the interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import somcli
from somcli.backends.devices import backend_for
from somcli.core.metric import Metric
from tests.conftest import ROOT
from tests.helpers import LATTICES, METRICS, blobs
from tests.test_search import KINDS, assert_exact, awkward

HAS_CARD = os.path.exists("/dev/nvidiactl")
needs_triton = pytest.mark.skipif(
    not (find_spec("triton") and find_spec("torch")), reason="needs Triton and PyTorch"
)
pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning"
)  # the interpreter's NumPy meets NaN


@pytest.fixture
def gpu(monkeypatch):
    """Screens even tiny searches."""
    monkeypatch.setenv("TRITON_INTERPRET", "0" if HAS_CARD else "1")
    backend_for("cuda")
    from somcli.backends.cuda import search as module

    monkeypatch.setattr(module, "_WORTH_SCREENING", 0)
    return module


@needs_triton
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_search_equals_the_reference(kind, metric, gpu, rng):
    rows, weights = awkward(kind, rng, 70 if kind == "plain" else 5, 140, 40)
    search = gpu.CudaSearch(weights, Metric(metric), 10**12)
    assert_exact(search.find(rows, second=True), rows, weights, metric)
    assert np.array_equal(search.find(rows).node, search.find(rows, second=True).node)


@needs_triton
@pytest.mark.parametrize(
    ("grid", "metric"),
    list(
        zip(["ring", "sphere", "hexagonal-torus", "line", "rectangular-none"], METRICS, strict=True)
    ),
)
def test_training_equals_the_cpus(grid, metric, gpu, rng):
    rows = np.c_[blobs(rng, 100, 6, gaps=0.03), rng.random(100)]
    config = {
        "input": {"weight": "c7"},
        "map": LATTICES[grid],
        "training": {"metric": metric, "epochs": 2},
    }
    cpu, card = (somcli.train(rows, config, device=device) for device in ("cpu", "cuda"))
    assert np.array_equal(cpu.weights, card.weights)
    assert np.array_equal(cpu.hits, card.hits)


@needs_triton
def test_rows_stream_through_a_small_card_and_can_be_sampled(gpu, rng, monkeypatch):
    monkeypatch.setattr("somcli.backends.cuda.backend.usable_bytes", lambda: 6000)
    monkeypatch.setattr("somcli.io.arrays.block_rows", lambda columns: 90)
    monkeypatch.setattr("somcli.training.batch._LEAST_SAMPLE", 50)
    rows, config = (
        blobs(rng, 400, 3),
        {"map": {"size": [3, 3]}, "training": {"epochs": 2, "radius": {"start": 3}}},
    )
    cpu, card = (somcli.train(rows, config, device=device) for device in ("cpu", "cuda"))
    assert card.history["rows"].tolist() == [50, 400]
    assert np.array_equal(cpu.weights, card.weights)


@needs_triton
def test_the_commands(gpu, shell, rng):
    data = shell.write_rows("data.csv", blobs(rng, 60))
    cpu = shell.train(data, training={"epochs": 2})
    assert (
        shell.train(data, "--device", "cuda", training={"epochs": 2})["topographic_error"]
        == cpu["topographic_error"]
    )
    ours, theirs = (shell.table("map", data, "--device", device) for device in ("cpu", "cuda"))
    assert [row["node"] for row in ours] == [row["node"] for row in theirs]


@needs_triton
def test_the_kernels_compile_for_a_card():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.compile_for_card"],
        env=environment,
        cwd=ROOT,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()


def test_refusal_without_a_card_or_the_extra(shell, rng):
    config = shell.config(shell.write_rows("data.csv", blobs(rng, 20)))
    message = shell.refusal(
        "train",
        config,
        "--device",
        "cuda",
        env={"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "0"},
    )
    assert "no NVIDIA card" in message or "somcli[gpu]" in message


@needs_triton
@pytest.mark.gpu
@pytest.mark.skipif(not HAS_CARD, reason="needs an NVIDIA card")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_map_repeats_and_equals_the_cpus(metric, gpu, rng):
    rows = blobs(rng, 300_000, 50, centres=20, gaps=1e-5)
    config = {"map": {"size": [90, 90]}, "training": {"epochs": 6, "metric": metric}}
    first, again, cpu = (
        somcli.train(rows, config, device=device) for device in ("cuda", "cuda", "cpu")
    )
    assert np.array_equal(first.weights, again.weights)
    assert np.array_equal(first.weights, cpu.weights)


@needs_triton
def test_a_callers_matmul_precision_is_kept_and_changes_nothing(gpu, rng, request):
    import torch

    rows = blobs(rng, 200, 5)
    model = somcli.train(rows, {"map": {"size": [9, 9]}})
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    assert np.array_equal(model.map(rows, device="cuda").node, model.map(rows).node)
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@needs_triton
@pytest.mark.parametrize(
    ("capability", "words"), [((7, 5), "capability 7.5"), ((9, 0), "C compiler")]
)
def test_a_card_that_triton_cannot_use_is_refused_at_once(capability, words, gpu, monkeypatch):
    monkeypatch.setattr("somcli.backends.cuda.card.INTERPRETED", False)
    answers = {"is_available": True, "device_count": 1, "get_device_name": "The card"}
    for name, answer in (answers | {"get_device_capability": capability}).items():
        monkeypatch.setattr(f"torch.cuda.{name}", lambda *given, answer=answer: answer)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(somcli.InputError, match=words):
        somcli.train(np.eye(3), device="cuda")
