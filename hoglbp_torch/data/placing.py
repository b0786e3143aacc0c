"""Put an annotation's marks into the pixels of its upright image."""

from collections.abc import Sequence

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.annotation_files import Statement
from hoglbp_torch.data.boxed import Annotation, Outline
from hoglbp_torch.data.formats import catalogue
from hoglbp_torch.data.formats.entry import bounds
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.tree import Tree

_ROUNDING = 2  # pixels by which two exports of one box may differ


def marks_in_pixels(tree: Tree, image: str, said: Sequence[Statement]) -> list[Annotation]:
    """If several files describe the image, they must agree."""
    stored, orientation = stored_shape(tree.path(image))
    versions = [_placed(tree, image, each, stored, orientation) for each in said]
    for other, marks in zip(said[1:], versions[1:], strict=True):
        if not _agree(versions[0], marks):
            raise InputError(
                f"{tree.path(said[0].file)} and {other.file} say different things about {image}: "
                "keep the one that is right in the data folder, and the other outside it"
            )
    return max(versions, key=_detail) if len(versions) > 1 else versions[0]


def _placed(
    tree: Tree, image: str, statement: Statement, stored: tuple[int, int], orientation: int
) -> list[Annotation]:
    file, kind, entry = statement
    upright = stored[::-1] if orientation > 4 else stored
    if entry.size and entry.size not in (upright, stored):
        raise InputError(
            f"{tree.path(file)} is for an image of {entry.size[0]:g} x {entry.size[1]:g}, but "
            f"{image} is {upright[0]} x {upright[1]}: annotate the image as it now is"
        )
    is_turned = entry.size == stored != upright
    is_unsure = entry.marks and (entry.size is None or stored == upright)
    if is_turned:
        tree.remarks["Annotated before their EXIF rotation, so the boxes were turned"].append(image)
    elif orientation > 1 and is_unsure and kind is not catalogue.LABELME:
        tree.remarks["Images with an EXIF rotation, whose boxes were taken as upright"].append(
            image
        )
    scale = (stored if is_turned else upright) if entry.relative else (1, 1)

    def moved(points: Outline) -> Outline:
        points = [value * scale[index % 2] for index, value in enumerate(points)]
        points = _turned_upright(points, stored, orientation) if is_turned else points
        return [round(value, 2) for value in points]

    return [
        mark._replace(
            box=bounds(moved(mark.box)) if is_turned else moved(mark.box),
            outlines=[*map(moved, mark.outlines)],
        )
        for mark in entry.marks
    ]


def _turned_upright(points: Outline, stored: tuple[int, int], orientation: int) -> Outline:
    """Orientations 5 to 8 swap the axes, and then mirror none, x, both or y."""
    xs = [stored[1] - y if orientation in (6, 7) else y for y in points[1::2]]
    ys = [stored[0] - x if orientation in (7, 8) else x for x in points[::2]]
    return [value for point in zip(xs, ys, strict=True) for value in point]


def _agree(marks: list[Annotation], others: list[Annotation]) -> bool:
    def is_same(one: Annotation, other: Annotation) -> bool:
        labels = {
            each.label.casefold().removeprefix("pas") for each in (one, other) if _has_name(each)
        }
        gaps = (abs(a - b) for a, b in zip(one.box, other.box, strict=True))
        return len(labels) < 2 and max(gaps) <= _ROUNDING

    return all(any(is_same(one, other) for other in others) for one in marks) and all(
        any(is_same(one, other) for one in marks) for other in others
    )


def _has_name(mark: Annotation) -> bool:
    return bool(mark.label) and not mark.label.isdecimal()


def _detail(marks: list[Annotation]) -> int:
    return sum(4 * _has_name(mark) + 2 * mark.ignore + bool(mark.outlines) for mark in marks)
