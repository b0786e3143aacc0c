"""What every model has, and what every model that gives boxes has besides."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Backend, Config, Positive, Share, check_setting
from hoglbp_torch.data.dataset import Dataset, Sample, read_listing
from hoglbp_torch.data.footage import Inputs, as_inputs
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture, is_path, prepared
from hoglbp_torch.data.items import Failure, Item, Numbered, Reader
from hoglbp_torch.data.names import Label
from hoglbp_torch.data.pixel_range import PixelRange, Scale
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.data.sources import may_be_live
from hoglbp_torch.data.streams import batched
from hoglbp_torch.data.video import CutOffError
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.task.region_search import RegionSearch, Search
from hoglbp_torch.task.result import ObjectsT, Result
from hoglbp_torch.task.size_search import Heights, SizeSearch
from hoglbp_torch.task.tracking.hindsight import Hindsight
from hoglbp_torch.task.tracking.places import Shape
from hoglbp_torch.task.tracking.tracker import Tracker, Tracking

ResultT = TypeVar("ResultT", bound=Result)

# Groups of pictures by title, each picture under its caption. A group's only one needs none.
Explanation = dict[str, dict[str, Image.Image]]

# An item with its result, or else an input that could not be read.
Outcome = tuple[Item, ResultT] | Failure
Refine = Callable[[Item, ResultT], ResultT] | None  # names a result's boxes

_MOST_PIXELS = 20_000_000  # in one batch on a device
_BLANK_SHAPE = 3, 480, 640


class Model(nn.Module, Generic[ResultT]):
    """Fixed features and a learner.

    Attributes:
        config: the settings that you asked for. Training never changes one that you gave.
        classes: after `fit`, the classes' names.
        network: after `fit`, the part that takes a batch of images as a tensor and gives tensors.
        pixel_range: after `fit` on images of more than 8 bits, the `PixelRange` whose `low` and
            `high` it takes for black and white. If it is None, each image's contrast decides.
        run_folder: the run that it came from, if any.
    """

    sample: ClassVar[type[Sample]]  # what its data sets hold
    can_explain_shrunk: ClassVar[bool] = True  # whether a small copy of a photo serves `explain`
    config: Config
    classes: list[Label]
    network: nn.Module
    _place: Tensor

    def __init__(self, config: Config, backend: Backend) -> None:
        super().__init__()
        self.config = config
        self.backend: Backend = check_setting("backend", backend, Backend)
        self.register_module("network", None)
        self.register_buffer("_place", torch.empty(0), persistent=False)  # follows `to(device)`
        self.seen: NDArray | None = None  # the fingerprints of its training images
        self.pixel_range: Scale = None
        self.run_folder: Path | None = None
        self._data: Dataset | None = None

    def forward(self, images: Pictures, threshold: float | None = None) -> list[ResultT]:
        """One result for each of a list or batch of images. Its tensors are on the CPU."""
        pictures = each_picture(images)
        threshold = self._check_call(threshold)
        read = Scaler(self.pixel_range).read
        ready = (prepared(picture, self.prepare, read) for picture in pictures)
        batches = batched(ready, self.batch)
        return [result for batch in batches for result in self._answer(batch, threshold)]

    def answer_scaled(
        self, images: Sequence[Tensor], threshold: float | None = None
    ) -> Sequence[ResultT]:
        """The results for a few uint8 images that are at this model's scale already."""
        threshold = self._check_call(threshold)
        return self._answer([self.prepare(image) for image in images], threshold)

    def predict(
        self,
        inputs: Inputs,
        threshold: float | None = None,
        track: bool | Tracker = False,
        *,
        lines: Iterable[Shape] = (),
        zones: Iterable[Shape] = (),
        fps: float | None = None,
    ) -> list[ResultT]:
        """One result for each image or frame of a path, a folder, an image, or a list of those.

        Args:
            inputs: may also be "-", a named pipe, a URL or "camera:0". Images in memory are the
                frames of one video if they come as (image, seconds), or with `track` or `fps`.
            threshold: the least score that counts, in place of the model's own rule.
            track: give each object in a video an id, which it keeps from frame to frame. A
                `Tracker` gives the settings for that.
            lines: count the objects that cross each of these, given as x1, y1, x2, y2 in pixels.
            zones: count and time the objects in each of these polygons, given as x, y, x, y, ...
            fps: frames a second, for a video that has no times or wrong ones.
        """
        return list(self.stream(inputs, threshold, track, lines=lines, zones=zones, fps=fps))

    def stream(
        self,
        inputs: Inputs,
        threshold: float | None = None,
        track: bool | Tracker = False,
        *,
        lines: Iterable[Shape] = (),
        zones: Iterable[Shape] = (),
        fps: float | None = None,
    ) -> Iterator[ResultT]:
        """As `predict`, but results come as they are ready, and memory stays flat."""
        tracking = Tracking.of(track, lines, zones)
        pictures = enumerate(as_inputs(inputs, is_video=bool(tracking) or fps is not None))
        for outcome in self.outcomes(pictures, threshold, tracking, refine=None, fps=fps):
            if isinstance(outcome, Failure):
                warn_or_raise(outcome.error)
            else:
                yield outcome[1]

    def outcomes(
        self,
        pictures: Numbered,
        threshold: float | None,
        track: Tracking | Literal[False],
        refine: Refine[ResultT],
        fps: float | None = None,
    ) -> Generator[Outcome[ResultT], None, None]:
        """The outcome of each image, frame or page of some pictures, in order."""
        threshold = self._check_call(threshold)
        if track:
            raise InputError(f"--track follows moving objects, and a {self.config.kind} gives none")

        def answer(items: list[Item]) -> Sequence[ResultT]:
            return self._answer([item.ready for item in items], threshold)

        return self._outcomes(pictures, fps, answer, refine)

    def _outcomes(
        self,
        pictures: Numbered,
        fps: float | None,
        answer: Callable[[list[Item]], Sequence[ResultT]],
        refine: Refine[ResultT],
    ) -> Generator[Outcome[ResultT], None, None]:
        fps = check_setting("fps", fps, Positive | None)
        for batch in self._reader().batches(self._warmed_up(pictures), fps):
            items = [item for item in batch if isinstance(item, Item)]
            results = iter(answer(items) if items else [])
            for item in batch:
                if isinstance(item, Failure):
                    yield item
                    continue
                result = next(results)
                result.source, result.size = item.source, item.size
                if frame := item.frame:
                    result.frame, result.time = frame.number, frame.time
                    if frame.live:
                        result.clock, result.dropped = frame.live
                yield item, refine(item, result) if refine else result

    def _warmed_up(self, pictures: Numbered) -> Numbered:
        """A live source does not wait while kernels load, so a blank image is answered first."""
        for number, picture in pictures:
            if is_path(picture) and may_be_live(os.fspath(picture)):
                with suppress(InputError):
                    self.answer_scaled([torch.zeros(_BLANK_SHAPE, dtype=torch.uint8)])
            yield number, picture

    def _reader(self) -> Reader:
        return Reader(self.prepare, self.pixel_range, self.batch, shrinks=True, decoder=None)

    def _check_call(self, threshold: float | None) -> float | None:
        self.require_fitted()
        return None if threshold is None else check_setting("threshold", threshold, Share)

    def _answer(self, images: Sequence[Tensor], threshold: float | None) -> Sequence[ResultT]:
        with torch.no_grad(), without_autocast(self.device):
            return self.answer(images, threshold)

    def draw(self, image: Picture, result: ResultT | None = None) -> Image.Image:
        """The image with its result, and whatever this kind of model can add to that."""
        image = as_image(image, self.pixel_range)
        return (result or self.answer_scaled([image])[0]).draw(image)

    def explain(self, image: Picture, result: ResultT | None = None) -> Explanation:
        """Pictures that show why the model answers as it does, by title and caption."""
        image = as_image(image, self.pixel_range)
        return self._explain(image, result or self.answer_scaled([image])[0])

    @property
    def is_fitted(self) -> bool:
        return self.network is not None

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise InputError(f"this {self.config.kind} has not been trained: call fit first")

    @property
    def device(self) -> torch.device:
        return self._place.device

    @property
    def data(self) -> Dataset | None:
        """The training and test files of its run, if it came from one."""
        if self._data is None and self.run_folder:
            self._data = read_listing(self.run_folder, self.sample)
        return self._data

    def _adopt(
        self, network: nn.Module, seen: NDArray | None = None, pixel_range: Scale = None
    ) -> None:
        """Become a trained model. This comes last in `fit`, so that a failure changes nothing."""
        self.network = network.to(self.device).eval()
        self.seen, self.pixel_range = seen, pixel_range
        self.run_folder = self._data = None

    # Each kind of model supplies the rest.

    @property
    def batch(self) -> int:
        """How many images are best read and answered together."""
        return 1

    @property
    def box_classes(self) -> Sequence[Label] | None:
        """The classes of its results' `objects`, or None if it gives no boxes."""
        return None

    @property
    def default_threshold(self) -> float | None:
        """Its own threshold, if `Result.above` can take a result at 0 to any other."""
        return None

    def seconds_a_gpu_saves(self, size: tuple[int, int]) -> float:
        """About how much of a CPU thread's time for an image of this size a GPU would save."""
        return 0

    def seconds_without_kernels(self, size: tuple[int, int]) -> float:
        """About how long a CPU thread takes to answer an image of this size by the definitions."""
        return math.inf

    def search(self, **settings: float | None) -> Self:
        """Change how a detector searches an image. No other kind of model has such settings."""
        option = next(iter(settings), "search").replace("_", "-")
        raise InputError(f"--{option} is not for a {self.config.kind}")

    def prepare(self, image: Tensor) -> Tensor:
        """Check an image and shrink it to what the model uses, while it is being read."""
        return image

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> Sequence[ResultT]:
        """The results for prepared images."""
        raise NotImplementedError

    def _explain(self, image: Tensor, result: ResultT) -> Explanation:
        raise NotImplementedError

    def missing_data(self) -> str | None:
        """What `draw` has to leave out, if anything."""
        return None

    def facts(self) -> dict[str, Any]:
        """What training chose, besides `state_dict()`, as plain JSON values."""
        raise NotImplementedError

    def restore(self, facts: dict[str, Any]) -> None:
        """Take a trained model's `facts`, and make a network that can take its `state_dict()`."""
        raise NotImplementedError


class BoxModel(Model[ObjectsT]):
    """A model whose results are scored boxes, which can be tracked, cut out and named.

    Attributes:
        threshold: after `fit`, the least score that it reports.
    """

    can_search_parts: ClassVar[bool] = False  # whether it finds the same in a part of an image

    @property
    def threshold(self) -> float:
        raise NotImplementedError

    @property
    def box_classes(self) -> Sequence[Label]:
        return self.classes

    @property
    def default_threshold(self) -> float:
        return self.threshold

    def find_objects(self, images: Tensor, threshold: float) -> Sequence[ObjectsT]:
        """The results for an N x C x H x W batch that is already on the model's device."""
        raise NotImplementedError

    def forward(self, images: Pictures, threshold: float | None = None) -> list[ObjectsT]:
        """A batch of bytes for a GPU is searched as it is, and never taken apart in Python."""
        is_plain = isinstance(images, Tensor) and images.dtype == torch.uint8
        if not is_plain or self.batch == 1 or isinstance(self.pixel_range, PixelRange):
            return super().forward(images, threshold)
        images = cast(Tensor, images)
        check_images(images)
        threshold = self._threshold_for(threshold)
        results: list[ObjectsT] = []
        step = min(self.batch, _most_in_batch(images.shape))
        with torch.no_grad(), without_autocast(self.device):
            for start in range(0, len(images), step):
                self.prepare(images[start])  # it only checks, and the others are alike
                batch = upload(images[start : start + step], self.device)
                results += self.find_objects(batch, threshold)
        return results

    def _threshold_for(self, threshold: float | None) -> float:
        threshold = self._check_call(threshold)
        return self.threshold if threshold is None else threshold

    def _reader(self) -> Reader:
        decoder = self.device if self.device.type == "cuda" and self.backend == "auto" else None
        return Reader(self.prepare, self.pixel_range, self.batch, shrinks=False, decoder=decoder)

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[ObjectsT]:
        threshold = self.threshold if threshold is None else threshold
        results: dict[int, ObjectsT] = {}
        for places, batch in alike_batches(images, self.device):
            results.update(zip(places, self.find_objects(batch, threshold), strict=True))
        return [results[place] for place in range(len(images))]

    def outcomes(
        self,
        pictures: Numbered,
        threshold: float | None,
        track: Tracking | Literal[False],
        refine: Refine[ObjectsT],
        fps: float | None = None,
    ) -> Generator[Outcome[ObjectsT], None, None]:
        threshold = self._threshold_for(threshold)
        if not track:
            answer = self._answerer(threshold, may_skip=False)
            yield from self._outcomes(pictures, fps, answer, refine)
            return

        limits = track.limits(threshold)
        # Sizes and regions are skipped by the model's own threshold, and never within a batch.
        may_skip = limits.threshold >= self.threshold and self.batch == 1
        answer = self._answerer(limits.least_score, may_skip)
        outcomes = self._outcomes(pictures, fps, answer, refine=None)
        for video, group in groupby(outcomes, _video_number):
            if video is None:
                yield from group
                continue
            frames = cast(Iterator[tuple[Item, ObjectsT]], group)
            with_images = ((item, result, item.whole()) for item, result in frames)
            yield from Hindsight(limits, track.places, refine).follow(with_images)

    def _answerer(
        self, least_score: float, may_skip: bool
    ) -> Callable[[list[Item]], list[ObjectsT]]:
        """Answers one job's batches, in which each video has a search of its own."""

        @lru_cache(maxsize=1)
        def search_of(video: tuple[int, str | None]) -> Search[ObjectsT]:
            search: Search[ObjectsT] = self._search_from
            if may_skip and self.can_search_parts:
                search = RegionSearch(search, self.threshold, self.backend)
            if heights := self.search_heights:
                search = SizeSearch(search, heights, self.threshold, may_skip, name=video[1])
            return search

        def answer(items: list[Item]) -> list[ObjectsT]:
            results: list[ObjectsT] = []
            for video, own in groupby(items, _video_of):
                search = search_of(video) if video else self._search_from
                results += search([item.ready for item in own], least_score)
            return results

        return answer

    def _search_from(
        self, images: Sequence[Tensor], least_score: float, height: int | None = None
    ) -> Sequence[ObjectsT]:
        model = self if height is None else self.searching_from(height)
        return model._answer(images, least_score)

    @property
    def search_heights(self) -> Heights | None:
        """None unless the least height of its search may be changed to suit a video."""
        return None

    def searching_from(self, height: int) -> Self:
        """Itself, or a copy that looks for objects from another height."""
        raise NotImplementedError


def _video_of(item: Item) -> tuple[int, str | None] | None:
    return (item.number, item.source) if item.frame else None


def _video_number(outcome: Outcome) -> int | None:
    """The input that a frame is from, or None for a failure. A lone image cannot be tracked."""
    if isinstance(outcome, Failure):
        return None
    item, _ = outcome
    if not item.frame:
        raise InputError(f"--track is for videos, and {item.source or 'this'} is one image")
    return item.number


def warn_or_raise(error: InputError) -> None:
    """A video that is cut off has given all its good frames, so that gets only a warning."""
    if not isinstance(error, CutOffError):
        raise error
    log.warning(error)


def _most_in_batch(shape: torch.Size) -> int:
    return max(_MOST_PIXELS // shape[-2:].numel(), 1)


def alike_batches(
    images: Sequence[Tensor], device: torch.device
) -> Iterator[tuple[list[int], Tensor]]:
    """Stack the images of each shape, and upload them together. Each batch has their places."""
    groups = defaultdict(list)
    for place, image in enumerate(images):
        groups[image.shape, image.device].append(place)
    for (shape, _), group in groups.items():
        for places in batched(group, _most_in_batch(shape)):
            alike = [images[place] for place in places]
            batch = torch.stack(alike) if len(alike) > 1 else alike[0][None]  # one needs no copy
            yield places, upload(batch, device)
