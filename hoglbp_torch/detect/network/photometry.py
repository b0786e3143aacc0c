"""Random changes to the sharpness, tones, colour, light and grain of training windows."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import upload
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.network.draws import Draws
from hoglbp_torch.detect.network.painting import put
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.dispatch import with_kernel

_BLUR_ZOOMS = (0.42, 0.56, 0.69, 0.83)  # a blurred window is shrunk by one of these, and enlarged
_DRAWING_SHARE = 0.4  # of the posterised windows; the others look like prints
_GRAIN_STARTS = 2**18  # the places in the supply of noise at which a window's may start


class WindowAugmenter:
    """Changes N x C x side x side uint8 windows, on their device."""

    def __init__(self, job: TrainingJob, side: int, generator: torch.Generator) -> None:
        self.settings, self.backend = job.config.augment, job.backend
        # Fresh noise for every pixel would cost more than the network, so windows share a supply.
        grain = torch.randn(_GRAIN_STARTS + side * side, generator=generator, dtype=torch.float32)
        self.grain = upload(grain, job.device)

    def __call__(self, windows: Tensor, draws: Draws) -> Tensor:
        """The given windows are overwritten."""
        settings = self.settings
        count, channels = windows.shape[:2]
        blurred = draws.subset(settings.shrink, count).tensor_split(len(_BLUR_ZOOMS))
        for rows, zoom in zip(blurred, _BLUR_ZOOMS, strict=True):
            _change(windows, rows, partial(_blurred, zoom=zoom))

        posterised = draws.subset(settings.posterise, count)
        drawings = math.floor(_DRAWING_SHARE * len(posterised))
        _change(windows, posterised[:drawings], partial(_as_drawings, draws=draws))
        _change(windows, posterised[drawings:], partial(_as_prints, draws=draws))

        mixing = _mixing(draws, count, channels, settings.recolour)
        curves = _light_curves(draws, count, channels)
        starts = draws.below(_GRAIN_STARTS, count)
        strengths = draws.uniform(0.5, 2.3, count).exp() * draws.chance(settings.noise, count)
        return relit(windows, mixing, curves, self.grain, starts, strengths, backend=self.backend)


def _change(windows: Tensor, rows: Tensor, change: Callable[[Tensor], Tensor]) -> None:
    if len(rows):
        put(windows, rows, change(windows.index_select(0, rows)).to(torch.uint8))


def _blurred(windows: Tensor, zoom: float) -> Tensor:
    """Shrunk and enlarged again, so that they look distant."""
    side = windows.shape[2]
    small = round(side * zoom)
    return resize(resize(windows, (small, small)), (side, side))


def _as_drawings(windows: Tensor, draws: Draws) -> Tensor:
    """Dark lines on white."""
    darkness = -_contrasts(windows, reach=2) - draws.uniform(1, 5, len(windows), 1, 1, 1)
    return 230 - 200 * (darkness / 6).clamp(0, 1)


def _as_prints(windows: Tensor, draws: Draws) -> Tensor:
    """Three flat tones."""
    tones = _contrasts(windows, reach=6) / draws.uniform(6, 20, len(windows), 1, 1, 1)
    return 130 + 100 * (tones + 0.6).round().clamp(-1, 1)


def _contrasts(windows: Tensor, reach: int) -> Tensor:
    """Each pixel less its surroundings' mean. One threshold for all would wipe objects out."""
    pixels = around = windows.float()
    length = 2 * reach + 1
    for size, padding in ((length, 1), (reach, 0)), ((1, length), (0, reach)):
        around = functional.avg_pool2d(around, size, 1, padding, count_include_pad=False)
    return pixels - around


def _mixing(draws: Draws, count: int, channels: int, share: float) -> Tensor:
    """In a share of the windows, each channel becomes a random mixture of them all."""
    mixtures = draws.uniform(0, 4, count, channels, channels).softmax(dim=2)
    identity = torch.eye(channels, device=mixtures.device)
    return mixtures.where(draws.chance(share, count)[:, None, None], identity)


def _light_curves(draws: Draws, count: int, channels: int) -> Tensor:
    """Bend the mid-tones, then change the contrast, the brightness and each channel's gain."""
    bend = draws.uniform(-0.55, 0.55, count, 1)
    contrast = draws.uniform(-0.5, 0.25, count, 1).exp()
    shift = 128 * (1 - contrast) + draws.uniform(-30, 30, count, 1)
    gain = draws.uniform(-0.08, 0.08, count, channels, 1).exp()
    # Together these make one quadratic of each pixel's value.
    return torch.stack([shift, (1 + bend) * contrast, bend * contrast / -255], dim=2) * gain


@with_kernel("window_kernels", batched=False)
def relit(
    windows: Tensor,
    mixing: Tensor,
    curves: Tensor,
    grain: Tensor,
    starts: Tensor,
    strengths: Tensor,
) -> Tensor:
    """N x C x H x W uint8 windows under another light, and with noise.

    Args:
        mixing: N x C x C: each new channel's shares of the old ones.
        curves: N x C x 3: the constant, linear and square term of a quadratic that follows.
        grain: a supply of noise. Each window takes H x W values of it from its own start.
        strengths: N: these multiply the noise.
    """
    pixels = mixing @ windows.flatten(2).float()
    constant, linear, square = curves[..., None].unbind(2)
    offsets = torch.arange(pixels.shape[2], device=windows.device)
    noise = grain[starts[:, None, None] + offsets] * strengths[:, None, None]
    values = torch.addcmul(constant + noise, pixels, torch.addcmul(linear, pixels, square))
    return values.clamp_(0, 255).to(torch.uint8).view(windows.shape)
