import gc
import logging
import os
from pathlib import Path
from typing import NamedTuple

import pytest

# The tests run in a process for each core, so their threads must not compete. Torch reads these
# when it is imported, here and in every process that a test starts.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported

from hoglbp_torch.cli import main
from tests.helpers import write_images

# Between them, these reach all the code that shares its work among threads.
THREADED = {
    "features",
    "compat",
    "data",
    "learners",
    "test_library",
    "test_saved",
    "test_templates",
}


# These start first, so that no process is left working alone at the end.
LONGEST = {"test_detection_accuracy", "test_export", "test_detector", "test_many_classes"}

# Compiling and tracing make many lasting objects, and searching them for cycles takes long.
gc.set_threshold(200_000)

# Pytest gives a handler to each logger that keeps to itself. Torch would then log all it traces.
logging.getLogger("torch.__trace").propagate = True


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)


@pytest.fixture(autouse=True, scope="module")
def _threads(request):
    is_threaded = THREADED & {request.path.parent.name, request.path.stem}
    torch.set_num_threads(2 if is_threaded else 1)


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail("CI needs the public data sets in ../shared/data")
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def hoglbp(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. It must succeed, or else fail with the message `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=None):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert (status != 0) == (fails is not None), outcome.err
        if fails is not None:
            assert any(fails in line for line in outcome.err.splitlines()), outcome.err
        return outcome

    return run


@pytest.fixture
def stripes(tmp_path):
    """Two class folders without a test part."""
    write_images(tmp_path / "stripes/fence", 10)
    write_images(tmp_path / "stripes/no-fence", 10, upright=False)
    return tmp_path / "stripes"
