"""Find the image that an annotation belongs to. Folders count, because file names often repeat."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import combinations, combinations_with_replacement
from pathlib import Path
from urllib.parse import unquote

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import paths
from hoglbp_torch.data.marks import digest
from hoglbp_torch.data.names import part_in
from hoglbp_torch.data.paths import common_length, file_name, folded, folder_of, stem_of
from hoglbp_torch.data.tree import Tree

_IMAGE_FOLDER = re.compile(r"image|img|photo|picture|jpe?g", re.IGNORECASE)
_IMAGE_WORD = re.compile(r"^(images?|imgs?|photos?)[-_ .]|[-_ .](images?|imgs?|photos?)$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts this before a file's name
_QUERY = re.compile(r"^.*\?d=|(?<=\.\w{3})\?.*|(?<=\.\w{4})\?.*")  # around the path in an address
_FEW_NAMESAKES = 8  # so many are simply all ranked

Find = Callable[[str | None], list[str]]  # the images of some name: in one folder, or in any
Rank = tuple[int, ...]  # criteria from the most important to the least; the highest rank wins


def image_of_file(tree: Tree, file: str, name: str | None = None) -> str | None:
    """The image of a file that describes one. It has the given `name`, or else the file's stem.

    It lies beside the file or in a parallel folder, as `images/train` is to `labels/train`.
    """
    own = folder_of(file)
    if name is None and tree.with_stem(stem_of(file)):
        find = partial(tree.with_stem, stem_of(file))
    else:  # the file may be a.jpg.txt
        find = partial(tree.named, _as_on_disk(tree, stem_of(file) if name is None else name))
    namesakes = _shortlist(tree, find, folded(own).split("/"))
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


def _as_on_disk(tree: Tree, name: str) -> str:
    """The name that an image has here, which a tool in a browser may have written otherwise."""
    if tree.named(name):
        return name
    plain = unquote(name)
    spellings = plain, _UPLOAD_PREFIX.sub("", plain)
    return next(filter(tree.named, spellings), name)


def _shortlist(tree: Tree, find: Find, *clues: Iterable[str]) -> list[str]:
    """The namesakes that are worth ranking, since there may be one in each of very many folders.

    Each of the `clues` has names of folders, and the rarest name narrows the search most.
    """
    namesakes = find(None)
    if len(namesakes) <= _FEW_NAMESAKES:
        return namesakes
    under = tree.by_folder_name(stem_of(namesakes[0]))
    near: set[str] = set()
    for names in clues:
        for group in sorted((under[name] for name in names if name in under), key=len):
            if not near:
                near = group
            elif len(near) > _FEW_NAMESAKES:
                near = near & group or near
            elif len(group) <= _FEW_NAMESAKES:
                near = near | group
    return sorted(image for image in near if image in find(folder_of(image))) or namesakes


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
    shares with the file, with its `subset`, or with its name, as in `instances_night.json`.
    """
    path = paths.with_slashes(path)
    if "?" in path and not tree.named(file_name(path)):
        path = unquote(_QUERY.sub("", path))
    find = partial(tree.named, _as_on_disk(tree, file_name(path)))
    if "/" not in path and len(find(None)) == 1:
        return find(None)[0]

    bases = [folder_of(file), folder_of(folder_of(file)), ""]
    exact_paths = [posixpath.normpath(posixpath.join(base, path)) for base in bases]
    for exact in exact_paths:
        if exact in find(folder_of(exact)):
            return exact

    written_folders = folded(path).split("/")[:-1]
    context = folded(f"{folder_of(file)}/{subset}").split("/")
    subset_names = _names_within(folded(stem_of(file)))
    part = part_in(subset) or part_in(file)
    # A path that leads to a folder of images here does not mean a namesake in another.
    folders = (set(map(folder_of, exact_paths)) - {""}) & tree.image_folders
    if "/" in path and folders:
        candidates = [image for folder in sorted(folders) for image in find(folder)]
    else:
        candidates = _shortlist(tree, find, written_folders, context, subset_names)
    on_disk = Path(tree.real_root, folder_of(file), path)
    if "/" in path and (image := _image_on_disk(tree, on_disk, candidates)):
        return image

    def rank(image: str) -> Rank:
        folders = folded(folder_of(image)).split("/")
        named_in_file = subset_names.intersection(_IMAGE_WORD.sub("", name) for name in folders)
        return (
            common_length(folders[::-1], written_folders[::-1]),
            part is not None and part == part_in(folder_of(image)),
            len({*context, *written_folders}.intersection(folders)),
            max(map(len, named_in_file), default=0),
            bool(_IMAGE_FOLDER.search(folder_of(image))),
            file_name(image) == file_name(path),  # in upper and lower case too
        )

    return _best(tree, file, candidates, rank)


def images_by_source(tree: Tree, folder: str) -> dict[str, str]:
    """Each image, by the source that its mark would have in a label file in this folder."""
    return {digest(posixpath.relpath(image, folder or ".")): image for image in tree.images}


@lru_cache(maxsize=4096)
def _names_within(stem: str) -> frozenset[str]:
    """Each run of whole words. `instances_day_2` may be about the folder `day_2`, or `day`."""
    words = list(re.finditer(r"[^-_ .]+", stem))
    runs = combinations_with_replacement(words, 2)
    return frozenset(stem[first.start() : last.end()] for first, last in runs)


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
