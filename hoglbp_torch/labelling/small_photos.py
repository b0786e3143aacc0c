"""Photos at a fraction of their size, which a JPEG gives several times as fast."""

import io
import math
import threading
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import from_pil, read_picture, stored_shape, to_pil
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.features.resize import resize

_MOST_BYTES = 400_000_000


class SmallPhoto(NamedTuple):
    image: Tensor
    zoom: float  # from the photo's pixels to these


def shrink_to(path: Path, side: int) -> int:
    """The largest power of two by which a photo can shrink, and keep a side of this length."""
    return 2 ** max(math.floor(math.log2(max(stored_shape(path).size) / side)), 0)


def as_jpeg(path: Path, side: int | None, scale: Scale) -> bytes:
    """An upright copy for a browser. With a `side`, a large photo is halved as far as that."""
    image, _ = _decode(path, shrink_to(path, side) if side else 1, scale)
    file = io.BytesIO()
    to_pil(image).save(file, "JPEG", quality=92)
    return file.getvalue()


class SmallPhotos:
    """Keeps those that were used last. Any thread may call it."""

    def __init__(self, scale: Scale = None) -> None:
        self.scale = scale
        self._recent: OrderedDict[tuple, SmallPhoto] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, path: Path, shrink: int) -> SmallPhoto:
        key = path, path.stat().st_mtime_ns if path.exists() else None, shrink
        with self._lock:
            photo = self._recent.get(key)
        photo = photo or _decode(path, shrink, self.scale)
        with self._lock:
            self._recent[key] = photo
            self._recent.move_to_end(key)
            while sum(each.image.numel() for each in self._recent.values()) > _MOST_BYTES:
                self._recent.popitem(last=False)
        return photo


def _decode(path: Path, shrink: int, scale: Scale) -> SmallPhoto:
    def decode(picture: Image.Image) -> Tensor:
        picture.draft(None, (max(picture.width // shrink, 1), max(picture.height // shrink, 1)))
        return from_pil(picture)

    image = read_picture(path, decode, scale)
    width, height = stored_shape(path).upright_size
    size = math.ceil(height / shrink), math.ceil(width / shrink)
    return SmallPhoto(image if image.shape[1:] == size else resize(image, size), 1 / shrink)
