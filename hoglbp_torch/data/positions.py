"""From the positions in a label file to the pixels of the upright image, and back."""

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.dataset import Annotation, Outline
from hoglbp_torch.data.formats import registry
from hoglbp_torch.data.formats.records import ImageRecord, bounds
from hoglbp_torch.data.images import StoredShape
from hoglbp_torch.data.tree import Tree

_TURNED = "Annotated before their EXIF rotation, so the boxes were turned"
_TAKEN_AS_UPRIGHT = "Images with an EXIF rotation, whose boxes were taken as upright"


def in_pixels(tree: Tree, image: str, record: ImageRecord, shape: StoredShape) -> list[Annotation]:
    """Convert a record's annotations to the pixels of the upright image."""
    upright = shape.upright_size
    if record.size and record.size not in (upright, shape.size):
        raise InputError(
            f"{tree.path(record.file)} is for an image of {record.size[0]:g} x {record.size[1]:g}, "
            f"but {image} is {upright[0]} x {upright[1]}: annotate the image as it now is"
        )
    # Only the declared size can tell that the boxes were drawn before the EXIF rotation.
    size_can_tell = record.size is not None and shape.size != upright
    needs_turning = _is_before_rotation(record, shape)
    is_in_doubt = shape.orientation > 1 and not size_can_tell and not record.mark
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
        box, *outlines = map(converted, [annotation.box, *annotation.outlines])
        masks = annotation.masks
        if needs_turning:
            box = bounds(box)  # the turn may have swapped its corners
            masks = [
                mask._replace(box=bounds(converted(mask.box)), orientation=shape.orientation)
                for mask in masks
            ]
        annotations.append(annotation._replace(box=box, outlines=outlines, masks=masks))
    return annotations


def _turned_upright(points: Outline, shape: StoredShape) -> Outline:
    """EXIF orientations 5 to 8 swap the axes. Then 6 mirrors x, 7 mirrors both, and 8 mirrors y."""
    width, height = shape.upright_size
    xs = [width - y if shape.orientation in (6, 7) else y for y in points[1::2]]
    ys = [height - x if shape.orientation in (7, 8) else x for x in points[::2]]
    return [value for point in zip(xs, ys, strict=True) for value in point]


def as_in_file(box: Outline, record: ImageRecord, shape: StoredShape) -> list[float]:
    """The box that a record must have for `in_pixels` to give this one."""
    if _is_before_rotation(record, shape):
        opposite = {6: 8, 8: 6}.get(shape.orientation, shape.orientation)
        box = bounds(_turned_upright(box, StoredShape(shape.upright_size, opposite)))
    scales = (record.size or shape.upright_size) if record.is_relative else (1, 1)
    return [value / scales[index % 2] for index, value in enumerate(box)]


def _is_before_rotation(record: ImageRecord, shape: StoredShape) -> bool:
    return record.size == shape.size != shape.upright_size
