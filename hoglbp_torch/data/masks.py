"""Photos with a mask or with outlines, and their objects' distances."""

import math
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import names
from hoglbp_torch.data.annotation_files import Annotations
from hoglbp_torch.data.box_datasets import format_of, marked_images
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.distances import distances_of, read_distances
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.mask_values import VOID, colour_value, read_mask
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree, file_name, folded, folder_of, is_within, joined, stem_of

_PHOTO_FOLDER = re.compile(r"(jpe?g|png)?(images?|imgs?|photos)")
# Where there are several folders of masks, the first of these is read.
_MASK_FOLDERS = (
    *("masks", "mask", "segmentationclass", "segmentationobject", "segmentations", "pedmasks"),
    *("labels", "annotations", "groundtruth", "gt"),
)
_ENDINGS = ("", "_mask", "-mask", ".mask", "_label", "_gt")


class Masked(Sample):
    """A photo with a mask file, or with outlines."""

    mask: str = ""
    distances: list[float] | None = None
    outlines: list[list[list[float]]] = []  # each object's pieces, as x, y, x, y, ...
    labels: list[str] = []  # of the outlines; "" for one that is neither object nor background
    # Which of the mask's values are the object, once that is decided. With none, each value is one.
    values: list[int] | None = None

    @property
    def mask_path(self) -> Path:
        return Path(self.root, self.mask)

    @property
    def names(self) -> list[str]:
        return [label for label in self.labels if label]

    @property
    def truth(self) -> str:
        depths = " and ".join(f"{depth:g} m" for depth in self.distances or [])
        return f"measured at {depths}" if depths else "judged by its mask"

    def read_mask(self) -> NDArray:
        """H x W: VOID, 0 on the background, and on objects 1, or a number for each."""
        if not self.mask:
            return self._drawn()
        mask = read_mask(self.mask_path)
        if not self.values:
            return mask
        return np.where(mask == VOID, VOID, np.isin(mask, self.values)).astype(np.int32)

    def _drawn(self) -> NDArray:
        size, orientation = stored_shape(self)
        canvas = Image.new("I", size[::-1] if orientation > 4 else size)
        for number, (pieces, label) in enumerate(zip(self.outlines, self.labels, strict=True), 1):
            for piece in pieces:
                # Pillow fills the pixels at both ends, and an outline runs along their edges.
                points = np.reshape(piece, (-1, 2))
                points = np.minimum(points, points.max(axis=0) - 1).round()
                ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), number if label else VOID)
        return np.array(canvas)


def read_masked(annotations: Annotations) -> Dataset[Masked]:
    tree = annotations.tree
    if masks := find_masks(tree):
        splits, source = Splits(tree, masks=True), "masks"
        samples = _with_masks(tree, masks, splits)
    elif annotations.mark_objects:
        splits, source = annotations.splits, format_of(annotations)
        samples = _with_outlines(annotations)
    else:
        raise InputError(f"{tree.root} needs photos in images/ and a mask for each in masks/")
    _add_distances(tree, samples)
    return Dataset.of(tree, *splits.divide(samples, [True] * len(samples)), "locator", source)


def find_masks(tree: Tree) -> dict[str, list[str]]:
    """The masks, by their `_key`. A class that is called "mask" has no `images/` beside it."""
    roles = {folder: _roles(folder) for folder in tree.folders}
    if not any("photo" in roles[folder] for folder in tree.image_folders & set(roles)):
        return {}
    files = tree.images + [file for file in tree.others if file.lower().endswith(".npy")]
    photos = {_key(file) for file in tree.images if _is_photo(file)}
    for kind in _MASK_FOLDERS:
        masks = defaultdict(list)
        for file in files:
            if kind in roles.get(folder_of(file), ()):
                masks[_key(file)].append(file)
        if masks and (kind == "masks" or any(_mask_of(key, "", masks) for key in photos)):
            return masks
    return {}


@lru_cache(maxsize=4096)
def _roles(folder: str) -> list[str]:
    """For each step of a path: "photo", a kind of mask folder, or its own name."""
    roles = []
    for name in folder.split("/"):
        bare = "".join(word for word in names.words(name) if not names.part_of(word))
        role = "photo" if _PHOTO_FOLDER.fullmatch(bare) else bare if bare in _MASK_FOLDERS else None
        roles += [names.part_of(name) or "", role] if role else [name]
    return roles


def _is_photo(file: str) -> bool:
    roles = _roles(folder_of(file))
    return "photo" in roles and not set(roles).intersection(_MASK_FOLDERS)


def _key(file: str) -> str:
    """A path without its extension, and without the folders that photo and mask differ in."""
    roles = (each for each in _roles(folder_of(file)) if each not in ("", "photo", *_MASK_FOLDERS))
    return folded("/".join([*dict.fromkeys(roles), stem_of(file)]))


def _mask_of(key: str, suffix: str, masks: dict[str, list[str]]) -> list[str]:
    return next(
        (masks[key + ending] for ending in (*_ENDINGS, suffix) if key + ending in masks), []
    )


def _with_masks(tree: Tree, masks: dict[str, list[str]], splits: Splits) -> list[Masked]:
    samples, used = [], set()
    for photo in filter(_is_photo, tree.images):
        found = _mask_of(_key(photo), folded(Path(photo).suffix), masks)
        if len(found) > 1:
            raise InputError(f"{tree.path(photo)} has two masks, {' and '.join(found)}")
        part = splits.part_of(photo, names.part_in(folder_of(photo)))
        if found:
            samples.append(Masked(found[0], file=photo, part=part, root=tree.real_root))
            used |= {photo, found[0]}
        elif part:
            raise InputError(
                f"{tree.path(photo)} has no mask of the same name: draw one, which is black if it "
                "shows no object, or keep the photo outside the data folder"
            )
    spare = [file for some in masks.values() for file in some if file not in used]
    tree.left_out["Masks whose photo is not there"] += spare
    known = used.union(spare)
    tree.left_out["Images that are neither listed photos nor their masks"] += [
        file for file in tree.images if file not in known
    ]
    return samples


def _with_outlines(annotations: Annotations) -> list[Masked]:
    tree, samples = annotations.tree, []
    for image, part, marks in marked_images(annotations):
        if marks is None or any(not mark.outlines and not mark.ignore for mark in marks):
            raise InputError(
                f"{tree.path(image)} has an object without an outline, and a colour locator needs "
                "polygons or masks: draw those, or train a detector"
            )
        outlines = [[*mark.outlines] or [_corners(*mark.box)] for mark in marks]
        labels = ["" if mark.ignore else mark.label or "object" for mark in marks]
        samples.append(
            Masked("", None, outlines, labels, file=image, part=part, root=tree.real_root)
        )
    return samples


def _corners(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def _add_distances(tree: Tree, samples: list[Masked]) -> None:
    files = [file for file in tree.others if file_name(file).lower() == "distances.csv"]
    tables = {file: read_distances(tree.path(file)) for file in files}
    for sample in samples:
        if above := [file for file in files if is_within(sample.file, folder_of(file))]:
            table = max(above, key=len)
            listed = distances_of(tables[table], sample.file)
            sample.distances = [value for value in listed if 0 < value < math.inf]
            if len(sample.distances) < max(len(listed), 1) and (sample.read_mask() > 0).any():
                problem = "is not a number above 0" if listed else "is missing"
                raise InputError(f"{tree.path(table)}: the distance for {sample.file} {problem}")


def class_names(root: str) -> dict[int, str]:
    """The names of masks' values, from CVAT's `labelmap.txt` or from a plain list."""
    found: dict[int, str] = {}
    for name in "class_names.txt", "classes.txt", "labelmap.txt":
        if Path(root, name).is_file():
            lines = [x.strip() for x in read_text(joined(root, name)).splitlines() if x.strip()]
            rows = [line.split(":") for line in lines if not line.startswith(("#", "__ignore__"))]
            has_background = bool(rows) and "background" in rows[0][0].lower()
            for index, (label, *rest) in enumerate(rows, start=not has_background):
                found[index] = label
                if rest and re.fullmatch(r"\d+,\d+,\d+", rest[0]):
                    found[colour_value(*map(int, rest[0].split(",")))] = label
    return found
