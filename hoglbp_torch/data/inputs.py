"""Images as callers give them: paths, folders, tensors, arrays, PIL images, or lists of those."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.data.convert import Pixels, from_memory
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.images import File, name_of, read_image
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.data.video import is_video
from hoglbp_torch.features.pixels import as_uint8, check_images

A = TypeVar("A")

Picture = Pixels | File
Pictures = Iterable[Picture]


def is_path(picture: object) -> bool:
    return isinstance(picture, str | os.PathLike)


def _is_file(picture: object) -> bool:
    return is_path(picture) or hasattr(picture, "read")


def as_image(picture: Any) -> Tensor:
    """One picture as a uint8 C x H x W tensor, with C = 1 or 3."""
    return read_image(picture) if _is_file(picture) else from_memory(picture)


def prepared(picture: Any, prepare: Callable[[Tensor], A]) -> A:
    """`prepare(as_image(picture))`, naming the file if `prepare` refuses the image."""
    image = as_image(picture)
    try:
        return prepare(image)
    except InputError as error:
        if _is_file(picture):
            raise InputError(f"{name_of(picture)}: {error}") from None
        raise


def is_one_picture(given: object) -> bool:
    """Arrays of three axes are one picture if the last could be its channels."""
    if isinstance(given, Tensor):
        return given.ndim < 4
    if isinstance(given, np.ndarray) and given.dtype.kind in "buif":
        return given.ndim < 3 or (given.ndim == 3 and given.shape[2] in (1, 3, 4))
    return isinstance(given, Image.Image) or _is_file(given)


def each_picture(pictures: Any) -> Iterator[Any]:
    """The items of a list, or the images along the first axis of a batch."""
    if isinstance(pictures, Tensor):
        check_images(pictures)
        if not pictures.is_cpu:  # once, since a look at each image's values would stall its device
            pictures = as_uint8(pictures)
    elif is_one_picture(pictures) or not isinstance(pictures, Iterable):
        raise InputError("this takes a list of images: for one image, pass [image]")
    elif isinstance(pictures, np.ndarray) and pictures.ndim == 3 and len(pictures) == 3:
        raise InputError(
            f"an array of {pictures.shape} could be one colour image or three grey ones: "
            "pass [array] for one, or list(array) for three"
        )
    return iter(pictures)


def as_sequence(pictures: Any) -> Sequence[Any]:
    """As `each_picture`, but a sequence stays as it is, since it may read its items lazily."""
    is_lazy = isinstance(pictures, Sequence) and not isinstance(pictures, str)
    return pictures if is_lazy else list(each_picture(pictures))


def expanded(inputs: Any) -> Iterator[Any]:
    """One picture or several, with each folder replaced by its images in natural order."""
    for each in [inputs] if is_one_picture(inputs) else each_picture(inputs):
        if not is_path(each):
            yield each
        elif Path(path := os.fspath(each)).is_file():
            yield each if isinstance(each, Sample) else path
        else:
            yield from (os.path.join(path, name) for name in _contents(Path(path)))  # noqa: PTH118


def _contents(folder: Path) -> list[str]:
    """Its images or, if it has none, its videos."""
    tree = Tree(folder)
    if not tree.images and (videos := list(filter(is_video, tree.others))):
        return videos
    tree.require_images()
    for note in tree.notes():
        log.warning(note)
    return tree.images
