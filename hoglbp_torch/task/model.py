"""What all kinds of model have in common."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, Share, check_setting
from hoglbp_torch.data.dataset import Dataset, Sample, read_listing
from hoglbp_torch.data.inputs import (
    Picture,
    Pictures,
    as_image,
    each_picture,
    expanded,
    is_path,
    prepared,
)
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.task.result import Result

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
    batch: ClassVar[int] = 1  # images that are best read and answered together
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

    def predict(self, inputs: Picture | Pictures, threshold: float | None = None) -> list[Result]:
        """One result for each image of a path, a folder, an image, or a list of those.

        Args:
            threshold: the least score that counts, in place of the model's own rule.
        """
        return list(self.stream(inputs, threshold))

    def stream(
        self, inputs: Picture | Pictures, threshold: float | None = None
    ) -> Iterator[Result]:
        """As `predict`, but results come as they are ready, and memory stays flat."""
        sources: list[str | None] = []

        def noted() -> Iterator[Picture]:
            for picture in expanded(inputs):
                sources.append(picture if is_path(picture) else None)
                yield picture

        ready = read_ahead(lambda picture: prepared(picture, self.prepare), noted(), self.batch)
        for result in self._answers(ready, threshold):
            result.source = sources.pop(0)
            yield result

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
