"""Images as callers give them: paths, folders, tensors, arrays, PIL images, or lists of those."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeGuard, TypeVar, cast

import numpy as np
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.deep_images import DEEP_TENSORS, DeepImage, deep_in_memory
from hoglbp_torch.data.images import (
    File,
    Pixels,
    Stored,
    from_memory,
    name_of,
    read_deep,
    read_stored,
    scaled,
)
from hoglbp_torch.data.marks import Kind, read_mark
from hoglbp_torch.data.pixel_range import PixelRange, Scale
from hoglbp_torch.data.sources import is_stream, may_be_live, without_secrets
from hoglbp_torch.data.tree import OWN_CROPS, Tree
from hoglbp_torch.data.video import is_video
from hoglbp_torch.features.pixels import as_uint8, check_images

Picture = Pixels | File
Pictures = Iterable[Picture]
A = TypeVar("A")


def is_path(picture: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(picture, str | os.PathLike)


def is_file(picture: object) -> TypeGuard[File]:
    """A path, or an open file. Python's files have no base class in common, only `read`."""
    return is_path(picture) or hasattr(picture, "read")


def as_image(picture: Picture, scale: Scale = None) -> Tensor:
    """One picture as a uint8 C x H x W tensor, with C = 1 or 3. `scale` is for deeper pixels."""
    return scaled(as_stored(picture, scale), scale)


def as_stored(picture: Picture, scale: Scale) -> Stored:
    """Floats in memory may lie outside [0, 1] only if there is a range for them."""
    if is_file(picture):
        return read_stored(picture)
    return from_memory(cast(Pixels, picture), takes_floats=isinstance(scale, PixelRange))


def as_deep(picture: Picture) -> DeepImage | None:
    """The picture if it has more than 8 bits. Finding that it has not takes little time."""
    if not is_file(picture):
        return deep_in_memory(picture)
    is_jpeg = is_path(picture) and os.fspath(picture).lower().endswith((".jpg", ".jpeg"))
    return None if is_jpeg else read_deep(picture)


def prepared(
    picture: Picture, prepare: Callable[[Tensor], A], read: Callable[[Picture], Tensor] = as_image
) -> A:
    """`prepare(read(picture))`. If `prepare` refuses the image, the error names its file."""
    image = read(picture)
    if not is_file(picture):
        return prepare(image)
    with naming(name_of(picture)):
        return prepare(image)


def is_one_picture(given: object) -> bool:
    """Arrays of three axes are one picture if the last could be its channels."""
    if isinstance(given, Tensor):
        return given.ndim < 4
    if isinstance(given, np.ndarray) and given.dtype.kind in "buif":
        return given.ndim < 3 or (given.ndim == 3 and given.shape[2] in (1, 3, 4))
    return isinstance(given, Image.Image) or is_file(given)


def each_picture(pictures: object) -> Iterator[Picture]:
    """The items of a list, or the images along the first axis of a batch."""
    if isinstance(pictures, Tensor) and pictures.ndim == 4 and pictures.dtype in DEEP_TENSORS:
        pictures = pictures.cpu()
    elif isinstance(pictures, Tensor):
        check_images(pictures)
        if not pictures.is_cpu:  # all at once, since a check of each image would stall the GPU
            pictures = as_uint8(pictures)
    elif is_one_picture(pictures) or not isinstance(pictures, Iterable):
        raise InputError("this takes a list of images: for one image, pass [image]")
    elif isinstance(pictures, np.ndarray) and pictures.ndim == 3 and len(pictures) == 3:
        raise InputError(
            f"an array of {pictures.shape} could be one colour image or three grey ones: "
            "pass [array] for one, or list(array) for three"
        )
    return iter(pictures)


def as_sequence(pictures: Pictures) -> Sequence[Picture]:
    """As `each_picture`, but a sequence stays as it is, since it may read its items lazily."""
    if isinstance(pictures, Sequence) and not isinstance(pictures, str):
        return pictures
    return list(each_picture(pictures))


def expanded(inputs: Picture | Pictures, prefers_videos: bool = False) -> Iterator[Picture]:
    """One picture or several, with each folder replaced by its images in natural order."""
    pictures = [cast(Picture, inputs)] if is_one_picture(inputs) else each_picture(inputs)
    for picture in pictures:
        if not is_path(picture) or (isinstance(picture, Sample) and picture.path.is_file()):
            yield picture
        else:
            yield from files_in([picture], prefers_videos)


def files_in(paths: Iterable[str | os.PathLike[str]], prefers_videos: bool = False) -> list[str]:
    """The paths, with each folder replaced by its files. They stay spelt as they were given.

    A pattern such as `photos/*` takes in earlier results, which are left out beside other inputs.
    A folder of both photos and videos gives its photos, unless the caller `prefers_videos`.
    """
    given = [os.fspath(path) for path in paths]
    if endless := next(filter(may_be_live, given[:-1]), None):
        raise InputError(f"{without_secrets(endless)} may never end: give it a command of its own")
    files, own_outputs = [], []
    for path in given:
        if is_stream(path):
            files.append(path)
            continue
        if Path(path).is_file():
            mark = read_mark(path) if len(given) > 1 else None
            if mark and mark.kind is not Kind.CROP:
                own_outputs.append(path)
            else:
                files.append(path)
            continue
        tree = Tree(Path(path))
        if tree.outputs and not tree.images and not tree.others and len(given) > 1:
            own_outputs.append(path)
        else:
            names = _contents(tree, prefers_videos)
            files += [os.path.join(path, name) for name in names]  # noqa: PTH118
    if not files:
        return [file for path in own_outputs for file in files_in([path])]
    if own_outputs:
        log.warning(*count_notes({"Left out: this program's own output": own_outputs}))
    return files


def _contents(tree: Tree, prefers_videos: bool) -> list[str]:
    """Its images or its videos. Crops count if they were sorted and their photos are elsewhere."""
    videos = list(filter(is_video, tree.others))
    has_photos = any(image not in tree.crops for image in tree.images)
    if videos and (prefers_videos or not has_photos):
        return videos
    tree.require_images()
    crops = dict.fromkeys(tree.unsorted_crops() + tree.crops_of_its_photos())
    images = [image for image in tree.images if image not in crops]
    if images:
        tree.left_out[OWN_CROPS] += crops
    for note in tree.notes():
        log.warning(note)
    return images or tree.images  # a folder of nothing but crops was named for them


def common_folder(paths: Iterable[str | os.PathLike[str]]) -> str:
    """The absolute path of the deepest folder that holds all of these files and folders."""
    return os.path.commonpath(list(folders_of(paths)))


def folders_of(paths: Iterable[str | os.PathLike[str]]) -> set[str]:
    """The absolute path of each folder, and of each file's folder. A stream is in neither."""
    paths = [path for path in paths if not is_stream(path)] or [os.curdir]
    folders = {path if Path(path).is_dir() else Path(path).parent for path in paths}
    return set(map(os.path.abspath, folders))
