"""Nothing is lost, whatever goes wrong."""

import os
import resource
import shutil
import subprocess
import sys
import zipfile

import h5py
import pytest

import somcli
from somcli import limits
from tests.conftest import ROOT
from tests.helpers import blobs


@pytest.fixture
def model(shell, rng):
    shell.train(shell.write_rows("data.csv", blobs(rng, 2000)))
    return shell.folder / "som.h5"


def test_train_replaces_only_its_own_model(shell, model):
    shell("train", "config.yaml")
    before = model.read_bytes()
    for arguments in (
        ["config.yaml", "--set", "training.seed=1"],
        [shell.config("data.csv", "other.yaml")],
    ):
        assert "--force" in shell.refusal("train", *arguments)
    assert "not a somcli model" in shell.refusal(
        "train", "config.yaml", "-o", shell.write("notes.txt", "mine")
    )
    assert model.read_bytes() == before
    shell("train", "other.yaml", "--force")
    assert model.read_bytes() != before


def test_no_command_writes_over_its_input_or_a_model(shell, model):
    os.symlink("data.csv", "link.csv")
    for command in (
        ["train", "config.yaml"],
        ["map", "data.csv"],
        ["summarize", "data.csv"],
        ["export"],
    ):
        assert "an input" in shell.refusal(*command, "-o", "link.csv", "--force")
    for command in ["map", "data.csv"], ["export"], ["report"]:
        assert "is a model" in shell.refusal(*command, "-o", "som.h5")
    for name in "data.csv", "config.yaml":
        assert "an input" in shell.refusal("map", "-", "-o", name, input="")
    with pytest.raises(somcli.InputError, match="force=True"):
        somcli.load("som.h5").save("data.csv")
    assert ".parquet" in shell.refusal("map", "data.csv", "-o", "out.xlsx")
    with open("data.csv") as stream:
        assert "an input" in shell.refusal("map", "-", "-o", "data.csv", stdin=stream)
    assert "no folder" in shell.refusal("train", "config.yaml", "-o", "absent/som.h5")


@pytest.mark.parametrize(
    "command",
    [
        ["train", "config.yaml"],
        ["cluster", "-k", 2],
        *(["map", "data.csv", "-o", f"out.{e}"] for e in ("csv", "h5", "parquet")),
    ],
)
def test_a_full_disk_leaves_earlier_files_whole(command, shell, model):
    shell(*command)
    before = {path: path.read_bytes() for path in shell.folder.iterdir()}
    done = shell(
        *command, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert "File too large" in done.stderr
    assert {path: path.read_bytes() for path in shell.folder.iterdir()} == before


def test_bad_input_leaves_earlier_files_whole(shell, model):
    shell("map", "data.csv", "-o", "out.csv")
    with open("data.csv", "a") as stream:
        stream.write("1,2,3,oops\n")
    before = {path: path.read_bytes() for path in shell.folder.iterdir()}
    assert "line 2002" in shell.refusal("train", "config.yaml")
    assert "line 2002" in shell.refusal("map", "data.csv", "-o", "out.csv")
    assert {path: path.read_bytes() for path in shell.folder.iterdir()} == before


def test_cut_foreign_newer_and_inconsistent_models(shell, model):
    assert "cut short" in shell.refusal(
        "info", "-m", shell.write("cut.h5", model.read_bytes()[:5000])
    )
    assert "not a somcli model" in shell.refusal("info", "-m", "data.csv")
    with h5py.File("foreign.h5", "w") as file:
        file["weights"] = [1]
    assert "not a somcli model" in shell.refusal("info", "-m", "foreign.h5")
    with h5py.File(model, "r+") as file:
        file["edges"][0, 0] = 10**6
    assert "damaged" in shell.refusal("info")
    with h5py.File(model, "r+") as file:
        file.attrs["format_version"] = 99
    assert "Upgrade somcli" in shell.refusal("info")


def test_a_map_too_large_for_memory_is_refused_at_once(shell, rng):
    shell.write_rows("wide.csv", rng.random((3, 5000)))
    assert "GB of memory" in shell.refusal(
        "train", shell.config("wide.csv", map={"size": [2000, 2000]})
    )


def test_an_endless_line_is_refused(shell):
    assert f"{limits.LINE_BYTES:,} bytes" in shell.refusal(
        "init", shell.write("line.csv", "1," * 40_000_000)
    )


@pytest.mark.parametrize(
    ("membership", "limit"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_an_enclosing_cgroup_limits_the_memory(membership, limit, tmp_path):
    files = {"proc/self/cgroup": membership, f"sys/fs/cgroup/{limit}": "123456789\n"}
    for name, content in (files | {"sys/fs/cgroup/job/step/memory.max": "max\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert limits.usable_memory(tmp_path) == 123456789


def test_twenty_cold_jobs_and_a_damaged_cache(shell, model):
    environment = {"SOMCLI_CACHE": str(shell.folder / "cache")}
    options = {
        "env": os.environ | environment,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    results = [
        job.communicate() for job in [shell.start("map", "data.csv", **options) for _ in range(20)]
    ]
    expected = shell("map", "data.csv").stdout
    assert {output for output, _ in results} == {expected}
    assert any("Compiling" in log for _, log in results)
    kernel = next(path for path in shell.folder.glob("cache/*/rows.*") if path.suffix != ".lock")
    kernel.write_bytes(kernel.read_bytes()[:200])
    assert shell("map", "data.csv", env=environment).stdout == expected


def test_a_built_wheel_runs_elsewhere_with_no_compiler_and_no_writable_cache(shell):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", shell.folder],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(shell.folder.glob("*.whl"))).extractall("site")
    shutil.copy(ROOT / "data" / "penguins.csv", ".")
    environment = {"PYTHONPATH": "site", "PATH": "", "HOME": "/dev/null"}

    def run(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )

    assert str(shell.folder) in run("-c", "import somcli; print(somcli.__file__)").stdout
    assert "SOMCLI_CACHE" in run("-m", "somcli", "train", shell.config("penguins.csv")).stderr
    run("-m", "somcli", "report")
    assert "drawMesh" in (shell.folder / "report.html").read_text()
