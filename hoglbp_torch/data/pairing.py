"""Find the image that an annotation is about. A name alone is never enough."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.listing import is_image
from hoglbp_torch.data.names import part_in
from hoglbp_torch.data.tree import (
    Tree,
    file_name,
    folded,
    folder_of,
    shared_start,
    stem_of,
    with_slashes,
)

_IMAGE_FOLDER = re.compile(r"image|img|photo|picture|jpe?g", re.IGNORECASE)


def described_by(tree: Tree, file: str, name: str | None = None) -> str | None:
    """The image of a file that is named after it, or that gives its `name`.

    It lies beside the file, or in the twin of the file's folder, as `images/train` is of
    `labels/train`.
    """
    own = folder_of(file)
    if name is not None:
        candidates = tree.named(name)
    else:  # a.txt or a.jpg.txt
        candidates = tree.with_stem(stem_of(file)) or tree.named(stem_of(file))
    has_images = own in tree.image_folders
    twins = [each for each in candidates if _is_twin(own, folder_of(each), has_images)]

    def nearness(image: str) -> tuple:
        folder = folder_of(image)
        return (
            folder == own,
            folder == "images".join(own.rsplit("labels", 1)),
            bool(_IMAGE_FOLDER.search(folder)),  # as against VOC's SegmentationClass
            -folder.count("/"),
            shared_start(folder, own),
            stem_of(image) == stem_of(file),
        )

    return _nearest(tree, file, twins, nearness)


@lru_cache(maxsize=4096)
def _is_twin(own: str, other: str, has_images: bool) -> bool:
    """Whether all of one folder's names but one lead to the other, within one part of the data."""
    if own == other:
        return True
    if len({part_in(own), part_in(other)} - {None}) > 1:
        return False
    names = folded(own).split("/") if own else []
    if _leads_to(names, other):
        return True
    return not has_images and any(
        _leads_to(names[:index] + names[index + 1 :], other) for index in range(len(names))
    )


def _leads_to(names: Sequence[str], folder: str) -> bool:
    steps = iter(folded(folder).split("/"))
    return all(name in steps for name in names)


def referred_to(tree: Tree, file: str, written: str, hint: str = "") -> str | None:
    """The image that a file names by its path.

    A path that was written on another machine is matched by its end, and then by the folders that
    it shares with the file or with the `hint`.
    """
    written = with_slashes(written)
    candidates = tree.named(file_name(written)) or tree.named(unquote(file_name(written)))
    if "/" not in written and len(candidates) == 1:
        return candidates[0]

    bases = [folder_of(file), folder_of(folder_of(file)), ""]
    exact = [posixpath.normpath(posixpath.join(base, written)) for base in bases]
    if found := next((path for path in exact if path in candidates), None):
        return found
    if "/" in written:
        # A path that plainly leads to a folder here does not mean a namesake in another.
        if folders := tree.image_folders.intersection(filter(None, map(folder_of, exact))):
            candidates = [each for each in candidates if folder_of(each) in folders]
        if outside := _elsewhere(tree, file, written, candidates):
            return outside

    steps = folded(written).split("/")[::-1]
    context = {*folded(f"{folder_of(file)}/{hint}").split("/"), *steps[1:]}
    part = part_in(hint) or part_in(file)

    def nearness(image: str) -> tuple:
        folders = folded(folder_of(image)).split("/")
        return (
            shared_start(folders[::-1], steps[1:]),
            part_in(folder_of(image)) == part is not None,
            len(context.intersection(folders)),
            bool(_IMAGE_FOLDER.search(folder_of(image))),
            file_name(image) == file_name(written),
        )

    return _nearest(tree, file, candidates, nearness)


def _elsewhere(tree: Tree, file: str, written: str, candidates: Sequence[str]) -> str | None:
    """An image that still lies where the path says. A copy in the data folder stands for it."""
    path = Path(tree.real_root, folder_of(file), written)
    if not is_image(written) or not os.path.isfile(path):  # noqa: PTH113
        return None
    if os.path.realpath(path).startswith(tree.real_root + os.sep):
        inside = Path(os.path.realpath(path)).relative_to(tree.real_root).as_posix()
        return inside if inside in candidates else None
    size = path.stat().st_size
    copies = [each for each in candidates if Path(tree.path(each)).stat().st_size == size]
    copies = [each for each in copies if Path(tree.path(each)).read_bytes() == path.read_bytes()]
    return copies[0] if copies else tree.include(path)


def _nearest(
    tree: Tree, file: str, candidates: list[str], nearness: Callable[[str], tuple]
) -> str | None:
    if len(candidates) > 1:
        best = max(map(nearness, candidates))
        candidates = [each for each in candidates if nearness(each) == best]
    if len(candidates) > 1:
        options = " or ".join(candidates[:2])
        raise InputError(f"{tree.path(file)} could mean {options}: rename one of the two")
    return candidates[0] if candidates else None
