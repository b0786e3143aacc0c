"""Everything that a model is to answer, in order: images, videos' frames and stacks' pages."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.images import StackError, read_pages
from hoglbp_torch.data.inputs import as_image, is_path, prepared
from hoglbp_torch.data.streams import in_background, read_ahead
from hoglbp_torch.data.video import Frame, is_video, read_frames

_FRAMES_AHEAD, _MOST_BYTES = 4, 100_000_000  # of whole frames in a batch


@dataclass
class Item:
    """One image that is ready for a model, or else the `error` of a file."""

    number: int  # of its input
    source: str | None
    ready: Any = None
    size: tuple[int, int] = (0, 0)  # before it was made ready
    frame: Frame | None = None
    error: InputError | None = None

    def whole(self) -> Tensor:
        """The image at its own size. A photo that has shrunk is read again."""
        if self.frame:
            return self.frame.image
        return self.ready if self.ready.shape[1:] == self.size else as_image(self.source)


def read_items(
    pictures: Iterable[tuple[int, Any]], prepare: Callable[[Tensor], Tensor], batch: int
) -> Iterator[Item]:
    """From numbered pictures. Files are decoded on other threads, a little ahead."""

    def read(numbered: tuple[int, Any]) -> Item:
        number, picture = numbered
        item = Item(number, os.fspath(picture) if is_path(picture) else None)
        try:
            if not is_video(picture):
                item.ready, item.size = prepared(picture, lambda x: (prepare(x), _size(x)))
        except InputError as error:
            has_pages = isinstance(error, StackError) and item.source
            item.error = None if has_pages and not isinstance(picture, Sample) else error
        return item

    for item in read_ahead(read, pictures, batch):
        if item.ready is None and item.error is None:
            with closing(_frames(item.number, str(item.source), prepare)) as frames:
                yield from in_background(frames, _FRAMES_AHEAD)
        else:
            yield item


def _size(image: Tensor) -> tuple[int, int]:
    return image.shape[1], image.shape[2]


def _frames(number: int, source: str, prepare: Callable[[Tensor], Tensor]) -> Any:
    try:
        pages = (Frame(page, count, None) for count, page in enumerate(read_pages(source)))
        for frame in read_frames(source) if is_video(source) else pages:
            with naming(source):
                ready = prepare(frame.image)
            yield Item(number, source, ready, _size(frame.image), frame)
    except InputError as error:
        yield Item(number, source, error=error)


def in_batches(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """Up to `most` at a time, and fewer of large frames."""
    batch: list[Item] = []
    held = 0
    for item in items:
        batch.append(item)
        held += item.frame.image.numel() if item.frame else 0
        if len(batch) == most or held > _MOST_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
