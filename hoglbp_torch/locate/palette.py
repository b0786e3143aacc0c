"""Colour classes as Gaussian mixtures in Lab, and the table that they are baked into."""

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.colour import Lab
from hoglbp_torch.features.light import as_curves, balancing_gains
from hoglbp_torch.features.lookup import SHADES, look_up, table_colours
from hoglbp_torch.features.pixels import as_uint8, check_images
from hoglbp_torch.learners.kmeans import KMeans
from hoglbp_torch.learners.mixture import GaussianMixture
from hoglbp_torch.locate.locator_config import ColourSettings

EVEN, PER_NAT = 128, 8  # a table entry is EVEN + PER_NAT x the log odds of the object
_VARIANCE_FLOOR = 2.0  # about the spread of the colours that share one entry
_MOST_SAMPLES = 12_000
_HAZE = -18  # the background's least log density, so that an unseen colour is not the object


def check_colour(image: Tensor) -> Tensor:
    if image.shape[-3] != 3:
        raise InputError("the photo is grey, and a colour locator needs colour")
    return image


def in_space(layer: nn.Module, colours: Tensor) -> Tensor:
    """N x 3 RGB colours through a colour layer."""
    return layer(colours.T[None, :, :, None])[0, :, :, 0].T


class Palette(nn.Module):
    """N x 3 x H x W images to N x H x W log odds that each pixel is the object's.

    Class 0 is the object. The background's classes follow, and last its lookalikes, if any.
    """

    table: Tensor

    def __init__(self, settings: ColourSettings, backend: Backend) -> None:
        super().__init__()
        self.settings, self.inputs, self.backend = settings, len(settings.channels), backend
        self.balances = False  # whether it takes each photo's light out first
        self.mixtures = nn.ModuleList(
            GaussianMixture(self.inputs, settings.components, _VARIANCE_FLOOR)
            for _ in range(1 + settings.backgrounds + settings.lookalikes)
        )
        self.register_buffer("table", torch.zeros(SHADES**3, dtype=torch.uint8))

    def forward(self, images: Tensor) -> Tensor:
        return (self.entries(images, step=1).float() - EVEN) / PER_NAT

    def entries(self, images: Tensor, step: int) -> Tensor:
        """The table's entry for each block of `step` x `step` pixels."""
        check_images(images)
        check_colour(images)
        images = upload(as_uint8(images, self.backend), self.table.device)
        return look_up(images, self.curves(images), self.table, step, backend=self.backend)

    def curves(self, images: Tensor) -> Tensor:
        plain = images.new_ones(len(images), 3, dtype=torch.float32)
        return as_curves(balancing_gains(images) if self.balances else plain)

    def components(self) -> list[GaussianMixture]:
        return [each for each in self.mixtures if isinstance(each, GaussianMixture)]

    def values(self, colours: Tensor) -> Tensor:
        return in_space(Lab(), colours.to(self.table.device))[:, -self.inputs :]

    def densities(self, colours: Tensor) -> Tensor:
        """Classes x N log densities of N x 3 RGB colours."""
        values = self.values(colours)
        return torch.stack([mixture(values) for mixture in self.mixtures])

    def fit(self, inside: Tensor, outside: Tensor, seed: int, progress: Progress) -> None:
        """Learn from N x 3 colours of the object and of the background, in random order."""
        settings, generator = self.settings, torch.Generator().manual_seed(seed)
        gains = settings.dimming ** (torch.randn(len(inside), 1, generator=generator) / 2)
        gains = gains * (settings.tint * torch.randn(len(inside), 3, generator=generator)).exp()
        own, rest = self.values((inside / 255 * gains).clamp(max=1)), self.values(outside)

        def fit_class(number: int, values: Tensor, name: str) -> GaussianMixture:
            mixture = self.components()[number]
            values = values[:_MOST_SAMPLES] if len(values) else rest[:_MOST_SAMPLES]
            values = values.repeat(-(-settings.components // len(values)), 1)
            curve = f"log_likelihood_of_{name}"
            return mixture.fit(
                values,
                seed,
                on_step=lambda step, mean: progress("Colours", step, 100, **{curve: mean}),
            )

        target = fit_class(0, own, "object")
        clusters = (
            KMeans(2, settings.backgrounds).to(rest).fit(rest[:20_000, -2:], seed)(rest[:, -2:])
        )
        if settings.lookalikes:  # the background that decides gets components of its own
            bar = target(own[:_MOST_SAMPLES]).cpu().quantile(0.01).item() - 4
            clusters[target(rest) > bar] = settings.backgrounds
        for number in range(1, len(self.mixtures)):
            fit_class(number, rest[clusters == number - 1], f"background_{number}")

        densities = self.densities(table_colours(self.table.device))
        if settings.lookalikes:
            shares = (clusters.bincount(minlength=len(densities) - 1) + 1) / len(clusters)
            background = (densities[1:] + shares.log()[:, None]).logsumexp(dim=0).clamp(min=_HAZE)
            odds = densities[0] - background
        else:
            odds = densities[0] - densities[1:].amax(dim=0)
        self.table.copy_((EVEN + PER_NAT * odds).clamp(0, 255))
