"""The objects in a data set's masks: whether each value is one object or a class, and which."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, combinations

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Annotation, Boxed, Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.mask_values import value_name
from hoglbp_torch.data.masks import Masked, class_names
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.locate.regions import true_objects

_INSTANCE_FOLDERS = ("segmentationobject", "instance", "pedmasks")
_WAYS_TO_WRITE_YES = {1, 255, 65535}
_STUDIED_PHOTOS, _STUDIED_VALUES = 40, 8  # at most, and at most in each photo
_ANOTHER_COLOUR = 0.15  # a distance between shares of red, green and blue


def with_one_class(dataset: Dataset[Masked], chosen: Sequence[str] | None) -> Dataset[Masked]:
    """The data with the `chosen` classes as the object, and all others as background."""
    if any(sample.values is not None for sample in dataset.train + dataset.test):
        return dataset  # this has been decided already
    class_of = _mask_classes(dataset)
    classes = dataset.classes or list(dict.fromkeys(class_of.values()))
    wanted: set[str | None] = set(classes)
    if len(classes) > 1:
        wanted = {names.find_name(name, classes) for name in chosen or []}
        if not wanted or None in wanted:
            raise InputError(
                f"the objects in {dataset.root} are of {len(classes)} classes, and a colour "
                f"locator learns one: give --class with one of {', '.join(classes[:30])}, "
                "or several to join"
            )
        wanted.add("+".join(chosen or []))  # what a locator of them all calls its objects
    values = [value for value, name in class_of.items() if name in wanted]

    def narrow(sample: Masked) -> Masked:
        return replace(sample.with_only(wanted), values=values)

    return dataset.but(train=list(map(narrow, dataset.train)), test=list(map(narrow, dataset.test)))


def masked_samples(images: Sequence[object], chosen: Sequence[str] | None) -> list[Masked]:
    """The images with the `chosen` classes as the object, if they all are a data set's samples."""
    samples = [image for image in images if isinstance(image, Masked)]
    if len(samples) < len(images):
        return []
    if len({sample.root for sample in samples}) != 1:
        return samples
    return with_one_class(Dataset(samples[0].root, samples, []), chosen).train


def object_name(samples: Sequence[Masked], chosen: Sequence[str] | None) -> str:
    """What the user calls the object: by the `chosen` classes, or else by the data's only class."""
    if chosen:
        return "+".join(chosen)
    found = [name for sample in samples for name in sample.names]
    if samples and (values := samples[0].values):
        named = class_names(samples[0].root)
        found += [named[value] for value in values if value in named]
    return found[0] if found else "object"


def as_boxed(dataset: Dataset[Masked]) -> Dataset[Boxed]:
    """The box and class of each object, as training and scoring see it."""
    class_of = _mask_classes(dataset)
    classes = dataset.classes or list(dict.fromkeys(class_of.values())) or ["object"]

    def boxed(sample: Masked) -> Boxed:
        count = len(sample.distances or []) if len(classes) == 1 else None
        annotations = []
        for name in classes:
            values = [value for value in class_of if class_of[value] == name]
            labels = [label if label == name else "" for label in sample.labels]
            mask = replace(sample, values=values, labels=labels).read_mask()
            for corners in true_objects(mask, count).boxes.tolist():
                annotations.append(Annotation(name, corners))
        return Boxed(annotations, file=sample.file, part=sample.part, is_checked=sample.is_checked)

    train = list(read_ahead(boxed, dataset.train))
    return dataset.but(train=train, test=list(read_ahead(boxed, dataset.test)))


def _mask_classes(dataset: Dataset[Masked]) -> dict[int, str]:
    """The class of each value in the masks. It is empty if each value stands for one object."""
    samples = [sample for sample in dataset.train + dataset.test if sample.mask]
    folders = " ".join({sample.mask.rpartition("/")[0].lower() for sample in samples})
    if any(word in folders for word in _INSTANCE_FOLDERS):
        return {}

    values_in = list(read_ahead(lambda sample: _values_in(sample.read_mask()), samples))
    masks_with = Counter(chain(*values_in))
    values = sorted(masks_with)
    is_mixed = any(len(own) > 1 for own in values_in)
    named = class_names(dataset.root)
    one_class = dict.fromkeys(values, "object")
    if not is_mixed and not named and _WAYS_TO_WRITE_YES.issuperset(values):
        return one_class
    classes = {value: named.get(value) or value_name(value) for value in values}
    if len(values) < 2 or set(named).issuperset(values) or "segmentationclass" in folders:
        return classes

    recurring = {value for value in values if masks_with[value] > 1 or len(samples) == 1}
    marked = [sample for sample, own in zip(samples, values_in, strict=True) if own]
    if _look_like_classes(marked[:_STUDIED_PHOTOS], recurring, is_mixed):
        return classes
    return {} if is_mixed else one_class


def _values_in(mask: NDArray) -> list[int]:
    return np.unique(mask[mask > 0]).tolist()


def _look_like_classes(samples: Sequence[Masked], values: set[int], is_mixed: bool) -> bool:
    """A class often covers several objects in a photo, or else keeps a colour of its own."""
    is_scattered = []
    colours = defaultdict(list)
    for sample in samples:
        mask, photo = sample.read_mask(), read_image(sample).numpy()
        for value in sorted(values.intersection(_values_in(mask)))[:_STUDIED_VALUES]:
            is_scattered.append(len(true_objects(mask == value, reach=1).area) > 1)
            if photo.shape[1:] == mask.shape:
                mean = photo[:, mask == value].mean(axis=1) + 1
                colours[value].append(mean / mean.sum())
    if is_mixed and sum(is_scattered) > len(is_scattered) / 5:
        return True
    for one, other in combinations(colours.values(), 2):
        spread = np.linalg.norm(np.std(one, axis=0) + np.std(other, axis=0))
        distance = np.linalg.norm(np.mean(one, axis=0) - np.mean(other, axis=0))
        if distance > spread + _ANOTHER_COLOUR:
            return True
    return False
