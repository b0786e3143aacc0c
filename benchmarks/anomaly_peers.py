"""PatchCore (Roth et al. 2022) and PaDiM (Defard et al. 2020), on a pretrained ResNet-18."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18
from torchvision.transforms.v2.functional import gaussian_blur

from hoglbp_torch.features.resize import resize

_SIZE = 256, 256
_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_DEVIATION = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


@cache
def backbone() -> nn.Module:
    network = resnet18()
    network.load_state_dict(
        load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def _stages(image: Tensor) -> list[Tensor]:
    """The maps of the first three stages."""
    net = backbone()
    pixels = (resize(image, _SIZE) / 255 - _MEAN) / _DEVIATION
    pixels = pixels[None].contiguous(memory_format=torch.channels_last)
    first = net.layer1(net.maxpool(net.relu(net.bn1(net.conv1(pixels)))))
    second = net.layer2(first)
    return [first, second, net.layer3(second)]


def smoothed(distances: Tensor) -> Tensor:
    """Both papers enlarge their maps, and blur them with a deviation of 4 pixels."""
    whole = functional.interpolate(distances[None, None], _SIZE, mode="bilinear")
    return gaussian_blur(gaussian_blur(whole, [33, 1], [4, 4]), [1, 33], [4, 4])[0, 0]


class PatchCore:
    """With a coreset of 1% of the patches, which is the paper's smallest and so its quickest."""

    def fit(self, images: Sequence[Tensor]) -> Self:
        patches = torch.cat([self._patches(image) for image in images])
        projection = torch.randn(patches.shape[1], 128, generator=torch.Generator().manual_seed(0))
        points = patches @ projection
        squares = points.square().sum(dim=1)
        nearest = torch.full_like(squares, torch.inf)
        chosen = [0]
        while len(chosen) < len(patches) // 100:
            last = chosen[-1]
            nearest = nearest.minimum(
                torch.addmv(squares + squares[last], points, points[last], alpha=-2)
            )
            chosen.append(int(nearest.numpy().argmax()))
        self.bank = patches[chosen]
        self.squares = self.bank.square().sum(dim=1)
        return self

    def __call__(self, image: Tensor) -> tuple[float, Tensor]:
        """The image's score, and a coarse map."""
        patches = self._patches(image)
        nearest = torch.addmm(self.squares, patches, self.bank.T, alpha=-2).amin(dim=1)
        distances = (nearest + patches.square().sum(dim=1)).clamp(min=0).sqrt()
        return float(distances.max()), distances.view(_SIZE[0] // 8, -1)

    def _patches(self, image: Tensor) -> Tensor:
        second, third = (functional.avg_pool2d(maps, 3, 1, 1) for maps in _stages(image)[1:])
        third = functional.interpolate(third, second.shape[2:], mode="bilinear")
        return torch.cat([second, third], dim=1)[0].flatten(1).T


class PaDiM:
    """With 100 random channels of the first three stages."""

    channels = torch.randperm(448, generator=torch.Generator().manual_seed(0))[:100]

    def fit(self, images: Sequence[Tensor]) -> Self:
        vectors = torch.stack([self._vectors(image) for image in images], dim=1)
        self.means = vectors.mean(dim=1)
        vectors -= self.means[:, None]
        covariances = vectors.mT @ vectors / (len(images) - 1)
        self.precisions = torch.linalg.inv(covariances + 0.01 * torch.eye(len(self.channels)))
        return self

    def __call__(self, image: Tensor) -> tuple[float, Tensor]:
        offsets = (self._vectors(image) - self.means)[:, None]
        squares = (offsets @ self.precisions * offsets).sum(dim=(1, 2))
        distances = squares.clamp(min=0).sqrt().view(_SIZE[0] // 4, -1)
        return float(smoothed(distances).max()), distances

    def _vectors(self, image: Tensor) -> Tensor:
        stages = _stages(image)
        maps = torch.cat([functional.interpolate(each, stages[0].shape[2:]) for each in stages], 1)
        return maps[0].flatten(1).T[:, self.channels]
