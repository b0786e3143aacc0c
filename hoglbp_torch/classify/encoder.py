"""What the encoders share: from an image's many local descriptors to one vector."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.sift import LENGTH, DenseSIFT

_DESCRIPTORS_AT_A_TIME = 8000  # few enough to stay in a CPU's cache


class Encoder(nn.Module):
    """Takes N x C x H x W images, or descriptors of your own as N x K x `length` floats."""

    sees_colour = False

    def __init__(self, sift: DenseSIFT, length: int, sample: int, images: int) -> None:
        """`fit` learns from about `sample` descriptors, of at most so many `images`."""
        super().__init__()
        self.sift, self.length, self._sample, self._images = sift, length, sample, images
        self.cell, self.step, self.root = sift.cell, sift.step, sift.root
        self.backend, self.smallest, self.is_fitted = sift.backend, sift.smallest, False
        self.register_load_state_dict_post_hook(_mark_fitted)

    def fit(self, inputs: Tensor, seed: int = 0) -> Self:
        """Learn from a sample of the descriptors of these images, or of these descriptors."""
        inputs = inputs[None] if getattr(inputs, "ndim", 0) == 2 else inputs
        generator = torch.Generator().manual_seed(seed)
        chosen = torch.randperm(len(inputs), generator=generator)[: self._images]
        sample = []
        for descriptors in self._descriptors(inputs[chosen].to(next(self.buffers()).device)):
            count = -(-self._sample * len(descriptors) // len(chosen))
            descriptors = descriptors.flatten(0, 1)
            sample.append(
                descriptors[torch.randperm(len(descriptors), generator=generator)[:count]]
            )
        self._learn(torch.cat(sample), seed)
        self.is_fitted = True
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.is_fitted and inputs.shape[0]:
            raise InputError(f"this {type(self).__name__} has no words yet: call fit first")
        return torch.cat([self._encode(descriptors) for descriptors in self._descriptors(inputs)])

    def _descriptors(self, inputs: Tensor) -> Iterator[Tensor]:
        """N x K x length, a few images at a time, since descriptors are far larger than pixels."""
        if isinstance(inputs, Tensor) and inputs.ndim == 3 and inputs.is_floating_point():
            if inputs.shape[2] != self.length or not inputs.shape[1]:
                raise InputError(
                    f"descriptors must be N x K x {self.length}, not {tuple(inputs.shape)}; "
                    "for one image, pass image[None]"
                )
            yield from _in_pieces(inputs.float(), inputs.shape[1])
            return
        check_images(inputs, self.smallest)
        if self.length != LENGTH:
            raise InputError(f"with a length of {self.length}, give descriptors and not images")
        each = inputs.shape[2] * inputs.shape[3] // self.step**2 + 1
        for some in _in_pieces(inputs.detach(), each):
            yield self._listed(self.sift(some))

    def _listed(self, grid: Tensor) -> Tensor:
        return grid.flatten(1, 2)

    def _learn(self, descriptors: Tensor, seed: int) -> None:
        raise NotImplementedError

    def _encode(self, descriptors: Tensor) -> Tensor:
        raise NotImplementedError


def _in_pieces(inputs: Tensor, descriptors_in_each: int) -> Sequence[Tensor]:
    if torch.compiler.is_exporting():
        return [inputs]
    most = _DESCRIPTORS_AT_A_TIME * (1 if inputs.is_cpu else 128)
    return inputs.split(most // descriptors_in_each + 1)


def _mark_fitted(encoder: Encoder, _: Any) -> None:
    encoder.is_fitted = True
