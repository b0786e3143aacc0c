"""A run says so if its random split has parted the frames of a recording."""

import numpy as np
import pytest
from PIL import Image

import hoglbp_torch as hl

QUICK = {"feature": "thumbnail", "learner": "ridge", "size": (16, 16)}


def write_pans(root, is_shuffled):
    """Two cameras pan over a scene each. Shuffled, the same pictures are no longer a sequence."""
    rng = np.random.default_rng(0)
    for name in "north", "south":
        (root / name).mkdir()
        scene = Image.fromarray(rng.integers(0, 256, (4, 12), np.uint8)).resize((96, 32))
        for place, number in enumerate(rng.permutation(40) if is_shuffled else range(40)):
            scene.crop((place, 0, place + 32, 32)).save(root / name / f"{number}.png")
    return root


@pytest.mark.parametrize(
    ("is_shuffled", "options", "warns"),
    [(False, {}, True), (True, {}, False), (False, {"split": "ordered"}, False)],
)
def test_only_parted_frames_are_reported(tmp_path, caplog, is_shuffled, options, warns):
    hl.train(write_pans(tmp_path, is_shuffled), out=tmp_path / "run", **QUICK, **options)
    assert ("give --split ordered" in caplog.text) == warns
