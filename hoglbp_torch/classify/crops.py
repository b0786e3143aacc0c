"""Training images at a classifier's size, with the features that have been computed from them."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.progress import Progress, counted, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.fingerprints import FINGERPRINT, fingerprint
from hoglbp_torch.data.inputs import Picture, prepared
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.resize import resize

_PIXELS_AT_A_TIME = 2_000_000
_MOST_BYTES_ON_A_DEVICE = 10**9  # more are uploaded a batch at a time
_MOST_CACHED = 7500  # images; the features of more are computed whenever they are wanted


def check_resizable(image: Tensor, size: tuple[int, int], smallest: int) -> Tensor:
    """Refuse an image that is too small to hold a single block of the features."""
    if image.shape[1:] != size:
        check_images(image[None], min(smallest, 16))
    return image


def fit_to_size(image: Tensor, size: tuple[int, int], smallest: int) -> Tensor:
    """The image at a classifier's size, on the CPU."""
    if image.shape[1:] == size and image.is_cpu:
        return image
    return resize(check_resizable(image, size, smallest).cpu(), size)


def stack(crops: Sequence[Tensor], channels: int = 1) -> Tensor:
    """One batch. Grey crops get three equal channels if `channels` is 3, or another has colour."""
    channels = max(channels, *(crop.shape[0] for crop in crops))
    # NumPy makes the copy, since torch would wake its threads for it.
    batch = np.empty((len(crops), channels, *crops[0].shape[1:]), np.uint8)
    for index, crop in enumerate(crops):
        batch[index] = crop.numpy()
    return torch.from_numpy(batch)


class Crops:
    """Resized images in memory. They are kept grey if that is all that the features look at.

    The subsets that `take` gives share one cache, so a sweep computes each feature once.
    """

    def __init__(
        self,
        images: Sequence[Picture],
        size: tuple[int, int],
        features: Joined,
        backend: Backend,
        progress: Progress,
        pixel_range: PixelRange | None = None,
    ) -> None:
        has_colour, smallest = features.sees_colour, features.smallest
        self.size, self.pixel_range = size, pixel_range
        scaler = Scaler(pixel_range)
        self.rows = list(range(len(images)))
        self._pixels = torch.empty(len(images), 3 if has_colour else 1, *size, dtype=torch.uint8)
        self._fingerprints = np.empty(len(images), FINGERPRINT)
        self._fitted: dict[Hashable, Feature] = {}
        self._vectors: dict[nn.Module, Tensor] = {}
        self._uploaded: dict[torch.device, Tensor] = {}

        def prepare(row: int, image: Tensor) -> Tensor:
            self._fingerprints[row] = fingerprint(image)
            return fit_to_size(image, size, smallest)

        def read(rows: list[int]) -> list[int]:
            batch = stack(
                [prepared(images[row], partial(prepare, row), scaler.read) for row in rows]
            )
            if not has_colour:
                batch = as_grey(batch, backend=backend)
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
        return self._fingerprints[self.rows]

    def fitted(self, feature: Feature, key: Hashable, seed: int, progress: Progress) -> Feature:
        """The feature, fitted to these crops; or the one that an earlier experiment made alike.

        Features with the same `key` must have the same settings.
        """
        if feature.learns:
            key = (key, seed, *self.rows)
        if key not in self._fitted:
            if feature.learns:
                progress("Fitting the features", 0, 1)
                feature.fit(self.pixels(), seed=seed)
            self._fitted[key] = feature
        return self._fitted[key]

    def adopt_vectors(self, feature: Feature, known: Tensor, progress: Progress) -> None:
        """Cache a feature's vectors. Those of these crops are `known`, and are not made again."""
        if len(self._pixels) > _MOST_CACHED:
            return
        vectors = known.new_empty(len(self._pixels), known.shape[1])
        vectors.index_copy_(0, _on_device(self.rows, known.device), known)
        if others := sorted(set(range(len(self._pixels))) - set(self.rows)):
            rest = self._describe(feature, others, known.device, progress)
            vectors.index_copy_(0, _on_device(others, known.device), rest)
        self._vectors[feature] = vectors

    def vectors(self, features: Joined, device: torch.device, progress: Progress) -> Tensor:
        if len(self._pixels) > _MOST_CACHED:
            return self.described(features, device, progress)
        every_row = range(len(self._pixels))
        for layer in features.values():
            if layer not in self._vectors:
                self._vectors[layer] = self._describe(layer, every_row, device, progress)
        rows = _on_device(self.rows, device)
        parts = [self._vectors[layer].index_select(0, rows) for layer in features.values()]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def described(self, layer: nn.Module, device: torch.device, progress: Progress) -> Tensor:
        """A layer's vectors for these crops alone. They are not cached."""
        return self._describe(layer, self.rows, device, progress)

    @torch.no_grad()
    def _describe(
        self, layer: nn.Module, rows: Sequence[int], device: torch.device, progress: Progress
    ) -> Tensor:
        step = min(_PIXELS_AT_A_TIME // (self.size[0] * self.size[1]) + 1, 256)
        if device.type != "cpu":
            step *= 8
        if device not in self._uploaded and self._pixels.numel() < _MOST_BYTES_ON_A_DEVICE:
            self._uploaded[device] = self._pixels.to(device)
        pixels = self._uploaded.get(device, self._pixels)
        places = _on_device(rows, pixels.device)

        vectors = torch.empty(0)
        for start in range(0, len(rows), step):
            images = pixels.index_select(0, places[start : start + step])
            batch = layer(upload(images, device)).flatten(1)
            if start == 0:  # the first batch shows how long a vector is
                vectors = batch.new_empty(len(rows), batch.shape[1])
            vectors[start : start + step] = batch
            progress("Features", start + len(batch), len(rows))
        return vectors


def _on_device(rows: Sequence[int], device: torch.device) -> Tensor:
    return upload(torch.tensor(rows, dtype=torch.long), device)


class VectorsOnDemand:
    """Stands in for a large set's vectors, for a learner that takes them in batches."""

    def __init__(self, crops: Crops, features: Joined, device: torch.device) -> None:
        self.crops, self.features, self.device = crops, features, device

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.crops.take(rows.tolist()).vectors(self.features, self.device, silent)
