"""Record that a user has looked at some model-labelled images, and found their labels right."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file, read_text
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.box_datasets import agreed_annotations, background_images
from hoglbp_torch.data.formats.records import ImageRecord
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.marks import Mark, with_checked_marks, write_png
from hoglbp_torch.data.paths import file_name, folder_of, natural_order
from hoglbp_torch.data.tree import Tree


def confirm(data: str | Path, images: str | Path | Sequence[str | Path] = ()) -> list[str]:
    """Do what `hoglbp confirm` does: make model-labelled images count as checked, and list them.

    Args:
        data: the folder that holds the images and their labels, as `train` takes it.
        images: the images that you have checked, or folders of them. By default, all in `data`.
    """
    tree = Tree(Path(data))
    index = AnnotationIndex(tree)
    tree.require_images()
    paths = [images] if isinstance(images, str | Path) else images or [tree.root]
    chosen = {image for path in paths for image in _images_at(tree, path)}
    users_own = background_images(index).union(index.records)  # these overrule a model
    records = {
        image: record
        for image, record in index.model_labelled.items()
        if image in chosen and image not in users_own
    }
    for image in records:  # if two runs disagree, nothing tells whose boxes the user has seen
        if len(versions := index.all_model_labelled[image]) > 1:
            agreed_annotations(tree, image, versions)
    crops = [image for image in tree.unsorted_crops() if image in chosen]

    for file, marks in _marks_by_file(records.values()).items():
        _confirm_in_text(Path(tree.path(file)), marks)
    for crop in crops:
        confirm_crop(Path(tree.path(crop)), tree.crops[crop])
    confirmed = [tree.path(image) for image in sorted({*records, *crops}, key=natural_order)]
    if confirmed:
        log.info(f"Confirmed {counted_noun(len(confirmed), 'model-labelled image')}.")
    else:
        log.warning(f"None of these images has an unchecked label in {tree.root}.")
    return confirmed


def _images_at(tree: Tree, path: str | Path) -> list[str]:
    """The image, or those in the folder. The path may also start from the data folder."""
    for place in Path(path), tree.root / path:
        relative = Path(os.path.relpath(place, tree.root)).as_posix()
        if relative in tree.named(file_name(relative), folder_of(relative)):
            return [relative]
        if images := tree.images_under("" if relative == "." else relative):
            return images
    raise InputError(f"{path} is not an image in {tree.root}, or a folder of some there")


def _marks_by_file(records: Iterable[ImageRecord]) -> Mapping[str, list[Mark]]:
    marks = defaultdict(list)
    for record in records:
        assert record.mark
        marks[record.mark_file or record.file].append(record.mark)
    return marks


def _confirm_in_text(path: Path, marks: Collection[Mark]) -> None:
    """Only the marks change, so every other field stays, whatever the format."""
    text = with_checked_marks(read_text(path), marks)
    is_table = path.suffix.lower() == ".csv"
    with atomic_file(path) as file:
        file.write(text.encode("utf-8-sig" if is_table else "utf-8"))


def confirm_crop(path: Path, mark: Mark) -> None:
    """Its mark no longer records a model's class."""
    picture = read_picture(path, Image.Image.copy)
    with atomic_file(path) as file:
        write_png(picture, file, mark._replace(content=""))
