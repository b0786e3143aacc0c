"""Find the image that an annotation belongs to. Folders count, because file names often repeat."""

import os
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import paths
from hoglbp_torch.data.names import part_in
from hoglbp_torch.data.paths import common_length, file_name, folded, folder_of, stem_of
from hoglbp_torch.data.tree import Tree

_IMAGE_FOLDER = re.compile(r"image|img|photo|picture|jpe?g", re.IGNORECASE)

Rank = tuple[int, ...]  # criteria from the most important to the least; the highest rank wins


def image_of_file(tree: Tree, file: str, name: str | None = None) -> str | None:
    """The image of a file that describes one. It has the given `name`, or else the file's stem.

    It lies beside the file or in a parallel folder, as `images/train` is to `labels/train`.
    """
    own = folder_of(file)
    if name is not None:
        namesakes = tree.named(name)
    else:  # the file is a.txt or a.jpg.txt
        namesakes = tree.with_stem(stem_of(file)) or tree.named(stem_of(file))
    has_images = own in tree.image_folders
    candidates = [image for image in namesakes if _is_parallel(own, folder_of(image), has_images)]

    def rank(image: str) -> Rank:
        folder = folder_of(image)
        return (
            folder == own,
            folder == "images".join(own.rsplit("labels", 1)),  # YOLO's rule
            bool(_IMAGE_FOLDER.search(folder)),  # VOC's JPEGImages, and not its SegmentationClass
            -folder.count("/"),
            common_length(folder, own),
            stem_of(image) == stem_of(file),  # in upper and lower case too
        )

    return _best(tree, file, candidates, rank)


@lru_cache(maxsize=4096)
def _is_parallel(label_folder: str, image_folder: str, has_images: bool) -> bool:
    """Whether the names in the label folder's path occur, in order, in the image folder's.

    One name, such as `labels`, may be missing, unless the label folder `has_images` of its own.
    """
    if label_folder in (image_folder, ""):
        return True
    if len({part_in(label_folder), part_in(image_folder)} - {None}) > 1:
        return False
    names, image_names = folded(label_folder).split("/"), folded(image_folder).split("/")
    needed = len(names) if has_images else len(names) - 1
    return any(_is_subsequence(some, image_names) for some in combinations(names, needed))


def _is_subsequence(some: tuple[str, ...], names: list[str]) -> bool:
    remaining = iter(names)
    return all(name in remaining for name in some)  # each search goes on from the last match


def image_at_path(tree: Tree, file: str, path: str, subset: str = "") -> str | None:
    """The image that is meant by a `path` written in a file.

    A path from another machine is matched by its end, and then by the folders that the image
    shares with the file or with the name of its `subset`.
    """
    path = paths.with_slashes(path)
    candidates = tree.named(file_name(path)) or tree.named(unquote(file_name(path)))
    if "/" not in path and len(candidates) == 1:
        return candidates[0]

    bases = [folder_of(file), folder_of(folder_of(file)), ""]
    exact_paths = [posixpath.normpath(posixpath.join(base, path)) for base in bases]
    for exact in exact_paths:
        if exact in candidates:
            return exact
    if "/" in path:
        # A path that leads to a folder of images here does not mean a namesake in another.
        if folders := (set(map(folder_of, exact_paths)) - {""}) & tree.image_folders:
            candidates = [image for image in candidates if folder_of(image) in folders]
        if on_disk := _image_on_disk(tree, Path(tree.real_root, folder_of(file), path), candidates):
            return on_disk

    written_folders = folded(path).split("/")[:-1]
    context = {*folded(f"{folder_of(file)}/{subset}").split("/"), *written_folders}
    part = part_in(subset) or part_in(file)

    def rank(image: str) -> Rank:
        folders = folded(folder_of(image)).split("/")
        return (
            common_length(folders[::-1], written_folders[::-1]),
            part is not None and part == part_in(folder_of(image)),
            len(context.intersection(folders)),
            bool(_IMAGE_FOLDER.search(folder_of(image))),
            file_name(image) == file_name(path),  # in upper and lower case too
        )

    return _best(tree, file, candidates, rank)


def _image_on_disk(tree: Tree, path: Path, candidates: list[str]) -> str | None:
    """The image that still lies at the path. A copy in the data folder is used in its place."""
    if not paths.is_image(path.name) or not os.path.isfile(path):  # noqa: PTH113
        return None
    relative = tree.relative(path)
    if not relative.startswith("../"):
        return relative if relative in candidates else None
    for image in candidates:
        copy = Path(tree.path(image))
        if copy.stat().st_size == path.stat().st_size and copy.read_bytes() == path.read_bytes():
            return image
    return tree.include(path)


def _best(tree: Tree, file: str, candidates: list[str], rank: Callable[[str], Rank]) -> str | None:
    """The candidate of the highest rank. A tie is an error."""
    if len(candidates) > 1:
        highest = max(map(rank, candidates))
        candidates = [image for image in candidates if rank(image) == highest]
    if len(candidates) > 1:
        options = " or ".join(candidates[:2])
        raise InputError(f"{tree.path(file)} could mean {options}: rename one of the two")
    return candidates[0] if candidates else None
