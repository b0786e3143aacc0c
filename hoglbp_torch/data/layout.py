"""The config that suits a data folder, for a user who names none."""

from pathlib import Path

from hoglbp_torch.data import names
from hoglbp_torch.data.classes import read_classes
from hoglbp_torch.data.images import require_folder
from hoglbp_torch.data.tree import Tree


def config_for_layout(root: Path) -> str:
    require_folder(root)
    tree = Tree(root)
    folders = {name.lower() for file in tree.files for name in file.split("/")[:-1]}
    if any(tree.annotations()):
        return "detector"
    if {"images", "masks"} <= folders:
        return "barrel"
    labels = {sample.label for sample in read_classes(root).train}
    signs = {names.sign_of(label) for label in labels}
    if signs == {True}:  # crops of an object, and no second class
        return "detector"
    return "human" if len(labels) <= 2 or None not in signs else "building"
