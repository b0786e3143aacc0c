"""Read and check a locator's photos and masks, and sample their colours."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import fingerprint
from hoglbp_torch.data.inputs import Picture, as_image
from hoglbp_torch.data.mask_values import read_mask
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.lookup import block_colours
from hoglbp_torch.locate.colour_model import GREY_PHOTO, block_side, check_colour
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.mask_classes import with_one_class
from hoglbp_torch.locate.regions import Regions, true_objects

Mask = Masked | str | Path | NDArray | Tensor
Distances = Sequence[float] | None  # of one photo's objects

_OBJECT_SAMPLES, _BACKGROUND_SAMPLES = 12_000, 300_000  # from all the photos together
_MIN_OBJECT_PIXELS = 50
_MAX_BORDER_SHARE = 0.75  # a mask that covers more of the photo's border looks inverted


class TrainingPhoto(NamedTuple):
    """All that training keeps of a photo."""

    colours: Tensor  # 3 x rows x columns, of its blocks
    inside: Tensor  # N x 3 colours from well inside the mask
    outside: Tensor  # N x 3 colours from well outside it
    objects: Regions  # in pixels, largest first
    depths: list[float]  # nearest first, and so in the objects' order
    step: int  # the side of a block, in pixels
    side: int  # the photo's longer side, in pixels
    fingerprint: tuple


def read_training_photos(
    images: Sequence[Picture],
    masks: Sequence[Mask] | None,
    distances: Sequence[Distances] | None,
    config: LocatorConfig,
    progress: Progress,
) -> list[TrainingPhoto]:
    count = len(images)
    samples = [image for image in images if isinstance(image, Masked)]
    if masks is None and len(samples) == count:
        if len({sample.root for sample in samples}) == 1:
            samples = with_one_class(Dataset(samples[0].root, samples, []), config.classes).train
        masks = samples
        distances = [sample.distances for sample in samples]
    if distances is None:
        distances = [None] * count
    if masks is None or len(masks) != count or len(distances) != count:
        raise InputError(f"give a mask, and distances if any, for each of the {count} photos")

    def read(index: int) -> TrainingPhoto:
        measured = distances[index]
        image, mask = read_checked(images[index], masks[index], measured, f"photo {index}")
        step = block_side(mask.shape, config.blocks)
        colours = block_colours(image[None], step)[0]
        inside, outside = _divide_colours(image, colours, mask, step)
        # Each photo gives as many samples, so that a near object does not outweigh a far one.
        rng = np.random.default_rng([config.seed, index])
        inside = _resample(inside, _OBJECT_SAMPLES // count + 1, rng)
        outside = _resample(outside, _BACKGROUND_SAMPLES // count + 1, rng)
        depths = [] if measured is None else sorted(measured)
        objects = true_objects(mask, len(depths))
        depths = depths[: len(objects.area)]  # objects that touch count as one
        side = max(mask.shape)
        record = fingerprint(image)
        return TrainingPhoto(colours, inside, outside, objects, depths, step, side, record)

    photos = list(counted(read_ahead(read, range(count)), count, "Reading", progress))
    if not any(len(photo.inside) for photo in photos):
        raise InputError("every mask is empty: mark the object in at least one")
    if not any(len(photo.outside) for photo in photos):
        raise InputError("no mask leaves any background: only the object should be marked")
    return photos


def read_checked(
    photo: Picture, mask: Mask, distances: Distances, name: str = ""
) -> tuple[Tensor, NDArray]:
    """A photo and its mask. An error names their files, or else gives `name`."""
    image = as_image(photo).cpu()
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
    if np.mean([border.mean() for border in borders]) > _MAX_BORDER_SHARE:
        raise InputError("the mask looks inverted: the object should be white, and the rest black")
    if pixels and distances is not None:
        objects = len(true_objects(values, reach=1).area)
        if len(distances) < objects:
            raise InputError(f"a distance is missing: the mask shows {objects} objects")
        for distance in distances:
            if not 0 < distance < np.inf:
                raise InputError(f"a distance must be a number above 0, not {distance:g}")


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
