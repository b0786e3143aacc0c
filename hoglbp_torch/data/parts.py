"""A defect finder's data: good parts, and any faulty ones with their masks, as in MVTec AD."""

from pathlib import Path

from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.classes import Labelled, is_mask
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.mask_values import read_mask
from hoglbp_torch.data.paths import folded, folder_of, stem_of
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree

GOOD = "good"

_GOOD_NAMES = {GOOD, "ok", "normal"}
_FAULTY_NAMES = {
    *("bad", "ng", "nok", "not-ok", "not-good", "fail", "failed", "reject", "rejects", "faulty"),
    *("defect", "defects", "defective", "anomaly", "anomalies", "anomalous", "abnormal"),
}
_MASK_NAMES = {"ground-truth", "groundtruth", "gt", "masks"}
_ALL_GOOD = "No folder is called good, so these are all taken for good parts"


class Inspected(Labelled):
    """A part. Its label is "good", or else the kind of its defect."""

    mask: str = ""  # the file that shows where the defect is, if there is one

    @property
    def is_good(self) -> bool:
        return self.label == GOOD

    @property
    def truth(self) -> str:
        return "it is good" if self.is_good else f"it is faulty ({self.label})"

    def read_mask(self) -> NDArray | None:
        """An H x W array that is true on the defect, if it has a mask."""
        if not self.mask:
            return None
        path = Path(self.root, self.mask)
        mask = read_mask(path) > 0
        width, height = stored_shape(self).upright_size
        if mask.shape != (height, width):
            raise InputError(
                f"{path} is {mask.shape[1]} wide and {mask.shape[0]} high: give it the size of "
                f"{self.file}, which is {width} wide and {height} high"
            )
        return mask


def has_only_good_parts(tree: Tree) -> bool:
    """Whether all the training images lie in one folder that is called good, ok or normal."""
    folders = {_good_folder(tree, image) for image in _photos(tree) if _is_for_training(image)}
    return len(folders) == 1 and None not in folders


def read_parts(tree: Tree) -> Dataset[Inspected]:
    """Where no training folder is called good, any is good that is not called faulty."""
    tree.require_images()
    photos, splits = _photos(tree), Splits(tree)
    trained = list(filter(_is_for_training, photos))
    unnamed = []
    if all(_good_folder(tree, image) is None for image in trained):
        unnamed = [image for image in trained if _FAULTY_NAMES.isdisjoint(_meanings(image))]
        tree.remarks[_ALL_GOOD] += sorted({f"{folder_of(image) or '.'}/" for image in unnamed})
    good_kinds = set(map(_kind, unnamed))

    masks = {_mask_key(image): image for image in tree.images if _is_any_mask(tree, image)}
    samples = []
    for image in photos:
        kind = _kind(image)
        part = splits.part_of(image, default=names.part_in(folder_of(image)))
        is_named_good = _good_folder(tree, image) is not None
        if is_named_good or (kind in good_kinds and (kind or _is_for_training(image))):
            samples.append(Inspected(GOOD, file=image, part=part))
        elif kind:
            samples.append(Inspected(kind, masks.pop(_mask_key(image), ""), file=image, part=part))
        else:
            tree.left_out["Images that no folder calls good or faulty"].append(image)
    tree.left_out["Masks of no faulty part"] += masks.values()
    tree.left_out["Crops that nobody has sorted"] += tree.unsorted_crops()
    return splits.dataset(samples, samples, "defect-finder", "folders of parts")


def _photos(tree: Tree) -> list[str]:
    crops = set(tree.unsorted_crops())
    return [each for each in tree.images if each not in crops and not _is_any_mask(tree, each)]


def _meanings(image: str) -> list[str]:
    """What each folder of its path says, besides the part: `Test images (OK)` gives ok."""
    return [names.without_part(name) for name in folder_of(image).split("/")]


def _is_for_training(image: str) -> bool:
    return names.part_in(folder_of(image)) in (None, "train")


def _good_folder(tree: Tree, image: str) -> str | None:
    """The folder that calls the image good. The data folder itself may, for its own images."""
    folders = folder_of(image).split("/")
    for depth, meaning in enumerate(_meanings(image), start=1):
        if meaning in _GOOD_NAMES:
            return "/".join(folders[:depth])
    is_in_good_root = names.without_part(Path(tree.real_root).name) in _GOOD_NAMES
    return "" if is_in_good_root and not folder_of(image) else None


def _kind(image: str) -> str:
    """The innermost folder whose name is more than a part of the data, or a place for masks."""
    folders = zip(folder_of(image).split("/"), _meanings(image), strict=True)
    kinds = [name for name, meaning in folders if meaning and meaning not in _MASK_NAMES]
    return kinds[-1] if kinds else ""


def _is_any_mask(tree: Tree, image: str) -> bool:
    """A product that is itself called masks has its images further down, as in masks/train/good."""
    *outer, parent, own = ["", *_meanings(image)]
    return (
        "ground-truth" in outer or not _MASK_NAMES.isdisjoint([parent, own]) or is_mask(tree, image)
    )


def _mask_key(image: str) -> tuple[str, str]:
    """What a photo and its mask have in common."""
    stem = folded(stem_of(image))
    for ending in "_mask", "-mask", ".mask", "_gt":
        stem = stem.removesuffix(ending)
    return folded(_kind(image)), stem
