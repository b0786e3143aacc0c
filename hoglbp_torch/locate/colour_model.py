"""Colour classes as Gaussian mixtures in Lab, and the look-up table that holds their odds."""

import math
from typing import TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.colour import Lab
from hoglbp_torch.features.lookup import SHADES, as_curves, balancing_gains, look_up, table_colours
from hoglbp_torch.features.pixels import as_uint8, check_images
from hoglbp_torch.learners.clustering import GaussianMixture, KMeans
from hoglbp_torch.locate.locator_config import ColourSettings

Numbers = TypeVar("Numbers", float, NDArray, Tensor)

GREY_PHOTO = "the photo is grey, and a colour locator needs colour"
_EVEN_ODDS, _STEPS_PER_NAT = 128, 8  # how a byte of the table holds log odds
_VARIANCE_FLOOR = 2.0  # about the spread of the colours that share one entry
_MIXTURE_SAMPLES, _KMEANS_SAMPLES = 12_000, 20_000
_MAX_STEPS = 100
_LOOKALIKE_MARGIN = 4  # in log density, below the object's least usual colours
_MIN_BACKGROUND = -18  # a log density, so that an unseen colour is not taken for the object


def to_entry(log_odds: Numbers) -> Numbers:
    return _EVEN_ODDS + _STEPS_PER_NAT * log_odds


def from_entry(entry: Numbers) -> Numbers:
    return (entry - _EVEN_ODDS) / _STEPS_PER_NAT


def block_side(size: tuple[int, ...], blocks: int) -> int:
    """The side in pixels of the blocks in which a photo of this height and width is classified."""
    return max(1, min(round(max(size) / blocks), min(size)))


def check_colour(images: Tensor) -> Tensor:
    if images.shape[-3] != 3:
        raise InputError(GREY_PHOTO)
    return images


def convert_colours(layer: nn.Module, colours: Tensor) -> Tensor:
    """Put N x 3 RGB colours through a layer that converts images, such as `Lab`."""
    return layer(colours.T[None, :, :, None])[0, :, :, 0].T


class ColourModel(nn.Module):
    """N x 3 x H x W images to N x H x W log odds that each pixel is the object's.

    Class 0 is the object. The background's classes follow, and last its lookalikes, if any.
    """

    table: Tensor

    def __init__(self, settings: ColourSettings, backend: Backend, balances: bool) -> None:
        super().__init__()
        self.settings, self.backend = settings, backend
        self.balances = balances  # whether it first takes out each photo's exposure and cast
        classes = 1 + settings.backgrounds + int(settings.lookalikes)
        self.mixtures = nn.ModuleList(
            GaussianMixture(len(settings.channels), settings.components, _VARIANCE_FLOOR)
            for _ in range(classes)
        )
        self.register_buffer("table", torch.zeros(SHADES**3, dtype=torch.uint8))

    def forward(self, images: Tensor) -> Tensor:
        return from_entry(self.entries(images, step=1).float())

    def entries(self, images: Tensor, step: int) -> Tensor:
        """The table's entry for each block of `step` x `step` pixels."""
        check_images(images)
        images = upload(as_uint8(check_colour(images), self.backend), self.table.device)
        return look_up(images, self.curves(images), self.table, step, backend=self.backend)

    def curves(self, images: Tensor) -> Tensor:
        """N x 3 x 256: what each level of each channel becomes before it is looked up."""
        if self.balances:
            return as_curves(balancing_gains(images))
        return as_curves(images.new_ones(len(images), 3, dtype=torch.float32))

    def mixture(self, number: int) -> GaussianMixture:
        mixture = self.mixtures[number]
        assert isinstance(mixture, GaussianMixture)
        return mixture

    def to_lab(self, colours: Tensor) -> Tensor:
        """N x 3 RGB colours in those channels of Lab that the mixtures use."""
        lab = convert_colours(Lab(), colours.to(self.table.device))
        return lab[:, -len(self.settings.channels) :]

    def log_densities(self, colours: Tensor) -> Tensor:
        """Classes x N, for N x 3 RGB colours."""
        lab = self.to_lab(colours)
        return torch.stack([mixture(lab) for mixture in self.mixtures])

    def fit(self, inside: Tensor, outside: Tensor, seed: int, progress: Progress) -> None:
        """Learn from N x 3 colours of the object and of the background, in random order."""
        settings = self.settings
        target = self.to_lab(self._in_varied_lights(inside, seed))[:_MIXTURE_SAMPLES]
        background = self.to_lab(outside)

        def fit_class(number: int, name: str, lab: Tensor) -> None:
            def report(step: int, likelihood: float) -> None:
                progress("Colours", step, _MAX_STEPS, **{f"log_likelihood_of_{name}": likelihood})

            lab = lab if len(lab) else background
            copies = math.ceil(settings.components / len(lab))  # each component needs a sample
            lab = lab[:_MIXTURE_SAMPLES].repeat(copies, 1)
            self.mixture(number).fit(lab, seed, max_steps=_MAX_STEPS, on_step=report)

        fit_class(0, "object", target)
        chroma = background[:, -2:]
        kmeans = KMeans(2, settings.backgrounds).to(chroma).fit(chroma[:_KMEANS_SAMPLES], seed)
        clusters = kmeans(chroma)
        if settings.lookalikes:  # the background that causes mistakes gets a mixture of its own
            unusual = self.mixture(0)(target).cpu().quantile(0.01).item()
            is_lookalike = self.mixture(0)(background) > unusual - _LOOKALIKE_MARGIN
            clusters[is_lookalike] = settings.backgrounds
        for number in range(1, len(self.mixtures)):
            fit_class(number, f"background_{number}", background[clusters == number - 1])
        self._fill_table(clusters)

    def _in_varied_lights(self, colours: Tensor, seed: int) -> Tensor:
        """Each uint8 colour at a random brightness and tint, from 0 to 1."""
        generator = torch.Generator().manual_seed(seed)
        exposure = self.settings.dimming ** (torch.randn(len(colours), 1, generator=generator) / 2)
        tint = (self.settings.tint * torch.randn(len(colours), 3, generator=generator)).exp()
        return (colours / 255 * (exposure * tint)).clamp(max=1)

    def _fill_table(self, clusters: Tensor) -> None:
        """`clusters` has the class of each background sample, which gives the classes' priors."""
        densities = self.log_densities(table_colours(self.table.device))
        target, backgrounds = densities[0], densities[1:]
        if self.settings.lookalikes:
            priors = (clusters.bincount(minlength=len(backgrounds)) + 1) / len(clusters)
            background = (backgrounds + priors.log()[:, None]).logsumexp(dim=0)
            background = background.clamp(min=_MIN_BACKGROUND)
        else:
            background = backgrounds.amax(dim=0)
        self.table.copy_(to_entry(target - background).clamp(0, 255))
