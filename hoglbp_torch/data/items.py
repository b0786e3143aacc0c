"""Everything that a model is to answer, in order: images, videos' frames and stacks' pages."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.footage import Footage
from hoglbp_torch.data.images import StackError, scaled
from hoglbp_torch.data.inputs import Picture, as_image, is_path, prepared
from hoglbp_torch.data.jpeg import Jpeg, decoded, plain_jpeg
from hoglbp_torch.data.live import read_stream
from hoglbp_torch.data.pixel_range import PixelRange, Scale
from hoglbp_torch.data.scaling import Scaler, read_stack
from hoglbp_torch.data.sources import is_stream, without_secrets
from hoglbp_torch.data.streams import in_background, read_ahead
from hoglbp_torch.data.video import Frame, is_video, read_frames

Prepare = Callable[[Tensor], Tensor]
Numbered = Iterable[tuple[int, Picture | Footage]]  # inputs, each with its place among them

_FRAMES_AHEAD = 4
_MOST_BYTES = 100_000_000  # of the images in a batch
_WHOLE_IMAGES_AHEAD = 2  # for each thread


class Item(NamedTuple):
    """One image, frame or page that is ready for a model."""

    number: int  # of the input that it came from
    source: str | None  # that input's path
    ready: Tensor
    size: tuple[int, int]  # before it was made ready
    frame: Frame | None = None
    scale: Scale = None  # at which it was read, if it has more than 8 bits

    def whole(self) -> Tensor:
        """The image at its own size. A photo that has shrunk, or is on a GPU, is read again."""
        if self.frame:
            return self.frame.image
        if self.source and (self.ready.shape[1:] != self.size or not self.ready.is_cpu):
            return as_image(self.source, self.scale)
        return self.ready

    def whole_at(self, scale: Scale) -> Tensor:
        """`whole` for another model, which may have a range of its own."""
        if not isinstance(scale, PixelRange) or scale == self.scale:
            return self.whole()
        if self.frame:
            return scaled(self.frame.deep or self.frame.image, scale)
        return as_image(self.source, scale) if self.source else self.whole()


class Failure(NamedTuple):
    """An input that could not be read, or not to its end."""

    number: int
    error: InputError


class _Undecoded(NamedTuple):
    """A file that waits for the rest of its batch, to be decoded with them."""

    number: int
    source: str
    jpeg: Jpeg


# The items of a video or a stack. It may be very long, so it is read only when its turn comes.
_Frames = Generator[Item | Failure, None, None]
_Read = Item | Failure | _Undecoded


class Reader:
    """Reads one job's inputs for a model. Files are read on other threads, a little ahead of it.

    Args:
        most: the items in a batch. Large images come fewer at a time.
        shrinks: whether `prepare` makes images small, so that many may wait in memory.
        decoder: the GPU that is to decode JPEG files, if any.
    """

    def __init__(
        self, prepare: Prepare, scale: Scale, most: int, shrinks: bool, decoder: torch.device | None
    ) -> None:
        self.prepare, self.scaler, self.most = prepare, Scaler(scale), most
        self.ahead = most if shrinks else min(most, _WHOLE_IMAGES_AHEAD)
        # The scaler warns of each 8-bit image that a model with a range of its own gets.
        self.decoder = None if isinstance(scale, PixelRange) else decoder

    def batches(
        self, pictures: Numbered, fps: float | None = None
    ) -> Iterator[list[Item | Failure]]:
        """The items of numbered pictures, in order. A frame rate replaces frames' own times."""
        batch: list[_Read] = []
        held_bytes = 0
        for item in self._items(pictures):
            frame = item.frame if isinstance(item, Item) else None
            if isinstance(item, Item) and frame and fps:
                item = item._replace(frame=frame._replace(time=round(frame.number / fps, 6)))
            batch.append(item)
            held_bytes += _bytes_of(item)
            is_full = len(batch) == self.most or held_bytes > _MOST_BYTES
            if is_full or (frame and frame.is_streamed):
                yield self._decoded(batch)
                batch, held_bytes = [], 0
        if batch:
            yield self._decoded(batch)

    def _items(self, pictures: Numbered) -> Iterator[_Read]:
        for opened in read_ahead(lambda each: self._open(*each), pictures, self.ahead):
            if isinstance(opened, Item | Failure | _Undecoded):
                yield opened
            else:
                yield from opened

    def _open(self, number: int, picture: Picture | Footage) -> _Read | _Frames:
        if isinstance(picture, Footage):
            return self._frames(number, None, picture.frames)
        if not is_path(picture):
            return self._still(number, None, picture)
        source = os.fspath(picture)
        if is_stream(source):
            return self._frames(number, without_secrets(source), partial(read_stream, source))
        if is_video(source):
            return self._file_frames(number, source, read_frames)
        if self.decoder and (jpeg := plain_jpeg(source)):
            return _Undecoded(number, source, jpeg)
        item = self._still(number, source, picture)
        is_stack = isinstance(item, Failure) and isinstance(item.error, StackError)
        if is_stack and not isinstance(picture, Sample):  # which has one label, and so one image
            return self._file_frames(number, source, read_stack)
        return item

    def _still(self, number: int, source: str | None, picture: Picture) -> Item | Failure:
        try:
            return prepared(picture, partial(self._item, number, source), self.scaler.read)
        except InputError as error:
            return Failure(number, error)

    def _file_frames(
        self, number: int, path: str, read: Callable[[str, Scale], Iterator[Frame]]
    ) -> _Frames:
        return in_background(self._frames(number, path, partial(read, path)), _FRAMES_AHEAD)

    def _frames(
        self, number: int, source: str | None, read: Callable[[Scale], Iterator[Frame]]
    ) -> _Frames:
        name = source or "The video"
        try:
            for frame in self.scaler.frames(read, name):
                with naming(name):
                    item = self._item(number, source, frame.image)
                yield item._replace(frame=frame)
        except InputError as error:
            yield Failure(number, error)

    def _item(self, number: int, source: str | None, image: Tensor) -> Item:
        size = image.shape[1], image.shape[2]
        return Item(number, source, self.prepare(image), size, scale=self.scaler.scale)

    def _decoded(self, batch: list[_Read]) -> list[Item | Failure]:
        """The batch with its JPEG files decoded: by the GPU or, if that fails, on the host."""
        files = [each.jpeg for each in batch if isinstance(each, _Undecoded)]
        images = iter((decoded(files, self.decoder) if files and self.decoder else None) or [])

        def finished(waiting: _Undecoded) -> Item | Failure:
            number, source, _ = waiting
            if (image := next(images, None)) is not None:
                with suppress(InputError):  # the host gives the error again, with the file's name
                    return self._item(number, source, image)
            return self._still(number, source, source)

        return [finished(each) if isinstance(each, _Undecoded) else each for each in batch]


def _bytes_of(item: _Read) -> int:
    if isinstance(item, _Undecoded):
        return 3 * math.prod(item.jpeg.size)
    if isinstance(item, Failure):
        return 0
    return (item.frame.image if item.frame else item.ready).numel()
