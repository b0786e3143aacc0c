"""Everything that a model is to answer, in order: images, videos' frames and stacks' pages."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from torch import Tensor

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.images import StackError, scaled
from hoglbp_torch.data.inputs import Picture, as_image, is_path, prepared
from hoglbp_torch.data.pixel_range import PixelRange, Scale
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.data.streams import in_background, read_ahead
from hoglbp_torch.data.video import Frame, is_video

Prepare = Callable[[Tensor], Tensor]

_FRAMES_AHEAD = 4
_MOST_BYTES = 100_000_000  # of whole frames in a batch


class Item(NamedTuple):
    """One image, frame or page that is ready for a model."""

    number: int  # of the input that it came from
    source: str | None  # that input's path
    ready: Tensor
    size: tuple[int, int]  # before it was made ready
    frame: Frame | None = None
    scale: Scale = None  # at which it was read, if it has more than 8 bits

    def whole(self) -> Tensor:
        """The image at its own size. A photo that has shrunk is read again."""
        if self.frame:
            return self.frame.image
        if self.source and self.ready.shape[1:] != self.size:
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


# The items of a video or a stack. It may be very long, so it is read only when its turn comes.
_Frames = Generator[Item | Failure, None, None]


def read_batches(
    pictures: Iterable[tuple[int, Picture]], prepare: Prepare, scale: Scale, most: int
) -> Iterator[list[Item | Failure]]:
    """The items of numbered pictures: `most` at a time, and fewer of large frames."""
    batch: list[Item | Failure] = []
    held_bytes = 0
    for item in _read_items(pictures, prepare, Scaler(scale), most):
        batch.append(item)
        if isinstance(item, Item) and item.frame:
            held_bytes += item.frame.image.numel()
        if len(batch) == most or held_bytes > _MOST_BYTES:
            yield batch
            batch, held_bytes = [], 0
    if batch:
        yield batch


def _read_items(
    pictures: Iterable[tuple[int, Picture]], prepare: Prepare, scaler: Scaler, ahead: int
) -> Iterator[Item | Failure]:
    """Files are decoded on other threads, a little ahead of the model."""
    for opened in read_ahead(lambda each: _open(*each, prepare, scaler), pictures, ahead):
        if isinstance(opened, Item | Failure):
            yield opened
        else:
            with closing(opened):
                yield from in_background(opened, _FRAMES_AHEAD)


def _open(
    number: int, picture: Picture, prepare: Prepare, scaler: Scaler
) -> Item | Failure | _Frames:
    source = os.fspath(picture) if is_path(picture) else None
    if source and is_video(source):
        return _read_frames(number, source, prepare, scaler)

    def as_item(image: Tensor) -> Item:
        return Item(number, source, prepare(image), _size(image), scale=scaler.scale)

    try:
        return prepared(picture, as_item, scaler.read)
    except InputError as error:
        # A data set's sample has one label, so it cannot be a stack.
        if source and isinstance(error, StackError) and not isinstance(picture, Sample):
            return _read_frames(number, source, prepare, scaler)
        return Failure(number, error)


def _read_frames(number: int, source: str, prepare: Prepare, scaler: Scaler) -> _Frames:
    try:
        for frame in scaler.frames(source):
            with naming(source):
                ready = prepare(frame.image)
            yield Item(number, source, ready, _size(frame.image), frame, scaler.scale)
    except InputError as error:
        yield Failure(number, error)


def _size(image: Tensor) -> tuple[int, int]:
    return image.shape[1], image.shape[2]
