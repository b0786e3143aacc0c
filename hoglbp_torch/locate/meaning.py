"""What the values in a data set's masks stand for: each an object, or each a class."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.mask_values import value_name
from hoglbp_torch.data.masks import Masked, class_names
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.locate.regions import true_objects

_MOST_STUDIED = 40
_ANOTHER_COLOUR = 0.15  # a distance between shares of red, green and blue


def mask_classes(dataset: Dataset[Masked]) -> dict[int, str] | None:
    """The class of each value in the masks, or None if each value is one object."""
    samples = [sample for sample in dataset.train + dataset.test if sample.mask]
    present = list(read_ahead(lambda sample: _values(sample.read_mask()), samples))
    values, named = sorted({value for some in present for value in some}), class_names(dataset.root)
    classes = {value: named.get(value) or value_name(value) for value in values}
    folders = " ".join({sample.mask.rpartition("/")[0].lower() for sample in samples})
    if any(word in folders for word in ("segmentationobject", "instance", "pedmasks")):
        return None
    is_mixed = any(len(some) > 1 for some in present)
    if not is_mixed and set(values) <= {1, 255, 65535} and not named:  # two ways to write "yes"
        return dict.fromkeys(values, "object")
    if len(values) < 2 or set(values) <= set(named) or "segmentationclass" in folders:
        return classes

    recurring = {value for value in values if sum(value in some for some in present) > 1}
    studied = [s for s, some in zip(samples, present, strict=True) if some][:_MOST_STUDIED]
    if _look_like_classes(studied, recurring if len(samples) > 1 else set(values), is_mixed):
        return classes
    return None if is_mixed else dict.fromkeys(values, "object")


def _values(mask: NDArray) -> list[int]:
    return np.unique(mask[mask > 0]).tolist()


def _look_like_classes(samples: Sequence[Masked], values: set[int], is_mixed: bool) -> bool:
    """A class covers several objects in a photo, or keeps a colour of its own."""
    colours, scattered, cases = defaultdict(list), 0, 0
    for sample in samples:
        mask, photo = sample.read_mask(), read_image(sample).numpy()
        for value in sorted(values.intersection(_values(mask)))[:8]:
            cases += 1
            scattered += len(true_objects(mask == value, None, reach=1).area) > 1
            if photo.shape[1:] == mask.shape:
                mean = photo[:, mask == value].mean(axis=1) + 1
                colours[value].append(mean / mean.sum())
    if is_mixed and scattered > cases / 5:
        return True
    for one, other in combinations(colours.values(), 2):
        spread = np.linalg.norm(np.std(one, axis=0) + np.std(other, axis=0))
        if np.linalg.norm(np.mean(one, axis=0) - np.mean(other, axis=0)) > spread + _ANOTHER_COLOUR:
            return True
    return False


def with_one_class(dataset: Dataset[Masked], chosen: Sequence[str] | None) -> Dataset[Masked]:
    """The data with the `chosen` classes as the object, and all others as background."""
    if any(sample.values is not None for sample in dataset.train + dataset.test):
        return dataset  # this has been decided already
    by_value = mask_classes(dataset)
    present = dataset.classes or list(dict.fromkeys((by_value or {}).values()))
    wanted = {names.find_name(name, present) for name in chosen or ()}
    if len(present) > 1 and (not chosen or None in wanted):
        raise InputError(
            f"the objects in {dataset.root} are of {len(present)} classes, and a colour locator "
            f"learns one: give --class with one of {', '.join(present[:30])}, or several to join"
        )
    wanted = wanted if len(present) > 1 else {*present}

    def narrowed(sample: Masked) -> Masked:
        rows = [row for row, label in enumerate(sample.labels) if label in wanted or not label]
        return replace(
            sample,
            outlines=[sample.outlines[row] for row in rows],
            labels=[sample.labels[row] for row in rows],
            values=[v for v, name in by_value.items() if name in wanted]
            if by_value is not None
            else [],
        )

    return dataset.but(train=[*map(narrowed, dataset.train)], test=[*map(narrowed, dataset.test)])
