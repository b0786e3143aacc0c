"""What all kinds of model have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Backend, Share, check_setting
from hoglbp_torch.data.dataset import Dataset, Sample, read_listing
from hoglbp_torch.data.inputs import (
    Picture,
    Pictures,
    as_image,
    each_picture,
    expanded,
    prepared,
)
from hoglbp_torch.data.items import Item, in_batches, read_items
from hoglbp_torch.data.streams import batched
from hoglbp_torch.data.video import CutOffError
from hoglbp_torch.task.batches import alike_batches
from hoglbp_torch.task.result import Objects, Result
from hoglbp_torch.task.tracking import WEAK, Tracker

# Groups of pictures by title, each picture under its caption. A group's only one needs none.
Explanation = dict[str, dict[str, Image.Image]]


class Model(nn.Module):
    """Fixed features and a learner.

    Attributes:
        config: the settings that you asked for. Training never changes them.
        network: after `fit`, the part that takes a batch of images as a tensor and gives tensors.
        run_folder: the run that it came from, if any.
    """

    sample: ClassVar[type[Sample]]
    config: Any
    network: Any
    _place: Tensor

    def __init__(self, config: Any, backend: Backend) -> None:
        super().__init__()
        self.config, self.backend = config, check_setting("backend", backend, Backend)
        self.register_module("network", None)
        self.register_buffer("_place", torch.empty(0), persistent=False)  # follows `to(device)`
        self.seen: NDArray | None = None  # the fingerprints of its training images
        self.run_folder: Path | None = None
        self._data: Dataset | None = None

    def forward(self, images: Pictures, threshold: float | None = None) -> list[Result]:
        """One result for each of a list or batch of images. Its tensors are on the CPU."""
        ready = (prepared(picture, self.prepare) for picture in each_picture(images))
        return list(self._answers(ready, threshold))

    def predict(
        self, inputs: Picture | Pictures, threshold: float | None = None, track: bool = False
    ) -> list[Result]:
        """One result for each image or frame of a path, a folder, an image, or a list of those.

        Args:
            threshold: the least score that counts, in place of the model's own rule.
            track: give each object in a video an id, which it keeps from frame to frame.
        """
        return list(self.stream(inputs, threshold, track))

    def stream(
        self, inputs: Picture | Pictures, threshold: float | None = None, track: bool = False
    ) -> Iterator[Result]:
        """As `predict`, but results come as they are ready, and memory stays flat."""
        for item, result in self.outcomes(enumerate(expanded(inputs)), threshold, track):
            if result is not None:
                yield result
            elif isinstance(item.error, CutOffError):
                log.warning(item.error)
            elif item.error:
                raise item.error

    def outcomes(
        self,
        pictures: Iterable[tuple[int, Any]],
        threshold: float | None,
        track: bool,
        refine: Callable[[Item, Any], Result] | None = None,
    ) -> Iterator[tuple[Item, Any]]:
        """Each item of some numbered pictures, with its result, or with None for an error."""
        self.require_fitted()
        if threshold is not None:
            threshold = check_setting("threshold", threshold, Share)
        if not track:
            yield from self._item_answers(pictures, threshold, refine)
            return
        if not hasattr(self, "threshold"):
            raise InputError(f"--track follows boxes, and a {self.config.kind} gives none")
        sure: Any = self.threshold if threshold is None else threshold
        answers = self._item_answers(pictures, WEAK * sure, refine)
        for (_, has_failed), own in groupby(answers, lambda x: (x[0].number, x[1] is None)):
            follow = iter if has_failed else Tracker(sure).follow
            yield from follow(map(_of_a_frame, own))

    def _item_answers(
        self,
        pictures: Iterable[tuple[int, Any]],
        threshold: float | None,
        refine: Callable[[Item, Any], Result] | None,
    ) -> Iterator[tuple[Item, Any]]:
        for items in in_batches(read_items(pictures, self.prepare, self.batch), self.batch):
            results = self._answers((item.ready for item in items if not item.error), threshold)
            for item in items:
                if item.error:
                    yield item, None
                    continue
                result = next(results)
                result.source, result.size = item.source, item.size
                if item.frame:
                    result.frame, result.time = item.frame.number, item.frame.time
                yield item, refine(item, result) if refine else result

    def _answers(self, images: Iterator[Tensor], threshold: float | None) -> Iterator[Result]:
        self.require_fitted()
        if threshold is not None:
            threshold = check_setting("threshold", threshold, Share)
        for some in batched(images, self.batch):
            with torch.no_grad(), without_autocast(self.device):
                results = self.answer(some, threshold)
            yield from results

    def draw(self, image: Picture, result: Result | None = None) -> Image.Image:
        """The image with its result, and whatever this kind of model can add to that."""
        image = as_image(image)
        return (result or self([image])[0]).draw(image)

    def explain(self, image: Picture, result: Result | None = None) -> Explanation:
        """Pictures that show why the model answers as it does, by title and caption."""
        image = as_image(image)
        return self._explain(image, result or self([image])[0])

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

    def _adopt(self, network: nn.Module, seen: NDArray | None = None) -> None:
        """Become a trained model, only once training is complete."""
        self.network, self.run_folder, self._data = network.to(self.device).eval(), None, None
        self.seen = seen

    # Each kind of model supplies the rest.

    @property
    def batch(self) -> int:
        """How many images are best read and answered together."""
        return 1

    def search(self, **settings: float | None) -> Self:
        """Change how a detector searches an image. No other kind of model has such settings."""
        option = next(iter(settings), "search").replace("_", "-")
        raise InputError(f"--{option} is not for a {self.config.kind}")

    def prepare(self, image: Tensor) -> Tensor:
        """Check an image and shrink it to what the model uses, while it is being read."""
        return image

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Any]:
        """The results for prepared images."""
        raise NotImplementedError

    def _explain(self, image: Tensor, result: Any) -> Explanation:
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


class BoxModel(Model):
    """A model whose results are `Objects`: scored boxes, which can be tracked, cut out and named.

    Attributes:
        classes: after `fit`, the classes' names.
        threshold: after `fit`, the least score that it reports.
    """

    @property
    def threshold(self) -> float:
        raise NotImplementedError

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Any]:
        if threshold is None:
            threshold = self.threshold
        results = {}
        for places, batch in alike_batches(images, self.device):
            results.update(zip(places, self.find_objects(batch, threshold), strict=True))
        return [results[place] for place in range(len(images))]

    def find_objects(self, images: Tensor, threshold: float) -> Sequence[Objects]:
        """The results for an N x C x H x W batch that is already on the model's device."""
        raise NotImplementedError


def _of_a_frame(outcome: tuple[Item, Any]) -> tuple[Item, Any]:
    item, _ = outcome
    if not item.frame and not item.error:
        raise InputError(f"--track is for videos, and {item.source or 'this'} is one image")
    return outcome
