"""The few training photos that a run folder keeps, in which a detector can later find objects."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import torch
from PIL import Image

from hoglbp_torch.classify.exemplars import MOST_IN_A_CLASS
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import File, from_pil, read_picture, to_pil
from hoglbp_torch.data.inputs import Picture
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.learners.validation import evenly_sampled

_MOST_PHOTOS = 200  # unless there are many classes
_LONGEST_SIDE = 800


class Photo(NamedTuple):
    picture: Picture
    label: int  # the number of its class


def few_photos(pictures: Sequence[Picture], labels: Sequence[int]) -> list[Photo]:
    """An equal number of each class's pictures, spread through them."""
    quota = max(_MOST_PHOTOS // len(set(labels)), MOST_IN_A_CLASS)
    rows = evenly_sampled(torch.tensor(labels), quota).tolist()
    return [Photo(pictures[row], labels[row]) for row in rows]


def as_archive(photos: Sequence[Photo], scale: Scale) -> bytes:
    """A ZIP file of small copies of some files, with a folder for each class's number."""
    files = [cast(File, photo.picture) for photo in photos]
    copies = read_ahead(lambda file: read_picture(file, _as_jpeg, scale), files)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, (photo, copy) in enumerate(zip(photos, copies, strict=True)):
            archive.writestr(zipfile.ZipInfo(f"{photo.label}/{number}.jpg"), copy)
    return content.getvalue()


def _as_jpeg(file: Image.Image) -> bytes:
    file.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
    picture = to_pil(from_pil(file))
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=95)
    return content.getvalue()


def read_archive(path: Path) -> list[Photo]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [
                Photo(io.BytesIO(archive.read(name)), int(name.partition("/")[0]))
                for name in archive.namelist()
            ]
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}): copy or train it again") from None
