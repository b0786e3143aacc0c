import os
from pathlib import Path
from typing import NamedTuple

import pytest

from hoglbp_torch.cli import main
from tests.helpers import write_images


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
