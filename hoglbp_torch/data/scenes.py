"""Scenes with boxes, crops in `positives/` and background in `negatives/`, as one data set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import ExifTags, Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.formats import Entry
from hoglbp_torch.data.images import read_picture, require_folder
from hoglbp_torch.data.tree import Tree, folder_of, part_in


class Boxed(Sample):
    """A scene, or a crop that is one object. A label is "" where the format has no classes."""

    boxes: list[list[float]] = []
    labels: list[str] = []
    ignored: list[list[float]] = []  # neither objects nor background
    ignored_labels: list[str] = []
    is_crop: bool = False

    def __post_init__(self) -> None:
        self.labels = self.labels or [""] * len(self.boxes)
        self.ignored_labels = self.ignored_labels or [""] * len(self.ignored)

    @property
    def names(self) -> list[str]:
        return self.labels

    @property
    def truth(self) -> str:
        return f"{counted_noun(len(self.boxes), 'object')} marked"

    def renamed(self, classes: Mapping[str, str]) -> "Boxed":
        """With the boxes of these classes alone, under their new names."""
        kept = [
            (b, classes[k]) for b, k in zip(self.boxes, self.labels, strict=True) if k in classes
        ]
        regions = zip(self.ignored, self.ignored_labels, strict=True)
        ignored = [(b, classes.get(k, "")) for b, k in regions if k in classes or not k]
        return replace(
            self,
            boxes=[corners for corners, _ in kept],
            labels=[label for _, label in kept],
            ignored=[corners for corners, _ in ignored],
            ignored_labels=[label for _, label in ignored],
        )


def read_scenes(root: Path) -> Dataset[Boxed]:
    require_folder(root)
    tree = Tree(root)
    remarks: dict[str, list[str]] = defaultdict(list)
    entries = _by_image(tree, remarks)
    spellings = _spellings(entries.values())
    listed = tree.listed_parts() if entries else {}
    # In these two formats, an image without a line or a file shows no object.
    complete = {folder_of(image) for image, entry in entries.items() if entry.relative}
    for path in tree.box_lists():
        complete |= {folder_of(image) for image, entry in entries.items() if entry.source == path}
        complete |= {tree.relative(path.parent / "images")}

    parts: dict[str, list[Boxed]] = defaultdict(list)
    for image in tree.images:
        folder, entry = folder_of(image), entries.get(image)
        sign = next((s for s in map(names.sign_of, folder.split("/")) if s is not None), None)
        part = listed.get(image) or part_in(folder)
        if entry:
            sample = _boxed(root, image, entry, spellings, remarks)
            if not part and not entry.has_own_file:
                part = part_in(tree.relative(entry.source))
        elif sign is not None or folder in complete:
            sample = Boxed(file=image, is_crop=bool(sign))
        else:
            remarks["Images left out for want of an annotation"].append(image)
            continue
        parts[part or "train"].append(sample)
    if not parts:
        raise InputError(
            f"{root} has neither box annotations (VOC, COCO, YOLO, imglab or boxes.txt) "
            "nor a positives/ folder"
        )

    train, test = parts["train"], parts["test"] + parts["validation"]
    if any(sample.boxes for sample in parts["test"]):
        train, test = train + parts["validation"], parts["test"]
    elif any(sample.boxes for sample in parts["validation"]):
        test = parts["validation"]  # a challenge's test images come without answers
    if not train:  # a folder such as test_tubes only looks like a part
        train, test = test, []
    return Dataset(str(root.resolve()), train, test, "detector", notes=count_notes(remarks))


def _by_image(tree: Tree, remarks: dict[str, list[str]]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for entry in tree.annotations():
        image = tree.find(entry.source, *entry.names)
        if image is None:
            remarks["Annotated images that were not found"].append(
                f"{entry.names[0]} in {entry.source.name}"
            )
        elif image not in entries:
            entries[image] = entry
        elif entries[image].source == entry.source:
            entries[image].marks += entry.marks
        else:
            remarks["Images annotated in two files, of which one was used"].append(image)
            if part_in(tree.relative(entry.source)) and not part_in(
                tree.relative(entries[image].source)
            ):
                entries[image] = entry
    if not entries and (missing := remarks.get("Annotated images that were not found")):
        raise InputError(f"no annotated image is under {tree.root}; the first is {missing[0]}")
    return entries


def _spellings(entries: Iterable[Entry]) -> dict[str, str]:
    """Classes that differ only in case are one, under the commonest spelling."""
    counts = Counter(mark.label for entry in entries for mark in entry.marks)
    return {label.casefold(): label for label, _ in reversed(counts.most_common())}


def _boxed(
    root: Path, image: str, entry: Entry, spellings: dict[str, str], remarks: dict[str, list[str]]
) -> Boxed:
    marks = entry.marks
    labels = np.array([spellings[mark.label.casefold()] for mark in marks], object)
    boxes = np.array([mark.box for mark in marks]).reshape(-1, 4)
    ignore = np.array([mark.ignore for mark in marks], bool)
    stored, orientation = read_picture(root / image, _stored_shape)
    upright = stored[::-1] if orientation > 4 else stored
    if entry.size not in (None, upright, stored):
        raise InputError(
            f"{entry.source} is for an image of {entry.size[0]:g} x {entry.size[1]:g}, but {image} "
            f"is {upright[0]} x {upright[1]}: annotate the image as it now is"
        )
    if entry.size == stored != upright:
        boxes = _turned_upright(boxes, stored, orientation)
        remarks["Images annotated before their EXIF rotation, whose boxes were turned"].append(
            image
        )
    elif orientation > 1 and marks and (entry.size is None or stored == upright):
        remarks["Images with an EXIF rotation, whose boxes were taken as upright"].append(image)
    boxes = boxes * (upright * 2 if entry.relative else 1)
    return Boxed(
        file=image,
        boxes=boxes[~ignore].round(2).tolist(),
        labels=labels[~ignore].tolist(),
        ignored=boxes[ignore].round(2).tolist(),
        ignored_labels=labels[ignore].tolist(),
    )


def _stored_shape(picture: Image.Image) -> tuple[tuple[int, int], int]:
    """The width and height as the file stores them, and its EXIF orientation."""
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    orientation = orientation if orientation in range(1, 9) else 1
    turned = picture.format == "TIFF" and orientation > 4  # Pillow reports a TIFF as upright
    return picture.size[::-1] if turned else picture.size, orientation


def _turned_upright(boxes: NDArray, stored: tuple[int, int], orientation: int) -> NDArray:
    """Orientations 5 to 8 swap the axes, and then mirror none, x, both or y."""
    boxes = boxes[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        boxes[:, [0, 2]] = stored[1] - boxes[:, [2, 0]]
    if orientation in (7, 8):
        boxes[:, [1, 3]] = stored[0] - boxes[:, [3, 1]]
    return boxes
