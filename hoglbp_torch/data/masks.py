"""A locator's data: photos with a mask or with outlines, and the distances of their objects."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.advice import OUTLINE_OBJECTS
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.box_datasets import annotated_samples
from hoglbp_torch.data.dataset import Annotation, Boxed, Dataset, Outline, Sample
from hoglbp_torch.data.encoded_masks import EncodedMask
from hoglbp_torch.data.formats.yolo_marks import FolderRecord
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.mask_values import VOID, colour_value, read_mask
from hoglbp_torch.data.names import part_in, part_of, words
from hoglbp_torch.data.paths import (
    file_name,
    folded,
    folder_of,
    folders_above,
    stem_of,
    with_slashes,
)
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.table import find_header, read_table
from hoglbp_torch.data.tree import Tree

_PHOTO_FOLDER = re.compile(r"(jpe?g|png)?(images?|imgs?|photos)")
# Where there are several folders of masks, the first of these is read.
_MASK_FOLDERS = (
    *("masks", "mask", "segmentationclass", "segmentationobject", "segmentations", "pedmasks"),
    *("labels", "annotations", "groundtruth", "gt"),
)
_MASK_ENDINGS = ("", "_mask", "-mask", ".mask", "_label", "_gt")  # after the photo's stem
_PHOTO = re.compile("image|file|filename|name|photo")  # this and the next match a column's title
_DISTANCE = re.compile("(metres|meters|distance|depth)(m|metres|meters)?")
_METRES = re.compile(r"(\+?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*m?", re.IGNORECASE)
_GAP = r"""[\s:;,|"'()\[\]]+"""  # between the fields of a line, as CVAT or a spreadsheet writes it
_COLOUR = _GAP.join([r"(\d{1,3})(?:\.0+)?"] * 3)
_NAME_AND_COLOUR = re.compile(rf"(.+?[)\]]?){_GAP}{_COLOUR}(?!{_GAP}\d|\d)")
_SOME_COLOUR = re.compile(r"\d.*::|\d\W*[,;]\W*\d")  # what is left of one that was mistyped


class Masked(Sample):
    """A photo with a mask file, or with the outlines and painted masks of a label file."""

    mask: str = ""
    distances: list[float] | None = None
    outlines: list[list[Outline]] = []  # the pieces of each object
    painted: list[list[EncodedMask]] = []  # likewise
    labels: list[str] = []  # the class of each such object, or "" for a void region
    # The mask's values that are the object, once they are chosen. If empty, each is one object.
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
        """An H x W mask: VOID, 0 on the background, and on objects 1 or a number for each."""
        if not self.mask:
            with naming(self.path):
                return self._filled_shapes()
        mask = read_mask(self.mask_path)
        if not self.values:
            return mask
        return np.where(mask == VOID, VOID, np.isin(mask, self.values)).astype(np.int32)

    def with_only(self, classes: Collection[str | None]) -> Self:
        """A copy with the objects of these classes alone, and the void regions."""
        kept = [shapes for shapes in self._shapes() if not shapes[0] or shapes[0] in classes]
        labels, outlines, painted = ([shapes[field] for shapes in kept] for field in range(3))
        return replace(self, labels=labels, outlines=outlines, painted=painted)

    def _shapes(self) -> Iterable[tuple[str, list[Outline], list[EncodedMask]]]:
        """Each object's class, outlines and masks. Older run folders list no masks."""
        painted = self.painted or [[] for _ in self.labels]
        return zip(self.labels, self.outlines, painted, strict=True)

    def _filled_shapes(self) -> NDArray:
        canvas = Image.new("I", stored_shape(self).upright_size)
        for number, (label, outlines, masks) in enumerate(self._shapes(), start=1):
            value = number if label else VOID
            for outline in outlines:
                # An outline runs along pixel edges, but Pillow also fills its last row and column.
                points = np.reshape(outline, (-1, 2))
                points = np.minimum(points, points.max(axis=0) - 1).round()
                ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), value)
            for mask in masks:
                corner = round(mask.box[0]), round(mask.box[1])
                ImageDraw.Draw(canvas).bitmap(corner, Image.fromarray(mask.pixels()), value)
        return np.array(canvas)


class DistanceRow(NamedTuple):
    folder: str  # of the photo, as far as the row gives it
    distance: float


def read_masked(index: AnnotationIndex) -> Dataset[Masked]:
    tree = index.tree
    masks = find_masks(tree)
    if masks:
        splits, format = Splits(tree, masks=True), "masks"
        samples = _pair_with_masks(tree, masks, splits)
    elif index.is_about_objects or index.model_labelled:
        splits, format = index.splits, index.format_names
        samples = _with_shapes(tree, annotated_samples(index))
    else:
        raise InputError(
            f"{tree.root} needs photos in images/ and a mask for each in masks/, "
            f"or else outlines: {OUTLINE_OBJECTS}"
        )
    _add_distances(tree, samples)
    return splits.dataset(samples, samples, "locator", format)


def find_masks(tree: Tree) -> dict[str, list[str]]:
    """The mask files, by `_pairing_key`. Without a folder of photos, `mask/` is only a class."""
    roles = {folder: _roles(folder) for folder in tree.folders}
    if not any("photo" in roles.get(folder, ()) for folder in tree.image_folders):
        return {}
    files = tree.images + [file for file in tree.others if file.lower().endswith(".npy")]
    photo_keys = {_pairing_key(file) for file in tree.images if _is_photo(file)}
    for name in _MASK_FOLDERS:
        masks = defaultdict(list)
        for file in files:
            if name in roles.get(folder_of(file), ()):
                masks[_pairing_key(file)].append(file)
        # A folder with any other name than masks/ counts only if it has some photo's mask.
        if masks and (name == "masks" or any(_masks_of(key, masks) for key in photo_keys)):
            return masks
    return {}


@lru_cache(maxsize=4096)
def _roles(folder: str) -> list[str]:
    """The names in a path, simplified: `city/TrainImages` gives city, train and photo."""
    roles = []
    for name in folder.split("/"):
        part = part_of(name) or ""
        rest = "".join(word for word in words(name) if not part_of(word))
        if _PHOTO_FOLDER.fullmatch(rest):
            roles += [part, "photo"]
        elif rest in _MASK_FOLDERS:
            roles += [part, rest]
        else:
            roles.append(name)
    return roles


def _is_photo(file: str) -> bool:
    roles = _roles(folder_of(file))
    return "photo" in roles and set(roles).isdisjoint(_MASK_FOLDERS)


def _pairing_key(file: str) -> str:
    """The path without its extension, and without the folders in which photo and mask differ."""
    shared = [role for role in _roles(folder_of(file)) if role not in ("", "photo", *_MASK_FOLDERS)]
    return folded("/".join([*dict.fromkeys(shared), stem_of(file)]))


def _masks_of(key: str, masks: dict[str, list[str]], extension: str = "") -> list[str]:
    """The masks of the photo with this key. One may keep the photo's `extension`: `a.jpg.png`."""
    keys = (key + ending for ending in (*_MASK_ENDINGS, extension))
    return next((masks[key] for key in keys if key in masks), [])


def _pair_with_masks(tree: Tree, masks: dict[str, list[str]], splits: Splits) -> list[Masked]:
    samples = []
    for photo in filter(_is_photo, tree.images):
        found = _masks_of(_pairing_key(photo), masks, folded(Path(photo).suffix))
        if len(found) > 1:
            raise InputError(f"{tree.path(photo)} has two masks, {' and '.join(found)}")
        part = splits.part_of(photo, default=part_in(folder_of(photo)))
        if found:
            samples.append(Masked(mask=found[0], file=photo, part=part, root=tree.real_root))
        elif part:
            raise InputError(
                f"{tree.path(photo)} has no mask of the same name: draw one, which is black if it "
                "shows no object, or keep the photo outside the data folder"
            )
    used = {file for sample in samples for file in (sample.file, sample.mask)}
    spare_masks = [file for files in masks.values() for file in files if file not in used]
    known = used.union(spare_masks)
    strays = [file for file in tree.images if file not in known]
    tree.left_out["Masks whose photo is not there"] += spare_masks
    tree.left_out["Images that are neither listed photos nor their masks"] += strays
    return samples


def _with_shapes(tree: Tree, scenes: list[Boxed]) -> list[Masked]:
    samples = []
    for scene in scenes:
        if not scene.is_crop and all(_has_shape(each) or each.ignore for each in scene.annotations):
            samples.append(_as_masked(scene, tree.real_root))
        elif not scene.is_checked:
            tree.left_out["Model-labelled boxes, which outline no object"].append(scene.file)
        else:
            raise InputError(
                f"{tree.path(scene.file)} has an object without an outline, and a colour locator "
                "needs polygons or masks: draw those, or train a detector"
            )
    if not samples:
        raise InputError(f"{tree.root} has no outlines, which a colour locator needs: draw some")
    return samples


def _has_shape(annotation: Annotation) -> bool:
    return bool(annotation.outlines or annotation.masks)


def _as_masked(scene: Boxed, root: str) -> Masked:
    sample = Masked(file=scene.file, part=scene.part, root=root, is_checked=scene.is_checked)
    for annotation in scene.annotations:
        x1, y1, x2, y2 = annotation.box
        rectangle = [x1, y1, x2, y1, x2, y2, x1, y2]
        sample.outlines.append(list(annotation.outlines) if _has_shape(annotation) else [rectangle])
        sample.painted.append(list(annotation.masks))
        sample.labels.append("" if annotation.ignore else annotation.label or "object")
    return sample


def _add_distances(tree: Tree, samples: list[Masked]) -> None:
    """Give each photo its distances from the nearest `distances.csv` above it."""
    found = (file for file in tree.others if file_name(file).lower() == "distances.csv")
    files = {folder_of(file): file for file in found}
    tables = {file: read_distances(tree.path(file)) for file in files.values()}
    for sample in samples:
        above = [files[folder] for folder in folders_above(sample.file) if folder in files]
        if not above:
            continue
        nearest = above[0]
        listed = _distances_of(sample.file, tables[nearest])
        sample.distances = [distance for distance in listed if 0 < distance < math.inf]
        is_complete = len(sample.distances) == len(listed) > 0
        if not listed and not sample.is_checked:  # nobody has measured it, either
            sample.distances = None
            continue
        if not is_complete and (sample.read_mask() > 0).any():  # an empty photo needs no distance
            problem = "is not a number above 0" if listed else "is missing"
            raise InputError(f"{tree.path(nearest)}: the distance for {sample.file} {problem}")


def read_distances(path: str | Path) -> dict[str, list[DistanceRow]]:
    """The table's rows, by their photo's folded file name. What is not a number becomes NaN."""
    text = read_text(path)
    rows = defaultdict(list)
    with naming(path):
        header = find_header(text, lambda row: bool(_title(row, _PHOTO) and _title(row, _DISTANCE)))
        if not header:
            raise InputError("it needs a header row with the columns image and metres")
        for _, row in read_table(text, *header):
            photo = folded(with_slashes(row[_title(row, _PHOTO)]))
            metres = _METRES.fullmatch(row[_title(row, _DISTANCE)])
            distance = float(metres[1].replace(",", ".")) if metres else math.nan
            rows[file_name(photo)].append(DistanceRow(folder_of(photo), distance))
    return rows


def _title(titles: Iterable[str], pattern: re.Pattern) -> str:
    return next(filter(pattern.fullmatch, titles), "")


def _distances_of(photo: str, table: dict[str, list[DistanceRow]]) -> list[float]:
    """The photo's distances. A row may leave out its extension, and any of its folders."""
    photo = folded(photo)
    folders = {"", *folder_of(photo).split("/")}
    parts = set(map(part_in, folders))
    for name in file_name(photo), stem_of(photo):
        in_part = [row for row in table.get(name, []) if part_in(row.folder) in parts]
        in_folder = [row for row in in_part if folders.issuperset(row.folder.split("/"))]
        if in_part:
            return [row.distance for row in in_folder or in_part]
    return []


def class_names(root: str) -> dict[int, str]:
    """The class of each mask value, from a plain list or from lines like CVAT's `label:r,g,b`."""
    found: dict[int, str] = {}
    for name in "class_names.txt", "classes.txt", "labelmap.txt":
        path = Path(root, name)
        if not path.is_file() or FolderRecord(path.parent).unchanged_kind(path):
            continue
        with naming(path):
            rows = _names_and_colours(read_text(path))
        first_value = 0 if rows and "background" in rows[0][0].lower() else 1
        for value, (label, colour) in enumerate(rows, start=first_value):
            found[value] = label
            if colour is not None:
                found[colour] = label
    return found


def _names_and_colours(text: str) -> list[tuple[str, int | None]]:
    """Where most lines give a colour, those before the first are a title or a header."""
    lines = [line.strip(" \t\"',;|") for line in text.split("\n")]
    lines = [line for line in lines if line and not line.startswith(("#", "__ignore__"))]
    matches = list(map(_NAME_AND_COLOUR.match, lines))
    has_colours = 2 * sum(map(bool, matches)) >= len(lines)
    rows: list[tuple[str, int | None]] = []
    for line, match in zip(lines, matches, strict=True):
        if match and has_colours:
            name, *channels = match.groups()
            rows.append((name, colour_value(*map(int, channels))))
        elif _SOME_COLOUR.search(line.partition(":")[2]):
            raise InputError(f"{line!r} must be a name and a colour, as in cap:128,0,0")
        elif rows or not has_colours:
            rows.append((line.partition("::")[0], None))
    return rows
