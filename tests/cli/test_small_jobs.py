"""Which jobs a command does without Numba. `test_processes.py` runs one."""

from pathlib import Path

import pytest
import torch
from PIL import Image

from hoglbp_torch import load
from hoglbp_torch.detect.proposals import KEPT, greedy_suppression
from hoglbp_torch.kernels import dispatch, jit, small_jobs, suppression_kernels
from hoglbp_torch.runs.job_size import seconds_to_answer
from tests.helpers import write_images

SAVED = Path(__file__).parents[1] / "models/saved/format-2"


@pytest.fixture
def is_small(hoglbp, monkeypatch):
    """Run a command as a process's only job. This process has Numba already, and keeps it."""
    monkeypatch.setattr(small_jobs, "_is_choice_open", True)
    monkeypatch.setattr(small_jobs, "_is_numba_skipped", False)
    write_images(Path("few"), 2, size=(64, 64))

    def run(*arguments):
        hoglbp(*arguments)
        return small_jobs.is_numba_skipped()

    return run


@pytest.mark.parametrize("model", ["auto", "network", "template"])
def test_a_few_small_images_are_a_small_job(is_small, model):
    assert is_small("predict", SAVED / f"{model}.safetensors", "few")


def test_so_are_their_features(is_small):
    assert is_small("features", "few", "--out", "a.npy")


def test_so_is_scoring_a_few(is_small, stripes):
    is_small("train", "--data", stripes, "--hidden", 8, "--max-epochs", 2, "--out", "run")
    assert not small_jobs.is_numba_skipped()  # training is never one
    assert is_small("evaluate", "run")


def test_learning_words_is_not(is_small):
    assert not is_small("features", "few", "--feature=bow", "--set=bow.words=4", "--out", "a.npy")


def test_a_program_that_imports_the_library_keeps_the_kernels(hoglbp, monkeypatch):
    monkeypatch.setattr(small_jobs, "_is_numba_skipped", False)
    hoglbp("predict", "face", write_images(Path("few"), 1))
    assert not small_jobs.is_numba_skipped()


@pytest.mark.parametrize(
    ("files", "search", "wanted"),
    [
        (["photo.jpg"], {}, True),
        (["photo.jpg", "broken.jpg"], {}, True),
        (["photo.jpg"] * 10, {}, False),
        (["photo.jpg"], {"smallest": 6}, False),
        (["large.jpg"], {}, False),
        (["stack.tif"], {}, False),
        (["clip.mp4"], {}, False),
    ],
)
def test_the_size_of_a_job_counts_all_that_is_searched(is_small, files, search, wanted):
    Image.new("L", (1200, 900)).save("photo.jpg")
    Image.new("L", (4000, 3000)).save("large.jpg")
    Image.new("L", (8, 8)).save("stack.tif", save_all=True, append_images=[Image.new("L", (8, 8))])
    Path("broken.jpg").touch()
    Path("clip.mp4").touch()
    small_jobs.skip_numba_if_small(seconds_to_answer(load("face").search(**search), files))
    assert small_jobs.is_numba_skipped() == wanted


def test_a_long_chain_of_boxes_is_decided_without_numba(monkeypatch):
    monkeypatch.setattr(jit, "CAN_COMPILE", False)
    monkeypatch.setattr(dispatch, "find_kernel", dispatch.find_kernel.__wrapped__)
    monkeypatch.setattr(suppression_kernels, "_is_kept", suppression_kernels._is_kept.py_func)
    monkeypatch.setattr(suppression_kernels, "_clashes", suppression_kernels._clashes.py_func)
    boxes = torch.tensor([[[x, 0.0, x + 10, 10] for x in range(0, 160, 4)]])
    arguments = boxes, torch.zeros(1, 40).long(), torch.ones(1, 40).bool(), 0.3, 1.0, False
    assert greedy_suppression(*arguments).tolist() == [[KEPT, 0] * 20]
