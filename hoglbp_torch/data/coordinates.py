"""Convert an image's annotations to the pixels of the upright image."""

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation, Outline
from hoglbp_torch.data.formats import registry
from hoglbp_torch.data.formats.records import ImageRecord, bounds
from hoglbp_torch.data.images import StoredShape, stored_shape
from hoglbp_torch.data.tree import Tree

_TOLERANCE = 2  # the pixels by which two exports of one box may differ
_TURNED = "Annotated before their EXIF rotation, so the boxes were turned"
_TAKEN_AS_UPRIGHT = "Images with an EXIF rotation, whose boxes were taken as upright"


def annotations_in_pixels(tree: Tree, image: str, records: list[ImageRecord]) -> list[Annotation]:
    """The image's annotations. Several records must agree, and the most detailed is used."""
    shape = stored_shape(tree.path(image))
    first, *others = [_in_pixels(tree, image, record, shape) for record in records]
    for record, other in zip(records[1:], others, strict=True):
        if not (_all_match(first, other) and _all_match(other, first)):
            raise InputError(
                f"{tree.path(records[0].file)} and {record.file} say different things about "
                f"{image}: keep the one that is right in the data folder, and the other outside it"
            )
    return max(first, *others, key=_detail) if others else first


def _in_pixels(tree: Tree, image: str, record: ImageRecord, shape: StoredShape) -> list[Annotation]:
    upright = shape.upright_size
    if record.size and record.size not in (upright, shape.size):
        raise InputError(
            f"{tree.path(record.file)} is for an image of {record.size[0]:g} x {record.size[1]:g}, "
            f"but {image} is {upright[0]} x {upright[1]}: annotate the image as it now is"
        )
    # Only the declared size can tell that the boxes were drawn before the EXIF rotation.
    size_can_tell = record.size is not None and shape.size != upright
    needs_turning = size_can_tell and record.size == shape.size
    is_in_doubt = shape.orientation > 1 and not size_can_tell
    if needs_turning:
        tree.remarks[_TURNED].append(image)
    elif is_in_doubt and record.annotations and record.format is not registry.LABELME:
        tree.remarks[_TAKEN_AS_UPRIGHT].append(image)
    scales = (record.size or upright) if record.is_relative else (1, 1)

    def converted(points: Outline) -> Outline:
        points = [value * scales[index % 2] for index, value in enumerate(points)]
        if needs_turning:
            points = _turned_upright(points, shape)
        return [round(value, 2) for value in points]

    annotations = []
    for annotation in record.annotations:
        box = converted(annotation.box)
        if needs_turning:
            box = bounds(box)  # the turn may have swapped its corners
        outlines = [converted(outline) for outline in annotation.outlines]
        annotations.append(annotation._replace(box=box, outlines=outlines))
    return annotations


def _turned_upright(points: Outline, shape: StoredShape) -> Outline:
    """EXIF orientations 5 to 8 swap the axes. Then 6 mirrors x, 7 mirrors both, and 8 mirrors y."""
    width, height = shape.upright_size
    xs = [width - y if shape.orientation in (6, 7) else y for y in points[1::2]]
    ys = [height - x if shape.orientation in (7, 8) else x for x in points[::2]]
    return [value for point in zip(xs, ys, strict=True) for value in point]


def _all_match(annotations: list[Annotation], others: list[Annotation]) -> bool:
    return all(any(_is_same_object(one, other) for other in others) for one in annotations)


def _is_same_object(one: Annotation, other: Annotation) -> bool:
    # The PASCAL text format writes "PASperson" for "person".
    names = {each.label.casefold().removeprefix("pas") for each in (one, other) if _has_name(each)}
    largest_gap = max(abs(a - b) for a, b in zip(one.box, other.box, strict=True))
    return len(names) <= 1 and largest_gap <= _TOLERANCE


def _has_name(annotation: Annotation) -> bool:
    return bool(annotation.label) and not annotation.label.isdecimal()


def _detail(annotations: list[Annotation]) -> int:
    """A score in which class names count most, then ignore flags, and then outlines."""
    named = sum(map(_has_name, annotations))
    ignored = sum(each.ignore for each in annotations)
    outlined = sum(bool(each.outlines) for each in annotations)
    return 4 * named + 2 * ignored + outlined
