"""Keep the images that a model was trained on out of its test."""

from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint, originals
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.task.model import Model


def knows_its_images(model: Model) -> bool:
    return model.seen is not None or bool(model.data and model.data.trained_on)


def unseen(model: Model, dataset: Dataset) -> Dataset:
    """The data without those of its test images that the model learnt from."""
    if model.seen is not None:
        records = read_ahead(lambda sample: fingerprint(read_image(sample)), dataset.test, 16)
        return dataset.without_copies(
            (originals(as_fingerprints([*records]), model.seen) >= 0).tolist()
        )
    # Before format 3, only the run folder knew them, and only by their bytes.
    files = set(model.data.trained_on if model.data else [])
    return dataset.without_copies(
        [bool(files) and file_digest(s.path) in files for s in dataset.test]
    )
