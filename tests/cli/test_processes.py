"""What only shows in a real process: start-up, teams of workers, kills and full disks."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hoglbp_torch import load, read_image
from tests.helpers import write_images

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals and limits")
TORCHRUN = (
    "-m",
    "torch.distributed.run",
    "--nproc-per-node",
    "2",
    "--rdzv-backend",
    "c10d",
    "--rdzv-endpoint",
    "127.0.0.1:0",
    "--local-addr",
    "127.0.0.1",
)


def python(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )


def test_help_does_not_import_torch():
    done = python("-X", "importtime", "-m", "hoglbp_torch", "train", "--help")
    assert "--hidden" in done.stdout
    assert " torch" not in done.stderr


@pytest.fixture
def many(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 8, "--out", "run")
    return write_images(Path("many"), 150)


def test_two_workers_give_the_output_of_one(hoglbp, many):
    predict = "predict", "run", many, "--json"
    assert python(*TORCHRUN, "-m", "hoglbp_torch", *predict).stdout == hoglbp(*predict).out
    python(*TORCHRUN, "-m", "hoglbp_torch", "features", many, "--out", "two.npy")
    hoglbp("features", many, "--out", "one.npy")
    assert Path("two.npy").read_bytes() == Path("one.npy").read_bytes()


@pytest.mark.parametrize("command", [["predict", "run"], ["features", "--out", "short.npy"]])
def test_a_worker_that_dies_leaves_no_result(many, command):
    Path("mortal.py").write_text(
        "import os, hoglbp_torch.cli, hoglbp_torch.data.images as images\n"
        "read = images.read_picture\n"
        "images.read_picture = lambda f, how: os._exit(9) if '/100.' in f else read(f, how)\n"
        "hoglbp_torch.cli.run()\n"
    )
    done = python(*TORCHRUN, "mortal.py", *command, many)
    assert "exitcode  : 9" in done.stderr or "exitcode: 9" in done.stderr
    assert (done.returncode, done.stdout) == (1, "")
    assert not Path("short.npy").exists()


@posix_only
def test_a_kill_harms_no_earlier_run_and_leaves_no_partial_model(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 8)
    [first] = Path("runs").glob("*/model.safetensors")
    before, rng = first.read_bytes(), random.Random(0)
    for _ in range(4):
        command = [sys.executable, "-m", "hoglbp_torch", "train", "--data", stripes]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as process:
            next(line for line in process.stderr if b"training and" in line)
            time.sleep(rng.uniform(0, 1.2))
            process.kill()
    assert first.read_bytes() == before
    for file in Path("runs").glob("*/model.safetensors"):
        assert load(file)([read_image(stripes / "fence/1.png")])[0]["label"] == "fence"
    assert "Accuracy: 100.0%" in hoglbp("evaluate").out


@posix_only
@pytest.mark.parametrize("room", [100, 3000, 20_000, 5_000_000])
def test_a_full_disk_gets_a_message_and_leaves_nothing(hoglbp, stripes, room):
    hoglbp("train", "--data", stripes, "--hidden", 8, "--out", "earlier")
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    done = python(
        "-c",
        f"{limit}; import hoglbp_torch.cli as c; c.run()",
        "train",
        "--config=human",
        "--data",
        stripes,
        "--out",
        "full",
    )
    assert done.returncode == 1
    assert "File too large" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not Path("full").exists()
    assert "Accuracy" in hoglbp("evaluate", "earlier").out
