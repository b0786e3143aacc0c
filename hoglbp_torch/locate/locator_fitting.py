"""Fit a colour locator: colours, then the shape score and threshold, then the depth constant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import Progress, counted, silent
from hoglbp_torch.features.lookup import through_curves, white_points
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.locate.colour_model import ColourModel
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.ranker import Ranker
from hoglbp_torch.locate.training_photos import TrainingPhoto
from hoglbp_torch.task.ranking import Curve, match

Photos = Sequence[TrainingPhoto]

_FOLDS = 3
_NEARLY_WHITE = 0.75  # the dimmest channel over the brightest
_MIN_RIGHT_IOU, _MAX_WRONG_IOU = 0.75, 0.45  # the SVM ignores the regions between these
_SPOILT_BY, _SPOILT_WEIGHT = 3, 0.1


class TrainingRecord(NamedTuple):
    """What a locator was fitted to, for its charts."""

    inside: Tensor  # N x 3 colours of the object, in random order
    outside: Tensor  # N x 3 colours of the background, in random order
    sizes: NDArray  # the apparent size of each object that has a distance
    depths: NDArray  # those distances


def show_white(photos: Photos) -> bool:
    """Whether the brightest surfaces tell of the light. On a green belt, say, they do not."""
    whites = torch.cat([white_points(photo.colours[None]) for photo in photos])
    return bool((whites.amin(dim=1) / whites.amax(dim=1)).median() > _NEARLY_WHITE)


def match_objects(found: NDArray, truth: NDArray) -> NDArray:
    """For each found box, the index of its true box, or else a negative number."""
    return match(found, truth, crowds=np.empty((0, 4)), iou=0.5)


def fit_locator(
    config: LocatorConfig, colour_model: ColourModel, photos: Photos, progress: Progress
) -> tuple[Ranker, TrainingRecord]:
    """Fit the colour model in place, and return the rest."""
    ratio = config.shape.ratio
    if ratio == "auto":
        long, short = np.hstack([photo.objects.axes() for photo in photos])
        ratio = round(float(np.median(short / long)), 3)
    ranker = Ranker(config, ratio, _usual_direction(photos))

    maps = _cross_validated_maps(colour_model, photos, config.seed, progress)
    inside, outside = _fit_colours(colour_model, photos, config.seed, progress)
    ranker.weights = _fit_score(ranker, photos, maps)
    curve, sizes = _validate(ranker, photos, maps)
    depths = np.array([depth for photo in photos for depth in photo.depths])
    if len(depths):
        ranker.camera = float(np.median(sizes * depths))
    if config.threshold != "auto":
        ranker.threshold = config.threshold
    elif curve.recall.any():
        # A few dozen photos show little clutter, so never go below the SVM's own boundary.
        ranker.threshold = round(max(curve.best_threshold(), 0.5), 4)
    return ranker, TrainingRecord(inside, outside, sizes, depths)


def _usual_direction(photos: Photos) -> float:
    """The circular mean of the angles of the objects' long axes."""
    total = 0
    for photo in photos:
        _, elongation = photo.objects.spread()
        total += np.sign(elongation).sum()
    return float(np.angle(total) / 2)


def _fit_colours(
    colour_model: ColourModel, photos: Photos, seed: int, progress: Progress
) -> tuple[Tensor, Tensor]:
    """Return the balanced colours of the object and of the background that it was fitted to."""
    insides, outsides = [], []
    for photo in photos:
        curves = colour_model.curves(photo.colours[None])
        insides.append(through_curves(photo.inside.T[None], curves)[0].T)
        outsides.append(through_curves(photo.outside.T[None], curves)[0].T)
    inside, outside = torch.cat(insides), torch.cat(outsides)
    generator = torch.Generator().manual_seed(seed)
    inside = inside[torch.randperm(len(inside), generator=generator)]
    outside = outside[torch.randperm(len(outside), generator=generator)]
    colour_model.fit(inside, outside, seed, progress)
    return inside, outside


def _cross_validated_maps(
    colour_model: ColourModel, photos: Photos, seed: int, progress: Progress
) -> list[NDArray]:
    """Each photo's table entries under colours learnt without it, so that mistakes show."""
    maps = {}
    for fold in counted(range(_FOLDS), _FOLDS, "Cross-validating the colours", progress):
        others = [photo for index, photo in enumerate(photos) if index % _FOLDS != fold]
        has_object = any(len(photo.inside) for photo in others)
        has_background = any(len(photo.outside) for photo in others)
        if not has_object or not has_background:
            others = list(photos)
        _fit_colours(colour_model, others, seed, silent)
        for index in range(fold, len(photos), _FOLDS):
            maps[index] = colour_model.entries(photos[index].colours[None], step=1)[0].cpu().numpy()
    return [maps[index] for index in range(len(photos))]


def _fit_score(ranker: Ranker, photos: Photos, maps: list[NDArray]) -> list[float]:
    """The weights and bias of an SVM that tells right regions from wrong ones."""
    features, overlaps = [], []
    for photo, entries in zip(photos, maps, strict=True):
        regions = ranker.candidates(entries)
        features.append(ranker.features(regions, entries))
        ious = box.iou(regions.boxes * photo.step, photo.objects.boxes)
        overlaps.append(ious.max(axis=1, initial=0))
    vectors = torch.from_numpy(np.concatenate(features)).float()
    overlap = torch.from_numpy(np.concatenate(overlaps))
    signs = (overlap >= _MIN_RIGHT_IOU).float() - (overlap < _MAX_WRONG_IOU).float()

    # Photos without clutter give no wrong region, so spoil each feature of the right ones in turn.
    inputs = vectors.shape[1]
    spoilt = (vectors[signs > 0][:, None] - _SPOILT_BY * torch.eye(inputs)).flatten(0, 1)
    vectors = torch.cat([vectors, spoilt])
    signs = torch.cat([signs, torch.full((len(spoilt),), -_SPOILT_WEIGHT)])
    svm = LinearSVM(inputs, C=ranker.config.shape.C).fit_signs(vectors, signs[:, None])
    return [*svm.weight[0].tolist(), svm.bias.item()]


def _validate(ranker: Ranker, photos: Photos, maps: list[NDArray]) -> tuple[Curve, NDArray]:
    """The precision and recall, and the apparent size of each object that has a distance."""
    all_scores, all_matches, all_sizes = [], [], []
    for photo, entries in zip(photos, maps, strict=True):
        regions, scores = ranker.locate(entries, threshold=0)
        matches = match_objects(regions.boxes * photo.step, photo.objects.boxes)
        sizes = ranker.sizes(photo.objects, photo.side)  # an object not found keeps its mask's size
        is_right = matches >= 0
        sizes[matches[is_right]] = ranker.sizes(regions, photo.side / photo.step)[is_right]
        all_scores.append(scores)
        all_matches.append(matches)
        all_sizes.append(sizes[: len(photo.depths)])
    objects = sum(len(photo.objects.area) for photo in photos)
    return Curve.of(all_scores, all_matches, objects), np.concatenate(all_sizes)
