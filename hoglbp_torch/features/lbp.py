"""Local binary patterns (Ojala, Pietikäinen and Mäenpää 2002): by block, or pooled over scales."""

from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.circular_lbp import Circle, Mapping
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import as_grey, check_images, grey_levels
from hoglbp_torch.features.warp import halved
from hoglbp_torch.kernels.dispatch import with_kernel

BINS = 59
FRAME_CODE = 5  # for the outer pixels, which lack neighbours; it is not uniform
_CLOCKWISE = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))

Scales = Annotated[int, up_to(8)]


def lbp_codes(images: Tensor) -> Tensor:
    """N x H x W uint8. A bit is 1 for a brighter neighbour; the top-left one is the highest."""
    grey = grey_levels(images.detach())[:, 0].to(torch.uint8)
    height, width = grey.shape[1] - 2, grey.shape[2] - 2
    centre = grey[:, 1:-1, 1:-1]
    rows = [grey[:, y : y + height] for y in range(3)]
    codes = torch.zeros_like(centre)
    for y, x in _CLOCKWISE:
        is_brighter = rows[y][..., x : x + width] > centre
        codes = is_brighter.add(codes, alpha=2)
    return functional.pad(codes, (1, 1, 1, 1), value=FRAME_CODE)


def uniform_bins() -> NDArray:
    """Each code's bin. Those with at most two transitions take the first 58, in rising order."""
    bits = (np.arange(256)[:, None] >> np.arange(8)) & 1
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    return np.where(uniform, uniform.cumsum() - 1, BINS - 1)


_bin_of_code = constant(uniform_bins)


@with_kernel("histogram_kernels")
def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> Tensor:
    """Each block's counts, divided by `unit`: N x (H // height) x (W // width) x 59."""
    codes = lbp_codes(images)
    bins = _bin_of_code(images).gather(0, codes.flatten().int()).view(codes.shape)
    return block_counts(bins, height, width, BINS) / unit


def block_counts(bins: Tensor, height: int, width: int, count: int) -> Tensor:
    """From each pixel's bin, N x (H // height) x (W // width) x `count` histograms."""
    rows, columns = bins.shape[1] // height, bins.shape[2] // width
    whole = bins[:, : rows * height, : columns * width]
    blocks = whole.unflatten(2, (columns, width)).unflatten(1, (rows, height)).transpose(2, 3)
    blocks = blocks.flatten(3)
    counts = blocks.new_zeros(*blocks.shape[:3], count, dtype=torch.int32)
    return counts.scatter_add(3, blocks, counts.new_ones(1).expand_as(blocks)).float()


class LBP(Feature):
    """Images to N x D float32 vectors; D is 3,540 for a 160 x 96 image at the defaults.

    Blocks do not overlap, and go left to right and then top to bottom. Each gives 59 values: one
    for each uniform code, and one for all other codes. Counts have no gradient.

    Args:
        block: the side of a block in pixels. Pixels beyond the last whole block are left out.
        normalise: divide each histogram by the block's pixel count, or else give raw counts.
        root: take square roots, which suits linear learners.
        backend: "torch" turns the compiled kernel off.
        radius: sample a circle of this radius, rather than the eight neighbours. A bit is then 1
            where its sample is at least the centre, anticlockwise from the right.
        points: how many samples the circle has.
        mapping: from a circle's codes to bins. "uniform" has one for each run of ones, and one
            for all the rest; "invariant-uniform" tells runs by their length alone; "invariant"
            joins codes that are turns of each other; and "none" keeps them all.
        preset: "scikit-image" is a circle on which that library's rounding breaks the ties. That
            takes float64, so only a CPU follows it.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self,
        block: Side = 16,
        normalise: bool = True,
        root: bool = False,
        backend: Backend = "auto",
        *,
        radius: Annotated[float, Meta(gt=0, le=1000)] | None = None,
        points: Annotated[int, up_to(256)] = 8,
        mapping: Mapping = "uniform",
        preset: Literal["scikit-image"] | None = None,
    ) -> None:
        super().__init__()
        self.block, self.normalise, self.root, self.backend = block, normalise, root, backend
        self.smallest = max(block, 3)
        self.circle = Circle(radius or 1.0, points, mapping, preset)
        self.is_circular = bool(radius or preset or points != 8 or mapping != "uniform")
        self.radius = self.circle.radius if self.is_circular else None
        self.points, self.mapping, self.preset = points, mapping, preset

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        side = self.block
        unit = side * side if self.normalise else 1
        if self.is_circular:
            bins, count = self.circle.bins(images, self.backend)
            blocks = block_counts(bins, side, side, count) / unit
        else:
            blocks = lbp_histograms(images.detach(), side, side, unit, backend=self.backend)
        return (blocks.sqrt() if self.root else blocks).flatten(1)

    def codes(self, images: Tensor) -> Tensor:
        """N x H x W int32: each pixel's code, or on a circle that code after the mapping."""
        check_images(images, 1 if self.is_circular else 3)
        if self.is_circular:
            return self.circle.sample(images, self.mapping, self.backend).int()
        return lbp_codes(images).int()

    def contrast(self, images: Tensor) -> Tensor:
        """N x H x W float32: the variance of each pixel's samples on the circle, in levels².

        Without a circle's settings, it takes eight samples at a radius of 1.
        """
        check_images(images)
        return self.circle.sample(images, "variance", self.backend).float().clamp(min=0)

    def extra_repr(self) -> str:
        text = f"block={self.block}, normalise={self.normalise}, root={self.root}"
        return f"{text}, {self.circle}" if self.is_circular else text


class PooledLBP(Feature):
    """Images to N x D float32 vectors; D is 3 x (1 + 3) x 59 = 708 at the defaults.

    The image and each of its halvings give the square roots of the LBP histogram of the whole, and
    then of each region. The length does not depend on the image's size.

    Args:
        scales: how many sizes are described. The image itself counts as the first.
        rows: horizontal bands of regions.
        columns: regions in a band.
        backend: "torch" turns the compiled kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self, scales: Scales = 3, rows: Side = 3, columns: Side = 1, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        self.scales, self.rows, self.columns, self.backend = scales, rows, columns, backend
        self.smallest = max(rows, columns, 3) * 2 ** (scales - 1)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        grey = as_grey(images.detach(), backend=self.backend)
        parts = []
        for scale in range(self.scales):
            if scale > 0:
                grey = halved(grey, backend=self.backend)
            height, width = grey.shape[2] // self.rows, grey.shape[3] // self.columns
            regions = lbp_histograms(grey, height, width, height * width, backend=self.backend)
            regions = regions[:, : self.rows, : self.columns].flatten(1, 2)
            parts += [regions.mean(dim=1), regions.flatten(1)]
        return torch.cat(parts, dim=1).sqrt()

    def extra_repr(self) -> str:
        return f"scales={self.scales}, rows={self.rows}, columns={self.columns}"


class RotationInvariantLBP(Feature):
    """Images to N x D float32 vectors; D is 38 for each scale.

    A uniform code is a run of 1 to 7 brighter neighbours, which starts at one of 8 places. Turning
    the image moves every run's count round those places, and leaves the magnitudes of their
    Fourier transform as they are. For each length of run there are five, of which the first is
    the usual rotation-invariant count. The three other bins follow, and all are square-rooted.

    Quarter turns change nothing if the sides halve evenly, and other turns change little. The
    method is that of Ahonen, Matas, He and Pietikäinen (2009).

    Args:
        scales: the image itself counts as the first, and each next one is half as large.
        backend: "torch" turns the compiled kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(self, scales: Scales = 3, backend: Backend = "auto") -> None:
        super().__init__()
        self.histograms = PooledLBP(scales, rows=1, columns=1, backend=backend)
        self.scales, self.backend = scales, backend
        self.smallest = self.histograms.smallest

    def forward(self, images: Tensor) -> Tensor:
        roots = self.histograms(images).unflatten(1, (self.scales, 2, BINS))
        shares = roots[:, :, 0].square()  # the one region repeats the whole
        by_run = shares[..., _bins_of_runs(images)]  # ... x 7 x 8
        real, imaginary = ((by_run[..., None, :] * wave).sum(dim=-1) for wave in _waves(images))
        magnitudes = (real * real + imaginary * imaginary).sqrt().flatten(2)
        others = shares[..., :1], shares[..., -2:]  # none brighter, all brighter, and not uniform
        return torch.cat([magnitudes, *others], dim=2).flatten(1).sqrt()


@constant
def _bins_of_runs() -> NDArray:
    """7 x 8: the bin of each length of run, at each starting place."""
    runs = (2 ** np.arange(1, 8)[:, None] - 1) << np.arange(8)
    return uniform_bins()[(runs | (runs >> 8)) & 255]


@constant
def _waves() -> NDArray:
    """2 x 5 x 8: the cosines and sines of a Fourier transform over the eight places."""
    angles = np.arange(5)[:, None] * np.arange(8) * (np.pi / 4)
    return np.array([np.cos(angles), np.sin(angles)], np.float32)
