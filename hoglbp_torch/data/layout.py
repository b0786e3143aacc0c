"""Read a data folder of any layout."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.data import names
from hoglbp_torch.data.classes import read_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import require_folder
from hoglbp_torch.data.masks import read_masked
from hoglbp_torch.data.scenes import read_scenes
from hoglbp_torch.data.tree import Tree

Data = str | PathLike | Dataset

_READERS: dict[str, Callable[[Path], Dataset]] = {
    "classifier": read_classes,
    "detector": read_scenes,
    "locator": read_masked,
}


def read_dataset(folder: Data, kind: str | None = None) -> Dataset:
    """List the images in a folder with their labels, boxes or masks. No pixels are read yet.

    Args:
        folder: class folders, scenes with box annotations, or `images/` beside `masks/`.
        kind: "classifier", "detector" or "locator". By default, the layout decides.
    """
    if isinstance(folder, Dataset):
        if kind not in (None, folder.kind):
            raise InputError(f"the data in {folder.root} is for a {folder.kind}, not a {kind}")
        return folder
    root = Path(folder)
    if kind:
        require_choice("kind", kind, _READERS)
        return _READERS[kind](root)

    require_folder(root)
    tree = Tree(root)
    if any(tree.annotations()):
        return read_scenes(root)
    if {"images", "masks"} <= {
        name.lower() for file in tree.files for name in file.split("/")[:-1]
    }:
        return read_masked(root)
    dataset = read_classes(root)
    if {names.sign_of(label) for label in dataset.classes} == {True}:  # crops, and no second class
        return read_scenes(root)
    return dataset
