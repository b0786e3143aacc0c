"""What only shows in a real process: start-up, teams of workers, kills and full disks."""

import os
import signal
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path

import pytest

from hoglbp_torch import load, read_image
from hoglbp_torch.cli import main
from hoglbp_torch.data.images import to_pil
from tests.helpers import portrait, write_images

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


def test_a_small_job_does_without_numba_and_finds_the_same(hoglbp):
    to_pil(portrait(0)).save("a.png")
    predict = "predict", "face", "a.png", "--threshold", 0.2
    done = python("-X", "importtime", "-m", "hoglbp_torch", *predict)
    assert done.stdout == hoglbp(*predict).out
    assert "(0." in done.stdout
    assert " numba" not in done.stderr


@pytest.fixture
def many(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 8, "--out", "run")
    return write_images(Path("many"), 200)  # too many for a small job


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
        "read = images.read_stored\n"
        "images.read_stored = lambda f: os._exit(9) if '/100.' in str(f) else read(f)\n"
        "hoglbp_torch.cli.run()\n"
    )
    done = python(*TORCHRUN, "mortal.py", *command, many)
    assert "exitcode  : 9" in done.stderr or "exitcode: 9" in done.stderr
    assert (done.returncode, done.stdout) == (1, "")
    assert not Path("short.npy").exists()


def train_aloud(folder, pipe):
    sys.stdout = sys.stderr = os.fdopen(pipe, "w", buffering=1)
    main(["train", "--data", str(folder)])


@pytest.mark.skipif(sys.platform != "linux", reason="torch can be forked on Linux alone")
def test_a_kill_harms_no_earlier_run_and_leaves_no_partial_model(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 8)
    [first] = Path("runs").glob("*/model.safetensors")
    before, start = first.read_bytes(), time.perf_counter()
    hoglbp("train", "--data", stripes, "--out", "timed")
    duration = time.perf_counter() - start

    for share in 0, 0.3, 0.6, 0.9:  # of the run; a fork has no imports to wait for
        reading, writing = os.pipe()
        process = get_context("fork").Process(target=train_aloud, args=(stripes, writing))
        process.start()
        os.close(writing)
        with os.fdopen(reading) as messages:
            next(line for line in messages if "training and" in line)
            time.sleep(share * duration)
            process.kill()
            process.join()
        assert process.exitcode == -signal.SIGKILL or share > 0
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
