"""Read and check a locator's training photos, and sample their colours."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import fingerprint
from hoglbp_torch.data.inputs import as_image, is_path
from hoglbp_torch.data.mask_values import read_mask
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.lookup import block_colours
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.meaning import with_one_class
from hoglbp_torch.locate.palette import check_colour
from hoglbp_torch.locate.ranker import block_side
from hoglbp_torch.locate.regions import Regions, true_objects

_OBJECT_PIXELS, _BACKGROUND_PIXELS, _LEAST_PIXELS = 12_000, 300_000, 50


class Example(NamedTuple):
    """A photo as the locator sees it: in blocks."""

    colours: Tensor  # 3 x rows x columns
    inside: Tensor  # N x 3 colours well inside the mask
    outside: Tensor  # and well outside it
    objects: Regions  # in pixels, largest first
    depths: list[float]  # nearest first, so in the same order
    step: int
    side: int
    fingerprint: tuple


def read_examples(
    images: Sequence[Any],
    masks: Sequence[Any] | None,
    distances: Sequence[Sequence[float] | None] | None,
    config: LocatorConfig,
    progress: Progress,
) -> list[Example]:
    if masks is None and all(isinstance(image, Masked) for image in images):
        if len({each.root for each in images}) == 1:
            images = with_one_class(Dataset(images[0].root, list(images), []), config.classes).train
        masks, distances = images, [each.distances for each in images]
    distances = [None] * len(images) if distances is None else distances
    if masks is None or not len(images) == len(masks) == len(distances):
        raise InputError(f"give a mask, and distances if any, for each of the {len(images)} photos")

    def read(index: int) -> Example:
        image, mask = read_checked(images[index], masks[index], distances[index], f"photo {index}")
        rng = np.random.default_rng([config.seed, index])
        step = block_side(mask.shape, config.blocks)
        return _example(image, mask, distances[index], step, rng, len(images))

    examples = list(counted(read_ahead(read, range(len(images))), len(images), "Reading", progress))
    if not any(len(each.inside) for each in examples):
        raise InputError("every mask is empty: mark the object in at least one")
    if not any(len(each.outside) for each in examples):
        raise InputError("no mask leaves any background: only the object should be marked")
    return examples


def read_checked(
    photo: Any, mask: Any, distances: Sequence[float] | None, name: str = ""
) -> tuple[Tensor, NDArray]:
    """A photo and its mask. An error names their files, or else gives `name`."""
    image = as_image(photo).cpu()
    if isinstance(mask, Masked):
        marked, mask = mask.read_mask(), mask.mask and mask.mask_path
    else:
        marked = read_mask(mask) if is_path(mask) else _as_mask(mask)
    files = " and ".join(str(Path(each)) for each in (photo, mask) if is_path(each) and each)
    with naming(files or name):
        _check(image, marked, distances)
    return image, marked


def _as_mask(mask: Any) -> NDArray:
    values = np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask)
    return (values.squeeze() if values.ndim > 2 else values) != 0


def _check(image: Tensor, values: NDArray, distances: Sequence[float] | None) -> None:
    mask = values > 0
    is_grey = all(torch.equal(image[0], channel) for channel in image[1:])
    check_colour(image[:1] if is_grey and mask.any() else image)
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
        if len(distances) < (objects := len(true_objects(values, None, reach=1).area)):
            raise InputError(f"a distance is missing: the mask shows {objects} objects")
        if wrong := [value for value in distances if not 0 < value < np.inf]:
            raise InputError(f"a distance must be a number above 0, not {wrong[0]:g}")


def _example(
    image: Tensor,
    values: NDArray,
    depths: Sequence[float] | None,
    step: int,
    rng: np.random.Generator,
    photos: int,
) -> Example:
    colours = block_colours(image[None], step)[0]
    mask, share = values > 0, values[: colours.shape[1] * step, : colours.shape[2] * step]
    marked = share[step // 2 :: step, step // 2 :: step]
    # A mask's outline is never exact, so blocks on it are neither object nor background.
    core = ndimage.binary_erosion(marked > 0)
    rim = ndimage.binary_dilation(marked != 0, iterations=2)

    def sample(pixels: Tensor, total: int) -> Tensor:
        """As many from each photo, so that a near object does not outweigh a far one."""
        choices = pixels.shape[1]
        return pixels.T[rng.integers(choices, size=total // photos + 1)] if choices else pixels.T

    inside = colours[:, torch.from_numpy(core)] if core.any() else image[:, torch.from_numpy(mask)]
    objects = true_objects(values, None if depths is None else len(depths))
    return Example(
        colours,
        sample(inside, _OBJECT_PIXELS),
        sample(colours[:, torch.from_numpy(~rim)], _BACKGROUND_PIXELS),
        objects,
        sorted(depths if depths is not None else []),
        step,
        max(mask.shape),
        fingerprint(image),
    )
