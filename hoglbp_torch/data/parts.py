"""A defect finder's data: good parts, and any faulty ones with their masks, as in MVTec AD."""

from functools import lru_cache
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
    trained = filter(_is_for_training, tree.image_folders)
    if all(_good_folder(tree, folder) is None for folder in trained):
        return False  # without a look at each image
    trained = filter(_is_for_training, set(map(folder_of, _photos(tree))))
    good_folders = {_good_folder(tree, folder) for folder in trained}
    return len(good_folders) == 1 and None not in good_folders


def read_parts(tree: Tree) -> Dataset[Inspected]:
    """Where no training folder is called good, any is good that is not called faulty."""
    tree.require_images()
    photos, splits = _photos(tree), Splits(tree)
    trained = sorted(filter(_is_for_training, set(map(folder_of, photos))))
    unnamed = []
    if all(_good_folder(tree, folder) is None for folder in trained):
        unnamed = [folder for folder in trained if _FAULTY_NAMES.isdisjoint(_meanings(folder))]
        tree.remarks[_ALL_GOOD] += [tree.path(folder) for folder in unnamed]
    good_kinds = set(map(_kind, unnamed)) - {""}

    masks = {_mask_key(image): image for image in tree.images if _is_any_mask(tree, image)}
    samples = []
    for image in photos:
        folder = folder_of(image)
        kind = _kind(folder)
        part = splits.part_of(image, default=names.part_in(folder))
        if _good_folder(tree, folder) is not None or folder in unnamed or kind in good_kinds:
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


@lru_cache(maxsize=4096)
def _meanings(folder: str) -> list[str]:
    """What each name in a path says, besides the part: `Test images (OK)` gives ok."""
    return [names.without_part(name) for name in folder.split("/")]


def _is_for_training(folder: str) -> bool:
    return names.part_in(folder) in (None, "train")


def _good_folder(tree: Tree, folder: str) -> str | None:
    """The folder that calls this one's images good. The data folder itself may, for its own."""
    for depth, meaning in enumerate(_meanings(folder or Path(tree.real_root).name), start=1):
        if meaning in _GOOD_NAMES:
            return "/".join(folder.split("/")[:depth])
    return None


def _kind(folder: str) -> str:
    """The innermost name that is more than a part of the data, or a place for masks."""
    pairs = zip(folder.split("/"), _meanings(folder), strict=True)
    kinds = [name for name, meaning in pairs if meaning and meaning not in _MASK_NAMES]
    return kinds[-1] if kinds else ""


def _is_any_mask(tree: Tree, image: str) -> bool:
    """A product that is itself called masks has its images further down, as in masks/train/good."""
    *outer, parent, own = ["", *_meanings(folder_of(image))]
    return (
        "ground-truth" in outer or not _MASK_NAMES.isdisjoint([parent, own]) or is_mask(tree, image)
    )


def _mask_key(image: str) -> tuple[str, str]:
    """What a photo and its mask have in common."""
    stem = folded(stem_of(image))
    for ending in "_mask", "-mask", ".mask", "_gt":
        stem = stem.removesuffix(ending)
    return folded(_kind(folder_of(image))), stem
