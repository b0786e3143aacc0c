"""Read a data folder of any layout."""

from os import PathLike
from pathlib import Path

from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.data import names
from hoglbp_torch.data.annotation_files import Annotations
from hoglbp_torch.data.box_datasets import read_scenes
from hoglbp_torch.data.classes import read_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import find_masks, read_masked
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree, stem_of

Data = str | PathLike | Dataset


def read_dataset(folder: Data, kind: str | None = None) -> Dataset:
    """List the images in a folder with their labels, boxes or masks. No pixels are read yet.

    Args:
        folder: class folders, scenes with annotations, or `images/` beside `masks/`. It may also
            be YOLO's `data.yaml`.
        kind: "classifier", "detector" or "locator". By default, the layout decides.
    """
    if isinstance(folder, Dataset):
        if kind not in (None, folder.kind):
            raise InputError(f"the data in {folder.root} is for a {folder.kind}, not a {kind}")
        return folder
    if kind:
        require_choice("kind", kind, ("classifier", "detector", "locator"))
    tree = Tree(Path(folder))
    if kind == "classifier":
        return _classes_alone(tree)

    annotations = Annotations(tree)
    tree.require_images()
    is_boxed = any(each.entry.marks for said in annotations.of.values() for each in said)
    if kind == "locator" or (not kind and not is_boxed and find_masks(tree)):
        return read_masked(annotations)
    signs = {names.sign_in(folder) for folder in tree.image_folders}
    if kind or annotations.mark_objects or signs == {True}:  # crops, and no second class
        return read_scenes(annotations)
    unused = {each.file for said in annotations.of.values() for each in said}
    tree.left_out["Files that mark no objects"] += sorted(unused)
    return read_classes(tree, annotations.splits)


def _classes_alone(tree: Tree) -> Dataset:
    """Whatever annotations there are, they are not even opened."""
    tree.require_images()
    splits = Splits(tree)
    tree.left_out["Annotations, which a classifier does not use"] += [
        file
        for file in tree.others
        if file not in splits.files
        and (file.lower().endswith((".xml", ".json", ".csv")) or tree.with_stem(stem_of(file)))
    ]
    return read_classes(tree, splits)
