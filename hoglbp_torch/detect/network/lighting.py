"""Random changes of light, sharpness and grain, to a whole batch of windows at once."""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import upload
from hoglbp_torch.detect.detector_config import AugmentSettings


class Lighting:
    """Its random numbers come from the CPU, so that a seed means the same on any device."""

    def __init__(
        self, settings: AugmentSettings, side: int, seed: int, device: torch.device
    ) -> None:
        self.settings, self.device = settings, device
        self.generator = torch.Generator().manual_seed(seed)
        # Fresh noise for every pixel would cost more than the network, so windows share a supply.
        self.grain = torch.randn(2**20 + 64 * side * side, generator=self.generator).to(device)

    def __call__(self, windows: Tensor) -> Tensor:
        """N x C x H x W uint8, in and out. The windows are in random order already."""
        count, channels, height, width = windows.shape
        settings, pixels = self.settings, windows.float()

        if blurred := self._how_many(settings.shrink, count):
            small = round(height * float(self._uniform(0.35, 0.9)))
            distant = functional.interpolate(
                pixels[:blurred], small, mode="bilinear", antialias=True
            )
            pixels[:blurred] = functional.interpolate(distant, (height, width), mode="bilinear")
        for index in self._some(settings.posterise, count).tolist():
            pixels[index] = self._posterised(pixels[index])

        if channels == 3 and settings.recolour:
            some = self._some(settings.recolour, count)
            mixing = upload(self._uniform(0, 4, len(some), 3, 3).softmax(dim=2), self.device)
            some = upload(some, self.device)
            pixels[some] = (mixing @ pixels[some].flatten(2)).view(-1, 3, height, width)

        # A curve that keeps black and white, then contrast, brightness and each channel's gain.
        each = count, 1, 1, 1
        bend, contrast = self._uniform(-0.55, 0.55, *each), self._uniform(-0.5, 0.25, *each).exp()
        gain = self._uniform(-0.08, 0.08, count, channels, 1, 1).exp()
        shift = (128 * (1 - contrast) + self._uniform(-30, 30, *each)) * gain
        terms = torch.stack([shift, (1 + bend) * contrast * gain, bend * contrast * gain / -255])
        shift, slope, curve = upload(terms, self.device)
        pixels = torch.addcmul(shift, pixels, torch.addcmul(slope, pixels, curve))

        if noisy := self._how_many(settings.noise, count):
            start = int(torch.randint(2**20, (), generator=self.generator))
            grain = self.grain[start : start + noisy * height * width].view(noisy, 1, height, width)
            pixels[-noisy:].addcmul_(
                grain, upload(self._uniform(0.5, 2.3, noisy, 1, 1, 1).exp(), self.device)
            )
        return pixels.clamp_(0, 255).to(torch.uint8)

    def _posterised(self, pixels: Tensor) -> Tensor:
        """A few flat tones, as in harsh light or a print; or dark lines, as in a drawing.

        Both go by each pixel's surroundings, since one threshold for all would wipe objects out.
        """
        is_drawing = self._uniform(0, 1) < 0.4
        reach = 2 if is_drawing else 6
        around = functional.avg_pool2d(pixels, 2 * reach + 1, 1, reach, count_include_pad=False)
        if is_drawing:
            return 230 - 200 * ((around - pixels - self._uniform(1, 5)) / 6).clamp(0, 1)
        return 130 + 100 * ((pixels - around) / self._uniform(6, 20) + 0.6).round().clamp(-1, 1)

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(low, high, generator=self.generator)

    def _how_many(self, share: float, count: int) -> int:
        return min(int(share * count + self._uniform(0, 1)), count)

    def _some(self, share: float, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)[: self._how_many(share, count)]
