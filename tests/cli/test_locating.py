import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngImageFile
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hoglbp_torch import InputError, load, predict_files, read_dataset, train
from tests.helpers import write_bins


@pytest.fixture
def bins(tmp_path):
    return write_bins(tmp_path / "bins")


def test_from_masks_to_depths(hoglbp, bins):
    assert "barrel config" in hoglbp("train", "--data", bins, "--out", "run").err
    figures = json.loads(hoglbp("evaluate", "--json", "run").out)
    assert (figures["precision"], figures["recall"]) == (1, 1)
    assert figures["depth_mae"] < 0.05
    photo = bins / "images/3.png"
    line = json.loads(hoglbp("predict", "run", photo, "--json", "--draw", "out").out)
    assert list(line) == ["image", "boxes", "scores", "centroids", "depths"]
    assert line["depths"] == pytest.approx([3], abs=0.05)
    tags = EventAccumulator("run").Reload().Tags()
    assert {"colours-lab", "colours-ycbcr", "depth", "located"} <= set(tags["images"])
    assert "train/log_likelihood_of_object" in tags["scalars"]


def test_without_distances_depths_are_null(hoglbp, bins):
    (bins / "distances.csv").unlink()
    hoglbp("train", "--data", bins, "--out", "run")
    line = json.loads(hoglbp("predict", "run", bins / "images/3.png", "--json").out)
    assert line["depths"] is None
    assert json.loads(hoglbp("evaluate", "run", "--json").out)["depth_mae"] is None


def speck(path):
    picture = Image.new("L", (400, 300))
    picture.paste(255, (0, 0, 3, 3))
    picture.save(path)


def distance(text):
    return lambda path: path.write_text(path.read_text().replace("3.png,3", text))


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("masks/3.png", Path.unlink, "has no mask"),
        ("masks/3.png", lambda path: Image.new("L", (40, 30)).save(path), "the mask is 40 x 30"),
        ("masks/3.png", speck, "too few for the mixture"),
        ("images/3.png", lambda path: Image.open(path).convert("L").save(path), "grey"),
        ("distances.csv", distance(""), "is missing"),
        ("distances.csv", distance("3.png,0"), "not a number above 0"),
        ("distances.csv", distance("3.png,far"), "not a number above 0"),
        ("distances.csv", distance("3.png,3,5"), "too many cells"),
    ],
)
def test_bad_data_names_the_file(hoglbp, bins, file, spoil, message):
    spoil(bins / file)
    assert "3.png" in hoglbp("train", "--data", bins, fails=message).err


@pytest.mark.parametrize("file", ["images/7.png", "masks/7.png"])
def test_a_bad_test_file_stops_the_run_before_it_trains(bins, tmp_path, file):
    Image.new("L", (40, 30)).save(bins / file)
    tasks = []
    with pytest.raises(InputError, match=file):
        train(
            bins,
            out=tmp_path / "run",
            split="ordered",
            progress=lambda task, *_: tasks.append(task),
        )
    assert not tasks


def test_copies_are_left_out_of_the_test_without_another_decoding(hoglbp, bins, monkeypatch):
    for folder in "images", "masks":
        shutil.copytree(bins / folder, Path("data/train", folder))
        Path("data/test", folder).mkdir(parents=True)
        Path("data/train", folder, "4.png").rename(Path("data/test", folder, "new.png"))
        shutil.copy(bins / folder / "3.png", Path("data/test", folder, "copy.png"))
    decoded = Counter()
    prepare = PngImageFile.load_prepare

    def count_and_prepare(picture):
        decoded[Path(picture.fp.name).relative_to(Path.cwd()).as_posix()] += 1
        prepare(picture)

    monkeypatch.setattr(PngImageFile, "load_prepare", count_and_prepare)
    outcome = hoglbp("train", "--data", "data")
    assert "trained on (1): test/images/copy.png" in outcome.err
    assert "1 of 1 objects" in outcome.out
    assert decoded["data/train/images/3.png"] == decoded["data/test/images/copy.png"] == 1
    assert decoded["data/test/images/new.png"] == 3  # to check it, to test it and to draw it
    assert decoded["data/test/masks/new.png"] == 2  # to find its classes, and to check it


def test_barrels_give_the_published_figures(hoglbp, data):
    hoglbp("train", "--data", data / "barrels", "--out", "run")
    figures = json.loads(hoglbp("evaluate", "run", "--json").out)
    assert (figures["precision"], figures["recall"]) == (1, 1)
    assert figures["depth_mae"] <= 0.21  # 0.19 m is published


def test_a_locator_writes_its_own_class_as_outlines_that_it_reads_back(bins, tmp_path):
    (bins / "labelmap.txt").write_text("background:0,0,0::\nblue bin:255,255,255::\n")
    model = load(train(bins, out=tmp_path / "run", test_share=0).folder)
    truth = np.array(Image.open(bins / "masks/3.png"))
    for format in "coco", "yolo", "voc", "labelme":
        folder = tmp_path / format
        folder.mkdir()
        shutil.copy(bins / "images/3.png", folder)
        list(predict_files(model, [folder], format=format, out=folder))
        [sample] = read_dataset(folder, "locator").train
        assert (sample.names, sample.is_checked) == (["blue bin"], False)
        assert np.count_nonzero((sample.read_mask() > 0) != truth) < 0.03 * truth.sum()
