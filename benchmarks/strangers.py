"""Name the faces of a few friends with `--classify`, and count the strangers that get a name.

    python -m benchmarks.strangers --data DIR --lfw DIR

The limits were chosen on every other one of LFW's people, from the first, and on the first 20 of
`orl`. This scores the others.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

import hoglbp_torch as hl
from benchmarks.timing import print_table
from hoglbp_torch.classify.verdict import UNKNOWN
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.items import Item
from hoglbp_torch.runs.naming import Namer
from hoglbp_torch.task.model import BoxModel
from hoglbp_torch.task.result import Objects

People = dict[str, list[Path]]

_PHOTOS = 10  # of each friend, for training and testing together
_JOBS = [(2, 1), (2, 5), (3, 2), (4, 5), (10, 1), (10, 5)]  # friends, and photos of each


class Face(NamedTuple):
    item: Item
    found: Objects  # the one box nearest the middle


class Faces:
    """Finds each photo's face once."""

    def __init__(self, finder: BoxModel) -> None:
        self.finder = finder
        self.known: dict[Path, Face | None] = {}

    def names(self, namer: Namer, files: list[Path]) -> list[str]:
        """The name of each file's face, if one is found."""
        self.known |= {file: self._find(file) for file in files if file not in self.known}
        return [str(namer(*face).names[0]) for file in files if (face := self.known[file])]

    def _find(self, file: Path) -> Face | None:
        image = _in_a_scene(hl.read_image(file))
        [found] = self.finder.answer_scaled([image])
        if not len(found["boxes"]):
            return None
        height, width = image.shape[1:]
        offsets = box.centres(found["boxes"].numpy()) - [width / 2, height / 2]
        middle = int(np.hypot(*offsets.T).argmin())
        return Face(Item(0, None, image, (height, width)), found.take([middle]))


def _in_a_scene(image: Tensor) -> Tensor:
    """A portrait of `orl`'s has nothing round it, so it is put on a grey wall."""
    return functional.pad(image, (37, 40, 53, 40), value=90) if image.shape[0] == 1 else image


def rows(
    faces: Faces, friends: People, strangers: list[Path], trials: int, jobs: list = _JOBS
) -> Iterator[list]:
    rng = random.Random(0)
    for count, each in jobs:
        named, right, wrong = [], [], []
        for _ in range(trials):
            chosen = rng.sample(sorted(friends), count)
            photos = {name: rng.sample(friends[name], _PHOTOS) for name in chosen}
            files = [file for name in chosen for file in photos[name][:each]]
            classifier = hl.Classifier().fit(files, [file.parent.name for file in files])
            namer = Namer(faces.finder, classifier, None)

            named.append(np.mean(np.array(faces.names(namer, strangers)) != UNKNOWN))
            for name in chosen:
                answers = faces.names(namer, photos[name][each:])
                right += [answer == name for answer in answers]
                wrong += [answer not in (name, UNKNOWN) for answer in answers]
        shares = np.mean(named), max(named), np.mean(right), np.mean(wrong)
        yield [count, each, *(f"{share:.1%}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--lfw", type=Path, required=True, help="has a folder for each person")
    parser.add_argument("--finder", default="face", help="the detector")
    parser.add_argument("--strangers", type=int, default=400)
    parser.add_argument("--trials", type=int, default=3, help="sets of friends for each row")
    options = parser.parse_args()

    lfw = {each.name: sorted(each.glob("*.jpg")) for each in sorted(options.lfw.iterdir())[1::2]}
    others = [photos[0] for photos in lfw.values() if len(photos) < _PHOTOS]
    strangers = random.Random(0).sample(others, options.strangers)
    orl = {f"s{k}": sorted(options.data.glob(f"orl/s{k}/*.pgm")) for k in range(21, 41)}
    well_known = {name: photos for name, photos in lfw.items() if len(photos) >= _PHOTOS}

    finder = hl.load(options.finder)
    assert isinstance(finder, BoxModel)
    faces = Faces(finder)
    header = ["Friends", "Photos", "Strangers named", "At worst", "Friends named", "Misnamed"]
    for title, friends in ("`orl`", orl), ("LFW", well_known):
        print_table(
            f"Friends from {title}", header, rows(faces, friends, strangers, options.trials)
        )


if __name__ == "__main__":
    main()
