"""`--device auto` takes a GPU only for a job that repays starting it."""

import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.runs.device_choice import device_for
from hoglbp_torch.runs.job_size import gpu_work
from hoglbp_torch.runs.tasks import task_of
from tests.helpers import write_images


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_more_threads_keep_a_job_on_the_cpu(gpu, monkeypatch):
    for threads, wanted in (1, "cuda"), (64, "cpu"):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        assert device_for("auto", work=30).type == wanted
    assert device_for("cpu", work=1e9).type == "cpu"


def test_a_long_job_stays_on_the_cpu_if_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device_for("auto", work=1e9).type == "cpu"


def test_the_work_of_a_search_follows_the_pixels_that_are_searched(tmp_path):
    [photo] = write_images(tmp_path, 1, size=(480, 640)).iterdir()
    face = hl.load("face")
    one = gpu_work(face, [photo])
    assert 0.002 < one < 0.02
    assert gpu_work(face, [photo] * 1000) == pytest.approx(1000 * one)
    assert gpu_work(face, [photo, tmp_path / "missing.jpg"]) == pytest.approx(one)
    assert gpu_work(face.search(smallest=2 * face.smallest), [photo]) == pytest.approx(
        one / 4, rel=0.05
    )


def test_every_frame_of_a_video_counts(data):
    frame = hl.load("face").seconds_a_gpu_saves((576, 768))
    assert gpu_work(hl.load("face"), [data / "video/crossing.mp4"]) == pytest.approx(400 * frame)


def test_a_network_trains_on_the_gpu_and_the_main_job_on_the_cpu(data, gpu):
    for folder, name, wanted in [
        ("chess", "detector", "cuda"),
        ("chess", "template", "cpu"),
        ("course", "human", "cpu"),
    ]:
        config = hl.read_config(name)
        work = task_of(config.kind).work(hl.read_dataset(data / folder), config)
        assert device_for("auto", work).type == wanted


def test_short_commands_stay_on_the_cpu(hoglbp, stripes, monkeypatch):
    works = []

    def recorded(name, work=0):
        works.append(work)
        assert device_for(name, work).type == "cpu"
        return torch.device("cpu")

    for module in "training", "evaluation", "workers":
        monkeypatch.setattr(f"hoglbp_torch.runs.{module}.device_for", recorded)
    for command in [
        ("train", "--data", stripes, "--feature", "hog", "--max-epochs", 1, "--out", "run"),
        ("evaluate", "run"),
        ("features", stripes, "--out", "vectors.npy"),
        ("predict", "face", stripes),
    ]:
        works.clear()
        hoglbp(*command, "--device", "auto")
        assert works
        assert (max(works) > 0) == (command[0] in ("train", "predict"))
