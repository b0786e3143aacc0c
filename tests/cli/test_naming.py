"""`predict --classify`."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.nn import functional

import hoglbp_torch as hl
from hoglbp_torch.data.items import Item
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.runs.naming import Namer
from tests.helpers import noise
from tests.models.test_unknown import clean, quick
from tests.stand_in import DEVICE, counted


class Finder:
    """Finds the one object on a black ground."""

    def answer_scaled(self, images):
        ys, xs = images[0][0].nonzero().T
        return [
            Detections(boxes=torch.tensor([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1.0]]))
        ]


def portraits(people, each, seed=0, margins=(30, 10, 5, 25)):
    images, labels = clean(people, each, seed)
    return functional.pad((1 + 254 * images).byte(), margins), labels


def names(namer, images):
    found = ((image, Finder().answer_scaled([image])[0]) for image in images)
    return [namer(Item(0, None, image, image.shape[1:]), boxes).names[0] for image, boxes in found]


@pytest.mark.parametrize(("friends", "each"), [(2, 1), (3, 5)])
def test_friends_in_portraits_are_named_and_strangers_are_not(friends, each):
    namer = Namer(Finder(), quick(*portraits(range(friends), each)), None)
    party, _ = portraits(range(12), 1, seed=1, margins=(3, 50, 40, 8))
    assert names(namer, party) == [*range(friends), *["unknown"] * (12 - friends)]


def test_boxes_are_named_on_a_device():
    def on_the_device():
        classifier = quick(*portraits(range(2), 2)).to(DEVICE)
        return names(Namer(Finder(), classifier, None), portraits(range(3), 1, seed=1)[0])

    answers, counts = counted(on_the_device)
    assert answers == [0, 1, "unknown"]
    assert not counts.doubles


def test_another_friend_loosens_no_limit():
    def named(friends):
        namer = Namer(Finder(), quick(*portraits(range(friends), 2)), None)
        return [name == 0 for name in names(namer, lookalikes)]

    first, other = portraits([0, 4], 1, seed=1)[0].float()
    lookalikes = [first.lerp(other, share).byte() for share in torch.linspace(0, 0.7, 15)]
    before, after = named(2), named(5)
    assert 0 < sum(after) <= sum(before) < len(lookalikes)
    assert all(was_named for was_named, is_named in zip(before, after, strict=True) if is_named)


def test_a_yes_and_a_no_leave_no_room_for_a_stranger():
    images, labels = portraits(range(2), 3)
    classifier = quick(images, [["no-hat", "hat"][label] for label in labels], unknown=False)
    assert set(names(Namer(Finder(), classifier, None), portraits([5], 1)[0])) < {"hat", "no-hat"}


def test_many_varied_images_are_kinds_and_many_alike_are_individuals():
    assert not quick(*clean(range(2), 50)).has_kinds

    def blotches(seed):
        images = functional.interpolate(
            noise(100, 1, 8, 8, seed=seed) // 2 + 1, 40, mode="bilinear"
        )
        images[50:, :, :20] += 100
        return functional.pad(images, (1, 1, 1, 1))

    labels = ["plain"] * 50 + ["bright"] * 50
    namer = Namer(Finder(), quick(blotches(0), labels), None)
    answers = names(namer, blotches(1)[::10])
    assert sum(answer == label for answer, label in zip(answers, labels[::10], strict=True)) >= 8


def test_a_group_photo_is_named_wherever_the_friends_photos_are(hoglbp, data):
    for person in range(1, 5):
        Path(f"friends/s{person}").mkdir(parents=True)
        for shot in range(1, 10):
            shutil.copy(data / f"orl/s{person}/{shot}.pgm", f"friends/s{person}")
    hoglbp("train", "--data", "friends", "--out", "run")
    people, group = [1, 2, 3, 4, 21, 25, 33], Image.new("L", (7 * 160, 220), 50)
    for place, person in enumerate(people):
        group.paste(Image.open(data / f"orl/s{person}/10.pgm"), (160 * place + 30, 50))
    group.save("group.png")

    command = "predict", "face", "group.png", "--classify", "run", "--json"
    named = json.loads(hoglbp(*command, "--crop", "crops").out)
    answers = [name for _, name in sorted(zip(named["boxes"], named["labels"], strict=True))]
    assert sum(name == f"s{k}" for k, name in zip(people, answers, strict=True)) >= 3
    assert all(name in (f"s{k}", "unknown") for k, name in zip(people, answers, strict=True))
    assert {folder.name for folder in Path("crops").iterdir()} == set(answers)

    shutil.rmtree("friends")
    assert json.loads(hoglbp(*command).out) == named
    [forced] = hl.predict_files("face", "group.png", classify="run", classify_threshold=0)
    assert "unknown" not in forced.names

    Path("run/photos.zip").write_text("damaged")
    hoglbp(*command, fails="photos.zip is damaged")
    shutil.copy("run/model.safetensors", "alone.safetensors")
    alone = hoglbp("predict", "face", "group.png", "--classify", "alone.safetensors")
    assert "give the run folder" in alone.err
    assert alone.out.count("unknown") >= 3
