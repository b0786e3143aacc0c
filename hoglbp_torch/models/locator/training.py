"""Train a colour locator: colours, then the shape score and threshold, then the depth constant."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.config import override
from hoglbp_torch.convert import Picture, as_image
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.lookup import block_colours
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.models.locator.regions import Regions, true_objects
from hoglbp_torch.progress import Progress, counted, silent
from hoglbp_torch.ranking import Curve, match
from hoglbp_torch.streams import read_ahead

if TYPE_CHECKING:
    from hoglbp_torch.models.locator.model import Locator

_FOLDS, _OBJECT_PIXELS, _BACKGROUND_PIXELS = 3, 12_000, 300_000
_LEAST_PIXELS = 50


class Example(NamedTuple):
    """A photo as the locator sees it: in blocks."""

    colours: Tensor  # 3 x rows x columns
    inside: Tensor  # N x 3 colours well inside the mask
    outside: Tensor  # and well outside it
    objects: Regions  # in pixels, largest first
    depths: list[float]  # nearest first, so in the same order
    step: int
    side: int


def check_example(image: Tensor, mask: NDArray, distances: Sequence[float] | None) -> None:
    if len(image) != 3 or (
        torch.equal(image[0], image[1]) and torch.equal(image[0], image[2]) and mask.any()
    ):
        raise InputError("the photo is grey, and a colour locator needs colour")
    if mask.shape != image.shape[1:]:
        sizes = (" x ".join(map(str, shape[::-1])) for shape in (mask.shape, image.shape[1:]))
        raise InputError("the mask is {} but the photo is {}: save both at one size".format(*sizes))
    if 0 < (pixels := np.count_nonzero(mask)) < _LEAST_PIXELS:
        raise InputError(
            f"the mask has {pixels} object pixels, too few for the mixture: "
            f"mark at least {_LEAST_PIXELS}, or none"
        )
    if np.mean([side.mean() for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1])]) > 0.75:
        raise InputError("the mask looks inverted: the object should be white, and the rest black")
    if pixels and distances is not None:
        if len(distances) < (objects := len(true_objects(mask, None, reach=1).area)):
            raise InputError(f"a distance is missing: the mask shows {objects} objects")
        if wrong := [value for value in distances if not 0 < value < np.inf]:
            raise InputError(f"a distance must be a number above 0, not {wrong[0]:g}")


def train(
    model: "Locator",
    images: Sequence[Picture],
    masks: Sequence[Any],
    distances: Sequence[Sequence[float] | None] | None,
    progress: Progress,
) -> None:
    if len(images) != len(masks) or (distances is not None and len(distances) != len(images)):
        raise InputError(f"give a mask, and distances if any, for each of the {len(images)} photos")

    def read(index: int) -> Example:
        image, mask = (
            as_image(images[index]).cpu(),
            torch.as_tensor(masks[index]).cpu().numpy() != 0,
        )
        depths = None if distances is None else distances[index]
        try:
            check_example(image, mask, depths)
        except InputError as error:
            raise InputError(f"photo {index}: {error}") from None
        return _example(model, image, mask, depths, index, len(images))

    examples = list(counted(read_ahead(read, range(len(images))), len(images), "Reading", progress))
    if not any(len(each.inside) for each in examples):
        raise InputError("every mask is empty: mark the object in at least one")
    if not any(len(each.outside) for each in examples):
        raise InputError("no mask leaves any background: only the object should be marked")
    long, short = np.hstack([each.objects.axes() for each in examples])
    model.direction = float(
        np.angle(sum(np.sign(e.objects.spreads()[1]).sum() for e in examples)) / 2
    )
    ratio = model.config.shape.ratio or round(float(np.median(short / long)), 3)
    model.config = override(model.config, {"shape.ratio": ratio})

    held_out = _odds_as_if_unseen(model, examples, progress)
    _fit_colours(model, examples, progress)
    _fit_score(model, examples, held_out)
    _fit_threshold_and_camera(model, examples, held_out)


def _example(
    model: "Locator",
    image: Tensor,
    mask: NDArray,
    depths: Sequence[float] | None,
    index: int,
    photos: int,
) -> Example:
    step, dice = model.step(image), np.random.default_rng([model.config.seed, index])
    colours = block_colours(image[None], step)[0]
    share = mask[: colours.shape[1] * step, : colours.shape[2] * step]
    marked = share[step // 2 :: step, step // 2 :: step]
    # A mask's outline is never exact, so blocks on it are neither object nor background.
    core, rim = ndimage.binary_erosion(marked), ndimage.binary_dilation(marked, iterations=2)

    def sample(pixels: Tensor, total: int) -> Tensor:
        """As many from each photo, so that a near object does not outweigh a far one."""
        return pixels.T[
            dice.integers(
                max(pixels.shape[1], 1), size=(total // photos + 1) * bool(pixels.shape[1])
            )
        ]

    inside = colours[:, torch.from_numpy(core)] if core.any() else image[:, torch.from_numpy(mask)]
    objects = true_objects(mask, None if depths is None else len(depths))
    return Example(
        colours,
        sample(inside, _OBJECT_PIXELS),
        sample(colours[:, torch.from_numpy(~rim)], _BACKGROUND_PIXELS),
        objects,
        sorted(depths if depths is not None else []),
        step,
        max(mask.shape),
    )


def _fit_colours(model: "Locator", examples: Sequence[Example], progress: Progress) -> None:
    generator = torch.Generator().manual_seed(model.config.seed)
    pools = (
        torch.cat([each.inside for each in examples]),
        torch.cat([each.outside for each in examples]),
    )
    inside, outside = (pool[torch.randperm(len(pool), generator=generator)] for pool in pools)
    model.palette.fit(inside, outside, model.config.seed, progress)


def _odds_as_if_unseen(
    model: "Locator", examples: list[Example], progress: Progress
) -> list[NDArray]:
    """Each photo under colours learnt from the others, so it shows the mistakes of a new photo."""
    odds = {}
    for fold in counted(range(_FOLDS), _FOLDS, "Cross-validating the colours", progress):
        others = [each for index, each in enumerate(examples) if index % _FOLDS != fold]
        usable = any(len(e.inside) for e in others) and any(len(e.outside) for e in others)
        _fit_colours(model, others if usable else examples, silent)
        for index in range(fold, len(examples), _FOLDS):
            odds[index] = model.odds(examples[index].colours, 1)
    return [odds[index] for index in range(len(examples))]


def _fit_score(model: "Locator", examples: list[Example], odds: list[NDArray]) -> None:
    """An SVM on the cues."""
    cues, signs = [], []
    for example, entries in zip(examples, odds, strict=True):
        regions = model.regions(entries)
        overlap = box.iou(regions.boxes * example.step, example.objects.boxes).max(
            axis=1, initial=0
        )
        cues.append(model.cues(regions, entries))
        signs.append(np.select([overlap >= 0.75, overlap < 0.45], [1.0, -1.0]))
    vectors, wanted = (torch.from_numpy(np.concatenate(each)).float() for each in (cues, signs))
    # Photos without clutter give no wrong region, so spoil each cue of the right ones in turn.
    spoilt = (vectors[wanted > 0][:, None] - 3 * torch.eye(vectors.shape[1])).flatten(0, 1)
    vectors, wanted = (
        torch.cat([vectors, spoilt]),
        torch.cat([wanted, torch.full((len(spoilt),), -0.1)]),
    )
    svm = LinearSVM(vectors.shape[1], C=model.config.shape.C).fit_signs(vectors, wanted[:, None])
    model.weights = [*svm.weight[0].tolist(), svm.bias.item()]


def _fit_threshold_and_camera(
    model: "Locator", examples: list[Example], odds: list[NDArray]
) -> None:
    scores, matches = [], []
    samples: list[tuple[float, float]] = []
    for example, entries in zip(examples, odds, strict=True):
        regions, values = model.locate(entries, 0)
        matched = match(regions.boxes * example.step, example.objects.boxes, np.empty((0, 4)), 0.5)
        scores.append(values)
        matches.append(matched)
        sizes = model.sizes(example.objects, example.side)  # the mask's, for an object not found
        sizes[matched[matched >= 0]] = model.sizes(regions, example.side / example.step)[
            matched >= 0
        ]
        samples += zip(sizes, example.depths, strict=False)
    model.depth_samples_ = np.array(samples).reshape(-1, 2)
    model.camera = float(np.median(model.depth_samples_.prod(axis=1))) if samples else None
    if not model.config.threshold:
        curve = Curve.of(scores, matches, sum(len(each.objects.area) for each in examples))
        # A few dozen photos show little clutter, so never go below the SVM's own boundary.
        threshold = max(curve.best_threshold(), 0.5) if curve.recall.any() else 0.5
        model.config = override(model.config, {"threshold": round(threshold, 4)})
