import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hoglbp_torch import HOG, Perceptron
from hoglbp_torch.runs import folders as runs
from tests.helpers import write_images

QUICK = "--hidden", 8


@pytest.mark.parametrize(("name", "count", "least"), [("course", 10, 0.8), ("people", 1495, 0.96)])
def test_accuracy_on_real_images(hoglbp, data, name, count, least):
    hoglbp("train", "--feature", "hoglbp", "--hidden", 400, "--data", data / name)
    figures = json.loads(hoglbp("evaluate", "--json").out)
    assert figures["count"] == count
    assert figures["accuracy"] >= least


def test_the_scripts_run_the_main_job_without_data(tmp_path):
    root, outputs = Path(__file__).parents[2], []
    for script in ["train.py", "--feature", "hoglbp", "--hidden", "400"], ["evaluate.py"]:
        command = [sys.executable, root / script[0], *script[1:]]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "synthetic" in done.stderr
        assert "accuracy" not in done.stdout.lower()
        outputs.append(done.stdout)
    assert outputs[0] == outputs[1]


def test_evaluate_repeats_the_split_of_the_run(hoglbp, stripes):
    trained = hoglbp("train", "--data", stripes, *QUICK)
    assert "20% of each class is held out" in trained.err
    assert "Accuracy: 100.0% (4 of 4)" in trained.out
    moved = stripes.rename("moved")
    hoglbp("evaluate", fails="no longer at")
    assert hoglbp("evaluate", "--data", moved).out == trained.out


def test_a_seed_fixes_the_model_file_whatever_the_test_images(hoglbp, tmp_path):
    for part in "train", "test":
        write_images(tmp_path / f"d/{part}/pos", seed=len(part))
        write_images(tmp_path / f"d/{part}/neg", seed=len(part), upright=False)
    files = []
    for index, seed in enumerate([1, 1, 2]):
        write_images(tmp_path / "d/test/pos", seed=10 + index, size=(50, 70))
        hoglbp("train", "--data", "d", "--seed", seed, "--out", index, "--test-share", 0, *QUICK)
        files.append((tmp_path / f"{index}/model.safetensors").read_bytes())
    assert files[0] == files[1] != files[2]


def test_experiments_share_their_features_and_one_table(hoglbp, stripes, monkeypatch):
    seen, forward = [], HOG.forward
    monkeypatch.setattr(HOG, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    grid = "--feature", "hog", "hoglbp", "--hidden", 4, 8
    table = hoglbp("train", "--data", stripes, *grid, "--out", "grid").out.splitlines()
    names = ["hog-4", "hog-8", "hoglbp-4", "hoglbp-8"]
    assert [row.split()[0] for row in table[2:]] == names
    assert sum(seen) == 20
    assert json.loads(hoglbp("evaluate", "grid/hog-8", "--json").out)["count"] == 4
    hoglbp("predict", "grid", stripes, fails="choose one of grid/hog-4")


def test_tensorboard_gets_curves_settings_and_pictures(hoglbp, stripes):
    hoglbp("train", "--data", stripes, *QUICK, "--max-epochs", 7, "--out", "run")
    events = EventAccumulator("run").Reload()
    assert [event.step for event in events.Scalars("train/mean_error")] == list(range(1, 8))
    assert [event.step for event in events.Scalars("test/accuracy")] == list(range(1, 8))
    assert events.Scalars("test/accuracy")[-1].value == events.Scalars("final/accuracy")[0].value
    assert events.Scalars("final/count")[0].value == 4
    assert {"verdicts", "gradient-magnitude", "hog", "lbp"} <= set(events.Tags()["images"])
    assert events.PluginTagToContent("pr_curves")
    assert b"perceptron.hidden" in b"".join(events.PluginTagToContent("hparams").values())


def test_says_why_it_stopped_and_when_it_learnt_nothing(hoglbp, stripes):
    idle = hoglbp("train", "--data", stripes, *QUICK, "--learning-rate", 1e-9).err
    assert "epoch 2" in idle
    assert "tolerance" in idle
    assert "learnt nothing" in idle
    cut = hoglbp("train", "--data", stripes, "--max-epochs", 5, "--tolerance", 0).err
    assert "epoch limit" in cut
    assert "learnt nothing" not in cut


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--hidden", 0], "hidden = 0"),
        (["--hidden", "many"], "--hidden"),
        (["--feature", "sift"], "feature must be one of"),
        (["--config", "absent"], "no config absent"),
        (["--data", "absent"], "absent does not exist"),
        (["--size", 8, 8], "too small"),
        (["--set", "hog.size=3"], "no setting hog.size"),
        (["--test-share", 1], "test_share"),
        (["--positive", "gate"], "gate is not a class"),
        (["--device", f"cuda:{torch.cuda.device_count()}"], "not available"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(hoglbp, stripes, options, message):
    assert (
        hoglbp("train", "--data", stripes, "--config", "human", *options, fails=message).err.count(
            "\n"
        )
        == 1
    )
    assert not list(Path("runs").glob("*"))


def test_unusable_images_are_named_before_training(hoglbp, stripes):
    write_images(stripes / "fence/tiny", 1, size=(9, 9))
    message = "tiny/1.png: an image 9 high and 9 wide is too small"
    hoglbp("train", "--config", "human", "--data", stripes, fails=message)
    (stripes / "fence/tiny/1.png").write_text("not a picture")
    hoglbp("train", "--data", stripes, fails="tiny/1.png is damaged")


def test_an_unclear_positive_class_is_asked_for(hoglbp, stripes):
    (stripes / "no-fence").rename(stripes / "[red]blind")
    hoglbp("train", "--data", stripes)  # only the perceptron needs one
    hoglbp("train", "--config", "human", "--data", stripes, fails="--positive")
    assert "[red]blind" in hoglbp("train", "--data", stripes, "--positive", "fence", *QUICK).out


def test_training_inside_the_data_folder_does_not_learn_from_runs(hoglbp, stripes, monkeypatch):
    monkeypatch.chdir(stripes)
    for out in [], ["--out", "mine"], []:
        assert "in 2 classes" in hoglbp("train", "--data", ".", *QUICK, *out).err


def test_runs_never_share_a_folder(hoglbp, stripes, monkeypatch):
    hoglbp("train", "--data", stripes, "--out", "first", *QUICK)
    before = Path("first/model.safetensors").read_bytes()
    hoglbp("train", "--data", stripes, "--out", "first", fails="already holds")
    assert Path("first/model.safetensors").read_bytes() == before
    monkeypatch.setattr(runs, "strftime", lambda _: "same-second")
    assert runs.fresh_folder("a") != runs.fresh_folder("a")


@pytest.mark.parametrize("target", [(Perceptron, "fit_with"), (Path, "replace")])
def test_an_interrupted_run_leaves_only_what_was_there(hoglbp, stripes, monkeypatch, target):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    Path("run").mkdir()
    Path("run/notes.txt").touch()
    monkeypatch.setattr(*target, interrupt)
    hoglbp("train", "--data", stripes, "--out", "run", *QUICK, fails="Interrupted")
    assert [path.name for path in Path("run").iterdir()] == ["notes.txt"]
