"""Fit a colour locator: colours, then the shape score and threshold, then the depth constant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import Progress, counted, silent
from hoglbp_torch.features.light import white_points
from hoglbp_torch.features.lookup import through_curves
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.locate.examples import Example
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.palette import Palette
from hoglbp_torch.locate.ranker import Ranker
from hoglbp_torch.task.ranking import Curve, match

_FOLDS = 3
_NEARLY_WHITE = 0.75


class Record(NamedTuple):
    """What a locator was fitted to."""

    inside: Tensor  # N x 3 colours of the object, in random order
    outside: Tensor  # and of the background
    depths: NDArray  # K x 2: each object's apparent size and its depth


def fit_locator(
    config: LocatorConfig, palette: Palette, examples: list[Example], progress: Progress
) -> tuple[Ranker, Record]:
    """Fit the palette in place, and return the rest."""
    palette.balances = config.colour.balance and _show_white(examples)
    long, short = np.hstack([each.objects.axes() for each in examples])
    ratio = config.shape.ratio
    if ratio == "auto":
        ratio = round(float(np.median(short / long)), 3)
    tilts = sum(np.sign(each.objects.spreads()[1]).sum() for each in examples)
    ranker = Ranker(config, ratio, direction=float(np.angle(tilts) / 2))

    held_out = _odds_as_if_unseen(palette, examples, config.seed, progress)
    colours = _fit_colours(palette, examples, config.seed, progress)
    ranker.weights = _score_weights(ranker, examples, held_out)
    curve, depths = _try_out(ranker, examples, held_out)
    ranker.camera = float(np.median(depths.prod(axis=1))) if len(depths) else None
    if config.threshold != "auto":
        ranker.threshold = config.threshold
    elif curve.recall.any():
        # A few dozen photos show little clutter, so never go below the SVM's own boundary.
        ranker.threshold = round(max(curve.best_threshold(), 0.5), 4)
    return ranker, Record(*colours, depths)


def _show_white(examples: Sequence[Example]) -> bool:
    """On a green belt, say, the brightest surface tells nothing of the light."""
    whites = torch.cat([white_points(each.colours[None]) for each in examples])
    return bool((whites.amin(dim=1) / whites.amax(dim=1)).median() > _NEARLY_WHITE)


def _fit_colours(
    palette: Palette, examples: Sequence[Example], seed: int, progress: Progress
) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)

    curves = [palette.curves(each.colours[None]) for each in examples]

    def shuffled(pools: list[Tensor]) -> Tensor:
        pairs = zip(pools, curves, strict=True)
        colours = torch.cat([through_curves(pool.T[None], curve)[0].T for pool, curve in pairs])
        return colours[torch.randperm(len(colours), generator=generator)]

    inside = shuffled([each.inside for each in examples])
    outside = shuffled([each.outside for each in examples])
    palette.fit(inside, outside, seed, progress)
    return inside, outside


def _odds_as_if_unseen(
    palette: Palette, examples: list[Example], seed: int, progress: Progress
) -> list[NDArray]:
    """Each photo under colours learnt from the others, so it shows the mistakes of a new photo."""
    odds = {}
    for fold in counted(range(_FOLDS), _FOLDS, "Cross-validating the colours", progress):
        others = [each for index, each in enumerate(examples) if index % _FOLDS != fold]
        usable = any(len(e.inside) for e in others) and any(len(e.outside) for e in others)
        _fit_colours(palette, others if usable else examples, seed, silent)
        for index in range(fold, len(examples), _FOLDS):
            odds[index] = palette.entries(examples[index].colours[None], 1)[0].cpu().numpy()
    return [odds[index] for index in range(len(examples))]


def _score_weights(ranker: Ranker, examples: list[Example], odds: list[NDArray]) -> list[float]:
    """An SVM on the regions' measures."""
    measures, signs = [], []
    for example, entries in zip(examples, odds, strict=True):
        regions = ranker.regions(entries)
        overlaps = box.iou(regions.boxes * example.step, example.objects.boxes)
        best = overlaps.max(axis=1, initial=0)
        measures.append(ranker.measures(regions, entries))
        signs.append(np.select([best >= 0.75, best < 0.45], [1.0, -1.0]))
    vectors, wanted = (torch.from_numpy(np.concatenate(each)).float() for each in (measures, signs))

    # Photos without clutter give no wrong region, so spoil each measure of the right ones in turn.
    spoilt = (vectors[wanted > 0][:, None] - 3 * torch.eye(vectors.shape[1])).flatten(0, 1)
    vectors = torch.cat([vectors, spoilt])
    wanted = torch.cat([wanted, torch.full((len(spoilt),), -0.1)])
    svm = LinearSVM(vectors.shape[1], C=ranker.config.shape.C).fit_signs(vectors, wanted[:, None])
    return [*svm.weight[0].tolist(), svm.bias.item()]


def _try_out(ranker: Ranker, examples: list[Example], odds: list[NDArray]) -> tuple[Curve, NDArray]:
    """The ranking of the regions, and each object's apparent size beside its depth."""
    scores, matches = [], []
    pairs: list[tuple[float, float]] = []
    for example, entries in zip(examples, odds, strict=True):
        regions, values = ranker.locate(entries, 0)
        matched = match(regions.boxes * example.step, example.objects.boxes, np.empty((0, 4)), 0.5)
        scores.append(values)
        matches.append(matched)

        sizes = ranker.sizes(example.objects, example.side)  # the mask's, for an object not found
        found = ranker.sizes(regions, example.side / example.step)
        sizes[matched[matched >= 0]] = found[matched >= 0]
        pairs += zip(sizes, example.depths, strict=False)
    objects = sum(len(each.objects.area) for each in examples)
    return Curve.of(scores, matches, objects), np.array(pairs).reshape(-1, 2)
