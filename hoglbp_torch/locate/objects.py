"""The objects in a locator's data, as boxes."""

from msgspec.structs import replace

from hoglbp_torch.data.boxed import Annotation, Boxed
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.locate.meaning import mask_classes
from hoglbp_torch.locate.regions import true_objects


def as_boxed(dataset: Dataset[Masked]) -> Dataset[Boxed]:
    """Each object as training and scoring see it, with its class."""
    by_value = mask_classes(dataset)
    classes = dataset.classes or list(dict.fromkeys((by_value or {}).values())) or ["object"]

    def of_class(sample: Masked, name: str) -> Masked:
        if sample.mask:
            return replace(sample, values=[v for v, k in (by_value or {}).items() if k == name])
        return replace(sample, labels=[label if label == name else "" for label in sample.labels])

    def boxed(sample: Masked) -> Boxed:
        result = Boxed(file=sample.file, part=sample.part)
        count = len(sample.distances or []) if len(classes) == 1 else 0
        for name in classes:
            boxes = true_objects(of_class(sample, name).read_mask(), count or None).boxes.tolist()
            result.annotations += [Annotation(name, corners) for corners in boxes]
        return result

    train, test = (list(read_ahead(boxed, part)) for part in (dataset.train, dataset.test))
    return dataset.but(train=train, test=test)
