"""Fit a colour locator: read its photos, then learn colours, shapes and the depth constant."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.progress import Progress, counted, silent
from hoglbp_torch.data.fingerprints import fingerprint
from hoglbp_torch.data.inputs import Picture
from hoglbp_torch.data.mask_values import read_mask
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.lookup import block_colours, through_curves, white_points
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.locate.colour_model import GREY_PHOTO, ColourModel, block_side, check_colour
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.ranker import Ranker
from hoglbp_torch.locate.regions import Regions, concatenate, true_objects
from hoglbp_torch.task.ranking import Curve, match

Mask = Masked | str | Path | NDArray | Tensor
Distances = Sequence[float] | None  # of one photo's objects

_OBJECT_SAMPLES, _BACKGROUND_SAMPLES = 12_000, 300_000  # from all the photos together
_MIN_OBJECT_PIXELS = 50
_FOLDS = 3
_NEARLY_WHITE = 0.75  # the dimmest channel over the brightest
_MIN_RIGHT_IOU, _MAX_WRONG_IOU = 0.75, 0.45  # the SVM ignores the regions between these
_SPOILT_BY, _SPOILT_WEIGHT = 3, 0.1


class Photo(NamedTuple):
    """All that training keeps of a photo."""

    colours: Tensor  # 3 x rows x columns, of its blocks
    inside: Tensor  # N x 3 colours from well inside the mask
    outside: Tensor  # N x 3 colours from well outside it
    objects: Regions  # in pixels, largest first
    depths: list[float]  # nearest first, and so in the objects' order
    step: int  # the side of a block, in pixels
    side: int  # the photo's longer side, in pixels
    fingerprint: tuple


class TrainingRecord(NamedTuple):
    """What a locator was fitted to, for its charts."""

    inside: Tensor  # N x 3 colours of the object, in random order
    outside: Tensor  # N x 3 colours of the background, in random order
    sizes: NDArray  # the apparent size of each object that has a distance
    depths: NDArray  # those distances


def read_photos(
    images: Sequence[Picture],
    masks: Sequence[Mask] | None,
    distances: Sequence[Distances] | None,
    config: LocatorConfig,
    progress: Progress,
    pixel_range: PixelRange | None,
) -> list[Photo]:
    count, scaler = len(images), Scaler(pixel_range)
    distances = [None] * count if distances is None else distances
    if masks is None or len(masks) != count or len(distances) != count:
        raise InputError(f"give a mask, and distances if any, for each of the {count} photos")

    def read(index: int) -> Photo:
        measured = distances[index]
        image, mask = read_checked(
            images[index], masks[index], measured, scaler.read, f"photo {index}"
        )
        step, side = block_side(mask.shape, config.blocks), max(mask.shape)
        colours = block_colours(image[None], step)[0]
        inside, outside = _divide_colours(image, colours, mask, step)
        # Each photo gives as many samples, so that a near object does not outweigh a far one.
        rng = np.random.default_rng([config.seed, index])
        inside = _resample(inside, _OBJECT_SAMPLES // count + 1, rng)
        outside = _resample(outside, _BACKGROUND_SAMPLES // count + 1, rng)
        depths = [] if measured is None else sorted(measured)
        objects = true_objects(mask, len(depths))
        depths = depths[: len(objects.area)]  # objects that touch count as one
        return Photo(colours, inside, outside, objects, depths, step, side, fingerprint(image))

    photos = list(counted(read_ahead(read, range(count)), count, "Reading", progress))
    if not any(len(photo.inside) for photo in photos):
        raise InputError("every mask is empty: mark the object in at least one")
    if not any(len(photo.outside) for photo in photos):
        raise InputError("no mask leaves any background: only the object should be marked")
    return photos


def read_checked(
    photo: Picture,
    mask: Mask,
    distances: Distances,
    read: Callable[[Picture], Tensor],
    name: str = "",
) -> tuple[Tensor, NDArray]:
    """A photo and its mask. An error names their files, or else gives `name`."""
    image = read(photo).cpu()
    files = [Path(photo)] if isinstance(photo, str | PathLike) else []
    if isinstance(mask, Masked):
        values = mask.read_mask()
        if mask.mask:
            files.append(mask.mask_path)
    elif isinstance(mask, str | PathLike):
        values = read_mask(Path(mask))
        files.append(Path(mask))
    else:
        values = np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask) != 0
        if values.ndim > 2:
            values = values.squeeze()
    with naming(" and ".join(map(str, files)) or name):
        _check(image, values, distances)
    return image, values


def _check(image: Tensor, values: NDArray, distances: Distances) -> None:
    mask = values > 0
    pixels = np.count_nonzero(mask)
    red, green, blue = check_colour(image)
    if pixels and red.equal(green) and red.equal(blue):
        raise InputError(GREY_PHOTO)
    if mask.shape != red.shape:
        mask_size, photo_size = (" x ".join(map(str, each.shape[::-1])) for each in (mask, red))
        raise InputError(
            f"the mask is {mask_size} but the photo is {photo_size}: save both at one size"
        )
    if 0 < pixels < _MIN_OBJECT_PIXELS:
        raise InputError(
            f"the mask has {pixels} object pixels, too few for the mixture: "
            f"mark at least {_MIN_OBJECT_PIXELS}, or none"
        )
    borders = mask[0], mask[-1], mask[:, 0], mask[:, -1]
    if np.mean([border.mean() for border in borders]) > 0.75:
        raise InputError("the mask looks inverted: the object should be white, and the rest black")
    if pixels and distances is not None:
        objects = len(true_objects(values, reach=1).area)
        if len(distances) < objects:
            raise InputError(f"a distance is missing: the mask shows {objects} objects")
        if wrong := [distance for distance in distances if not 0 < distance < np.inf]:
            raise InputError(f"a distance must be a number above 0, not {wrong[0]:g}")


def _divide_colours(
    image: Tensor, colours: Tensor, mask: NDArray, step: int
) -> tuple[Tensor, Tensor]:
    """N x 3 colours of the object's blocks, and of the background's."""
    _, rows, columns = colours.shape
    blocks = mask[step // 2 :: step, step // 2 :: step][:rows, :columns]
    # A mask's outline is never exact, so the blocks on it are neither object nor background.
    is_inside = torch.from_numpy(ndimage.binary_erosion(blocks > 0))
    is_outside = torch.from_numpy(~ndimage.binary_dilation(blocks != 0, iterations=2))
    # An object that is too thin to fill a block gives its own pixels.
    inside = colours[:, is_inside] if is_inside.any() else image[:, torch.from_numpy(mask > 0)]
    return inside.T, colours[:, is_outside].T


def _resample(colours: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    return colours[rng.integers(len(colours), size=count)] if len(colours) else colours


def show_white(photos: list[Photo]) -> bool:
    """Whether the brightest surfaces tell of the light. On a green belt, say, they do not."""
    whites = torch.cat([white_points(photo.colours[None]) for photo in photos])
    return bool((whites.amin(dim=1) / whites.amax(dim=1)).median() > _NEARLY_WHITE)


def match_objects(found: NDArray, truth: NDArray) -> NDArray:
    """For each found box, the index of its true box, or else a negative number."""
    return match(found, truth, crowds=np.empty((0, 4)), iou=0.5)


def fit_locator(
    config: LocatorConfig,
    network: ColourModel,
    photos: list[Photo],
    groups: Sequence[int] | None,
    progress: Progress,
) -> tuple[Ranker, TrainingRecord]:
    """Fit the colour model in place, and return the rest."""
    objects = concatenate([photo.objects for photo in photos])
    ratio = config.shape.ratio
    if ratio == "auto":
        long, short = objects.axes()
        ratio = round(float(np.median(short / long)), 3)
    # The usual direction is the circular mean of the angles of the objects' long axes.
    _, elongations = objects.spread()
    ranker = Ranker(config, ratio, direction=float(np.angle(np.sign(elongations).sum()) / 2))

    folds = [group % _FOLDS for group in groups or range(len(photos))]
    maps = _cross_validated_maps(network, photos, folds, config.seed, progress)
    inside, outside = _fit_colours(network, photos, config.seed, progress)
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


def _fit_colours(
    network: ColourModel, photos: list[Photo], seed: int, progress: Progress
) -> tuple[Tensor, Tensor]:
    """Return the balanced colours of the object and of the background that it was fitted to."""
    insides, outsides = [], []
    for photo in photos:
        curves = network.curves(photo.colours[None])
        insides.append(through_curves(photo.inside.T[None], curves)[0].T)
        outsides.append(through_curves(photo.outside.T[None], curves)[0].T)
    inside, outside = torch.cat(insides), torch.cat(outsides)
    generator = torch.Generator().manual_seed(seed)
    inside = inside[torch.randperm(len(inside), generator=generator)]
    outside = outside[torch.randperm(len(outside), generator=generator)]
    network.fit(inside, outside, seed, progress)
    return inside, outside


def _cross_validated_maps(
    network: ColourModel, photos: list[Photo], folds: list[int], seed: int, progress: Progress
) -> list[NDArray]:
    """Each photo's table entries under colours learnt without its fold, so that mistakes show."""
    maps = {}
    for fold in counted(range(_FOLDS), _FOLDS, "Cross-validating the colours", progress):
        others = [photo for index, photo in enumerate(photos) if folds[index] != fold]
        has_object = any(len(photo.inside) for photo in others)
        has_background = any(len(photo.outside) for photo in others)
        _fit_colours(network, others if has_object and has_background else photos, seed, silent)
        for index, photo in enumerate(photos):
            if folds[index] == fold:
                maps[index] = network.entries(photo.colours[None], step=1)[0].cpu().numpy()
    return [maps[index] for index in range(len(photos))]


def _fit_score(ranker: Ranker, photos: list[Photo], maps: list[NDArray]) -> list[float]:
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


def _validate(ranker: Ranker, photos: list[Photo], maps: list[NDArray]) -> tuple[Curve, NDArray]:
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
