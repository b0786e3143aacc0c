"""Training images at a classifier's size, with the features that have been computed from them."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.classify.parts import call_with
from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.progress import Progress, counted, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.fingerprints import FINGERPRINT, fingerprint
from hoglbp_torch.data.inputs import Picture, prepared
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.resize import resize

_PIXELS_AT_A_TIME = 2_000_000
_MOST_ON_A_DEVICE = 10**9  # bytes; more go up a batch at a time
_MOST_REMEMBERED = 7500  # images; the features of more are computed whenever they are wanted


def fit_to_size(image: Tensor, size: tuple[int, int], smallest: int) -> Tensor:
    """Resize a crop, unless it is too small to hold a single block of the features."""
    if image.shape[1:] == size and image.is_cpu:
        return image
    return resize(require_a_block(image, size, smallest).cpu(), size)


def require_a_block(image: Tensor, size: tuple[int, int], smallest: int) -> Tensor:
    if image.shape[1:] != size:
        check_images(image[None], min(smallest, 16))
    return image


def stack(crops: Sequence[Tensor], channels: int = 1) -> Tensor:
    """One batch, in which grey crops get three equal channels if any has, or `channels` is 3."""
    shape = max(channels, *(crop.shape[0] for crop in crops)), *crops[0].shape[1:]
    batch = np.empty((len(crops), *shape), np.uint8)  # torch would wake its threads for the copy
    for index, crop in enumerate(crops):
        batch[index] = crop.numpy()
    return torch.from_numpy(batch)


class Crops:
    """Resized images in memory: grey, if that is all that the features look at.

    The subsets that `take` gives share their work, so a sweep computes each feature once.
    """

    def __init__(
        self, images: Sequence[Picture], size: tuple[int, int], features: Joined, progress: Progress
    ) -> None:
        colour, self.size = features.sees_colour, size
        smallest = features.smallest
        backend: Backend = "auto" if _has_kernels(features) else "torch"
        self._pixels = torch.empty(len(images), 3 if colour else 1, *size, dtype=torch.uint8)
        self._layers: dict[Hashable, nn.Module] = {}
        self._vectors: dict[nn.Module, Tensor] = {}
        self._uploaded: dict[torch.device, Tensor] = {}
        self._prints = np.empty(len(images), FINGERPRINT)
        self.rows = list(range(len(images)))

        def noted(row: int, image: Tensor) -> Tensor:
            self._prints[row] = fingerprint(image)
            return fit_to_size(image, size, smallest)

        def read(rows: list[int]) -> list[int]:
            batch = stack([prepared(images[row], partial(noted, row)) for row in rows])
            batch = batch if colour else as_grey(batch, backend=backend)
            self._pixels.numpy()[rows[0] : rows[-1] + 1] = batch.numpy()
            return rows

        done = chain.from_iterable(read_ahead(read, batched(self.rows, 16)))
        for _ in counted(done, len(images), "Reading", progress):
            pass

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Sequence[int]) -> Self:
        subset = copy(self)
        subset.rows = [self.rows[row] for row in rows]
        return subset

    def pixels(self) -> Tensor:
        return self._pixels[self.rows]

    def fingerprints(self) -> NDArray:
        return self._prints[self.rows]

    def fitted(self, layer: Any, settings: Hashable, seed: int, progress: Progress) -> nn.Module:
        """The layer, fitted to these crops if it learns; or its twin from an earlier experiment."""
        learns = hasattr(layer, "fit")
        key = (settings, seed, *self.rows) if learns else settings
        if key not in self._layers:
            if learns:
                progress("Fitting the features", 0, 1)
                call_with(layer.fit, self.pixels(), seed=seed)
            self._layers[key] = layer
        return self._layers[key]

    @torch.no_grad()
    def vectors(self, features: Joined, device: torch.device, progress: Progress) -> Tensor:
        if len(self._pixels) > _MOST_REMEMBERED:
            return self._describe(features, self.rows, device, progress)
        for layer in features.values():
            if layer not in self._vectors:
                self._vectors[layer] = self._describe(
                    layer, range(len(self._pixels)), device, progress
                )
        rows = upload(torch.tensor(self.rows, dtype=torch.long), device)
        parts = [self._vectors[layer].index_select(0, rows) for layer in features.values()]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def _describe(
        self, layer: nn.Module, rows: Sequence[int], device: torch.device, progress: Progress
    ) -> Tensor:
        step = min(_PIXELS_AT_A_TIME // self._pixels[0, 0].numel() + 1, 256)
        step *= 1 if device.type == "cpu" else 8
        source = self._pixels
        if source.numel() < _MOST_ON_A_DEVICE:
            if device not in self._uploaded:
                self._uploaded[device] = source.to(device)
            source = self._uploaded[device]
        places, vectors = (
            upload(torch.tensor(rows, dtype=torch.long), source.device),
            torch.empty(0),
        )
        for start in range(0, len(rows), step):
            pixels = source.index_select(0, places[start : start + step])
            some = layer(upload(pixels, device)).flatten(1)
            if not start:
                vectors = some.new_empty(len(rows), some.shape[1])
            vectors[start : start + step] = some
            progress("Features", start + len(some), len(rows))
        return vectors


class VectorsOnDemand:
    """Stands in for a large set's vectors, before a learner that takes them in batches."""

    def __init__(self, crops: Crops, features: Joined, device: torch.device) -> None:
        self.crops, self.features, self.device = crops, features, device

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.crops.take(rows.tolist()).vectors(self.features, self.device, silent)


def _has_kernels(features: Joined) -> bool:
    return any(getattr(layer, "backend", None) == "auto" for layer in features.values())
