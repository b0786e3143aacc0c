"""`train --from`: a detector that goes on from another's weights."""

import json
from pathlib import Path

import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.images import to_pil
from tests.data.annotated import labelme, shape
from tests.helpers import portrait, shape_scene


def test_going_on_starts_from_the_same_outputs():
    network = hl.load("face").network
    cells = network.features(portrait()[None, :, :192, :192])
    with torch.no_grad():
        before = network.perceptron(cells)
        network.perceptron.resume_training(cells)
        assert torch.allclose(network.perceptron.train()(cells), before, atol=2e-3)
        network.perceptron.end_training()
        assert torch.allclose(network.perceptron(cells), before, atol=0.02)


def test_old_classes_keep_their_weights_when_one_is_added():
    face, image = hl.load("face"), portrait()
    [found] = face([image])
    weights = {name: each.clone() for name, each in face.state_dict().items()}
    config = hl.read_config("detector", {"network.steps": 5})
    boxes = [[[20, 380, 90, 450], found["boxes"][0].tolist()]]
    model = hl.Detector(config).fit([image], boxes, [["badge", "face"]], start=face)

    [result] = model([portrait(12)], threshold=0.1)
    best = result["boxes"][result.names.index("face")]
    assert box.iou(best[None].numpy(), face([portrait(12)])[0]["boxes"].numpy()).max() > 0.6
    assert model.config.network.widths == face.config.network.widths
    assert all(torch.equal(each, weights[name]) for name, each in face.state_dict().items())


def write_scenes(folder, seeds):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        image, [corners] = shape_scene(seed, ["ring"], size=(100, 200))
        to_pil(image).save(folder / f"{seed}.png")
        ring = shape("rectangle", [corners[:2], corners[2:]], "ring")
        (folder / f"{seed}.json").write_text(labelme(ring, image=f"{seed}.png"))


def test_what_the_earlier_model_learnt_is_never_tested(hoglbp):
    quick = "--set", "network.steps=2"
    write_scenes(Path("all"), range(6))
    hoglbp("train", "--data", "all", "--out", "first", "--test-share", 0, *quick)
    write_scenes(Path("all"), range(6, 10))
    hoglbp(
        "train", "--data", "all", "--out", "second", "--from", "first", "--test-share", 0.5, *quick
    )
    tested = [each["file"] for each in json.loads(Path("second/data.json").read_text())["test"]]
    assert len(tested) == 2
    assert all(int(Path(each).stem) >= 6 for each in tested)

    write_scenes(Path("others"), range(20, 23))
    hoglbp("train", "--data", "others", "--out", "third", "--from", "second", *quick)
    said = hoglbp("evaluate", "third", "--data", "all", "--json")
    assert json.loads(said.out)["count"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", "face", "--set", "network.depth=6"], "network.depth is"),
        (["--from", "face", "--config", "template"], "templates cannot go on"),
        (["--from", "face", "--config", "auto"], "always trained afresh"),
        (["--from", "nowhere"], "no model at nowhere"),
    ],
)
def test_what_cannot_go_on_is_refused(hoglbp, options, message):
    write_scenes(Path("all"), range(2))
    hoglbp("train", "--data", "all", "--out", "run", *options, fails=message)
    assert not Path("run").exists()
