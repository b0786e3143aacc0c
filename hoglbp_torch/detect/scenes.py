"""Training scenes: choose the classes, read the images, and set aside the boxes that would harm."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.fingerprints import fingerprint
from hoglbp_torch.data.inputs import Picture, as_image
from hoglbp_torch.data.names import Label, in_order, plain_labels
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.detector_config import DetectorConfig

# For each reason to leave a box out, the number of the image or crop of each such box.
Skipped = dict[str, list[int]]

MOST_LISTED = 30  # classes in a message
_LEAST_LENGTH = 4  # of a box's longer side, in pixels
_LEAST_INSIDE = 0.4  # the share of a box that must lie in its image


@dataclass(frozen=True, eq=False)
class Scene:
    """A training image, which is read when needed. A crop shows one object and no background."""

    read: Callable[[], Tensor]
    size: tuple[int, int]
    annotations: Sequence[Annotation] = ()
    classes: Sequence[str] = ()  # the names of all the classes that are being learnt
    is_crop: bool = False
    fingerprint: tuple = ()
    group: int | None = None  # scenes of one group are held out together

    @cached_property
    def objects(self) -> list[Annotation]:
        return [each for each in self.annotations if not each.ignore]

    @cached_property
    def regions(self) -> list[Annotation]:
        """The annotations that are neither objects nor background."""
        return [each for each in self.annotations if each.ignore]

    @cached_property
    def boxes(self) -> NDArray:
        return box.as_boxes([each.box for each in self.objects])

    @cached_property
    def labels(self) -> NDArray:
        """The number of each object's class."""
        return np.array([self.classes.index(each.label) for each in self.objects], int)

    @cached_property
    def ignored(self) -> NDArray:
        return box.regions(box.as_boxes([each.box for each in self.regions]))

    def of_class(self, name: str) -> "Scene":
        """A copy in which the objects of all other classes are background."""
        objects = [each for each in self.objects if each.label == name]
        return replace(self, annotations=objects + self.regions, classes=[name])

    def ignoring(self, is_unusable: NDArray) -> "Scene":
        """A copy in which some objects are neither objects nor background."""
        pairs = zip(self.objects, is_unusable.tolist(), strict=True)
        changed = [each._replace(ignore=ignore) for each, ignore in pairs]
        return replace(self, annotations=changed + self.regions)


class SceneGroups(NamedTuple):
    annotated: list[Scene]  # whole scenes with objects
    crops: list[Scene]
    empty: list[Scene]  # whole scenes without objects

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> "SceneGroups":
        return cls(
            [scene for scene in scenes if scene.objects and not scene.is_crop],
            [scene for scene in scenes if scene.objects and scene.is_crop],
            [scene for scene in scenes if not scene.objects and not scene.is_crop],
        )


def as_annotations(
    count: int,
    boxes: Sequence[Any] | None,
    labels: Sequence[Any] | None,
    ignored: Sequence[Any] | None,
) -> list[list[Annotation]]:
    """The annotations of `count` images, from the lists, arrays or tensors that a caller gave."""
    boxes = [] if boxes is None else boxes
    for name, given in ("boxes", boxes), ("labels", labels), ("ignored regions", ignored):
        if given is not None and len(given) != count:
            raise InputError(f"give one list of {name} for each of the {count} images")

    annotations = []
    for index in range(count):
        corners = box.as_boxes(boxes[index]).tolist()
        named = [""] * len(corners) if labels is None else plain_labels(labels[index])
        if len(corners) != len(named):
            raise InputError(f"image {index} has {len(corners)} boxes but {len(named)} labels")
        own = [Annotation(str(label), each) for label, each in zip(named, corners, strict=True)]
        if ignored is not None:
            regions = box.as_boxes(ignored[index]).tolist()
            own += [Annotation("", region, ignore=True) for region in regions]
        annotations.append(own)
    return annotations


def choose_classes(
    labels: Collection[Label], has_crops: bool, config: DetectorConfig
) -> dict[str, Label]:
    """The class of each annotation label that is to be learnt. Crops have the label ""."""
    named = in_order(plain_labels([label for label in labels if label != ""]))
    class_of: dict[str, Label] = {str(label): label for label in named}
    if config.classes and named:
        present, class_of = class_of, {}
        for name in config.classes:
            found = names.find_name(name, list(present))
            if found is None:
                raise missing_class(name, list(present))
            class_of[found] = present[found]

    if has_crops or "" in labels or not class_of:
        candidates = list(class_of.values() or config.classes or [config.unnamed])
        if len(candidates) > 1:
            listed = ", ".join(map(str, candidates[:MOST_LISTED]))
            raise InputError(
                f"some boxes or crops have no class, so they could be of any of {listed}: "
                "give --class with the one that they show"
            )
        class_of[""] = candidates[0]
    return class_of


def missing_class(name: str, present: Sequence[str]) -> InputError:
    listed = ", ".join(present[:MOST_LISTED])
    return InputError(f"no box is of the class {name}: give --class with some of {listed}")


def read_scenes(
    images: Sequence[Picture],
    annotations: Sequence[Sequence[Annotation]],
    crops: Sequence[Picture],
    class_of: Mapping[str, Label],
    groups: Sequence[int] | None,
    config: DetectorConfig,
    decoded_bytes: int,
    progress: Progress,
    pixel_range: PixelRange | None,
) -> tuple[list[Scene], Skipped]:
    """Read and check the images and then the crops. The first `decoded_bytes` stay decoded."""
    scaler = Scaler(pixel_range)

    def picture(index: int) -> Picture:
        return images[index] if index < len(images) else crops[index - len(images)]

    def read_again(index: int) -> Tensor:
        return as_image(picture(index), pixel_range).cpu()

    def read_with_fingerprint(index: int) -> tuple[Tensor, tuple]:
        image = scaler.read(picture(index)).cpu()
        return image, fingerprint(image)

    name_of = {label: str(name) for label, name in class_of.items()}
    classes = list(dict.fromkeys(name_of.values()))
    scenes: list[Scene] = []
    skipped: Skipped = defaultdict(list)
    total = len(images) + len(crops)
    reading = counted(read_ahead(read_with_fingerprint, range(total)), total, "Reading", progress)
    for index, (image, record) in enumerate(reading):
        decoded_bytes -= image.numel()
        reader = partial(as_image, image) if decoded_bytes > 0 else partial(read_again, index)
        size = image.shape[1], image.shape[2]
        is_crop = index >= len(images)
        own = [crop_annotation(size, config)] if is_crop else annotations[index]
        kept = [each for each in own if each.ignore or each.label in name_of]
        kept = [each._replace(label=name_of.get(each.label, each.label)) for each in kept]
        group = groups[index] if groups else None
        scene = Scene(reader, size, kept, classes, is_crop, record, group)

        faults = _faults(scene)
        for fault in faults[faults != ""]:
            skipped[fault].append(index)
        scenes.append(_screened(scene, faults, config.scoring.aspect))
    require_objects(scenes, skipped)
    return scenes, skipped


def crop_annotation(size: tuple[int, int], config: DetectorConfig) -> Annotation:
    """The one object in a crop of this height and width."""
    return Annotation("", box.central(*size, config.crop_fill)[0].tolist())


def _faults(scene: Scene) -> NDArray:
    """For each object, why it cannot be learnt from, or else ""."""
    faults = box.faults(scene.boxes, *scene.size, scene.labels)
    inside = box.areas(box.clipped(scene.boxes, *scene.size))
    is_cut = inside < _LEAST_INSIDE * box.areas(scene.boxes)
    faults[(faults == "") & is_cut] = "largely outside the image"
    faults[(faults == "") & (box.sizes(scene.boxes).max(axis=1) < _LEAST_LENGTH)] = "tiny"
    return faults


def _screened(scene: Scene, faults: NDArray, aspect: float | None) -> Scene:
    """Give sound boxes the aspect that they are scored at, drop repeats, and ignore the rest."""
    annotations = list(scene.regions)
    reshaped = box.with_aspect(scene.boxes, aspect).tolist()
    for annotation, corners, fault in zip(scene.objects, reshaped, faults, strict=True):
        if not fault:
            annotations.append(annotation._replace(box=corners))
        elif fault != "repeated":
            annotations.append(annotation._replace(ignore=True))
    return replace(scene, annotations=annotations)


def require_objects(scenes: Sequence[Scene], skipped: Skipped) -> None:
    if not any(scene.objects for scene in scenes):
        message = "there is no box or crop to learn from"
        reasons = ", ".join(f"{len(where)} {fault}" for fault, where in skipped.items() if where)
        raise InputError(f"{message} ({reasons})" if reasons else message)
