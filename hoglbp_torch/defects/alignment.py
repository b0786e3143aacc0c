"""Measure and undo the small shift of a part that is held in place."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.dispatch import with_kernel

# Shifts are measured on thumbnails, which shrink an image at least so much, and to this side.
_LEAST_SHRINK, _THUMBNAIL_SIDE = 4, 64
_REACH = 1 / 16  # how far a part may move, as a share of the image's shorter side


class Alignment(nn.Module):
    """Gives each image's shift from the usual part, as N x 2 pixels down and to the right."""

    template: Tensor  # the usual part's detail, without the margins in which it may move

    def __init__(self, size: tuple[int, int], backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.shrink = max(min(size) // _THUMBNAIL_SIDE, _LEAST_SHRINK)
        self.thumbnail = size[0] // self.shrink, size[1] // self.shrink
        self.margin = math.ceil(_REACH * min(self.thumbnail)) + 1  # a peak needs both neighbours
        inner = [side - 2 * self.margin for side in self.thumbnail]
        self.register_buffer("template", torch.zeros(inner, dtype=torch.float32))

    def fit(self, images: Tensor) -> None:
        """The template is the images' mean, which is sharper once they are aligned to it.

        Its blur is taken out, so that uneven light cannot draw it aside.
        """
        inner = slice(self.margin, -self.margin)
        aligned = images
        for _ in range(2):
            mean = self._thumbnails(aligned).mean(dim=0, keepdim=True)
            blur = functional.avg_pool2d(mean, 5, stride=1, padding=2, count_include_pad=False)
            detail = (mean - blur)[0, inner, inner]
            self.template.copy_(detail - detail.mean())
            shifts = torch.cat([self(image) for image in images.split(1)])
            aligned = shifted(images, -shifts, backend=self.backend)

    def forward(self, images: Tensor) -> Tensor:
        height, width = self.template.shape
        windows = self._thumbnails(images).unfold(1, height, 1).unfold(2, width, 1)
        correlations = windows.flatten(3) @ self.template.flatten()
        profiles = torch.stack([correlations.amax(dim=2), correlations.amax(dim=1)], dim=1)
        return (self.shrink * (_peaks(profiles) - self.margin)).round().long()

    def _thumbnails(self, images: Tensor) -> Tensor:
        return resize(images, self.thumbnail).float().mean(dim=1)


@with_kernel("spot_kernels", batched=False)
def shifted(maps: Tensor, shifts: Tensor) -> Tensor:
    """Move N x C x H x W maps down and to the right. Their edges are repeated into the gap."""
    height, width = maps.shape[2:]
    rows = (torch.arange(height, device=maps.device) - shifts[:, :1]).clamp(0, height - 1)
    columns = (torch.arange(width, device=maps.device) - shifts[:, 1:]).clamp(0, width - 1)
    maps = maps.gather(2, rows[:, None, :, None].expand_as(maps))
    return maps.gather(3, columns[:, None, None, :].expand_as(maps))


def _peaks(curves: Tensor) -> Tensor:
    """Where each of N x 2 curves is highest, by a parabola through three of its values."""
    best = curves[..., 1:-1].argmax(dim=2, keepdim=True) + 1
    before, top, after = curves.gather(2, torch.cat([best - 1, best, best + 1], dim=2)).unbind(2)
    bend = (2 * top - before - after).clamp(min=1e-6)
    return best[..., 0] + ((after - before) / (2 * bend)).clamp(-0.5, 0.5)
