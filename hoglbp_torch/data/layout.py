"""Read a data folder of any layout."""

from os import PathLike
from pathlib import Path

from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.data.annotation_files import WITHOUT_OBJECTS, AnnotationIndex
from hoglbp_torch.data.box_datasets import read_scenes
from hoglbp_torch.data.classes import has_class_folders, read_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import find_masks, read_masked
from hoglbp_torch.data.names import polarity_in
from hoglbp_torch.data.parts import has_only_good_parts, read_parts
from hoglbp_torch.data.paths import stem_of
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree

Data = str | PathLike | Dataset


def read_dataset(folder: Data, kind: str | None = None) -> Dataset:
    """List the images in a folder with their labels, boxes or masks. No pixels are read yet.

    Args:
        folder: class folders, scenes with annotations, `images/` beside `masks/`, or good parts.
            It may also be YOLO's `data.yaml`.
        kind: "classifier", "detector", "locator" or "defect-finder". By default, the layout
            decides.
    """
    if isinstance(folder, Dataset):
        if kind not in (None, folder.kind):
            raise InputError(f"the data in {folder.root} is for a {folder.kind}, not a {kind}")
        return folder
    if kind:
        require_choice("kind", kind, ("classifier", "detector", "locator", "defect-finder"))
    tree = Tree(Path(folder))
    if kind == "classifier":
        return _read_classes_only(tree)
    if kind == "defect-finder":
        return read_parts(tree)

    index = AnnotationIndex(tree)
    tree.require_images()  # only now, because annotations may lead to images outside the folder
    # A model's labels do not turn a set of masks into a detector's, even once they are checked.
    has_own_boxes = any(record.annotations and not record.mark for record in index.all_records)
    if kind == "locator" or (not kind and not has_own_boxes and find_masks(tree)):
        return read_masked(index)
    has_only_crops = set(map(polarity_in, tree.image_folders)) == {"positive"}
    if kind == "detector" or index.is_about_objects or has_only_crops:
        return read_scenes(index)
    index.require_no_number_files()
    if has_only_good_parts(tree):
        return read_parts(tree)
    if index.model_labelled and not _are_results_beside_classes(index):
        return read_scenes(index)
    tree.left_out[WITHOUT_OBJECTS] += sorted({record.file for record in index.all_records})
    models_files = {record.file for record in index.model_labelled.values()}
    tree.left_out["Model-labelled boxes, which a classifier does not use"] += sorted(models_files)
    return read_classes(tree, index.splits)


def _are_results_beside_classes(index: AnnotationIndex) -> bool:
    """A table of predictions does not change what class folders are for.

    A label file for each image does, since that is how the labelling of boxes starts.
    """
    is_labelling = any(each.format.is_per_image for each in index.model_labelled.values())
    return not is_labelling and has_class_folders(index.tree)


def _read_classes_only(tree: Tree) -> Dataset:
    """Read class folders without opening any annotation file."""
    tree.require_images()
    splits = Splits(tree)
    unused = tree.left_out["Annotations, which a classifier does not use"]
    for file in tree.others:
        is_structured = file.lower().endswith((".xml", ".json", ".csv"))
        if file not in splits.files and (is_structured or tree.with_stem(stem_of(file))):
            unused.append(file)
    return read_classes(tree, splits)
