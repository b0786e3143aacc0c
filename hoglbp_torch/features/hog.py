"""Histograms of oriented gradients, after Dalal and Triggs (2005)."""

from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor, nn

from hoglbp_torch.core.settings import Auto, Backend, NotNegative, Positive, Side, checked, up_to
from hoglbp_torch.features import hog_stages as stages
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.gradients import Sobel
from hoglbp_torch.features.hog_convention import Convention, Gradient, Norm, Preset, Voting
from hoglbp_torch.features.pixels import check_images, compact_levels
from hoglbp_torch.kernels.dispatch import is_differentiated, is_untouched, kernel_for

Cell = Annotated[int, up_to(128)]
Block = Annotated[int, up_to(16)]
Bins = Annotated[int, up_to(180)]
_TWO = Meta(min_length=2, max_length=2)  # msgspec crashes on `Cell | tuple[Cell, Cell]`


class HOG(Feature):
    """Images to N x D float32 vectors; D is 7,524 for a 160 x 96 image at the defaults.

    Every HOG has three stages: `sobel` gives the gradients, `binning` the histograms, and
    `normalisation` the blocks. Each is a layer that you may call, hook or replace. Blocks, and the
    cells in a block, go left to right and then top to bottom. A flat image gives zeros. Gradients
    pass straight through the roundings.

    The defaults leave out the paper's clipping and Gaussian window. The other settings give the
    paper's HOG, or another library's. Each that you leave out follows the `preset`, if any.

    Args:
        cell: the side of a cell in pixels, or its height and width. Pixels beyond the last whole
            cell are left out.
        block: the side of a block in cells, or its height and width.
        bins: how many bins share 180°. The first is centred on 0°.
        voting: "split", the default, shares a pixel's magnitude between the two nearest bins, and
            "whole" gives it all to the nearest.
        backend: "torch" turns the compiled kernels off.
        preset: "scikit-image" or "opencv" gives that library's values in its order: y points down,
            the first bin starts at 0°, and OpenCV's blocks and cells go column by column.
        gradient: "sobel", the default, or "centred" differences.
        colour: take each pixel's gradient from its strongest channel, rather than from grey.
        gamma: first take the square root of each pixel.
        signed: the bins share 360°.
        stride: pixels from one block to the next. By default, a cell.
        norm: "l2", the default, "l1", "l1-sqrt", or "l2-hys", which clips after "l2" and
            normalises again.
        clip: where "l2-hys" clips. By default, 0.2.
        window: the deviation in pixels of a Gaussian over each block. "auto" is a quarter of its
            side, and 0 is none.
        shared: share each vote between the block's nearest cells.
    """

    has_kernel = True
    sobel: nn.Module
    binning: nn.Module
    normalisation: nn.Module

    @checked
    def __init__(
        self,
        cell: Cell | Annotated[tuple[Cell, ...], _TWO] = 8,
        block: Block | Annotated[tuple[Block, ...], _TWO] = 2,
        bins: Bins = 9,
        voting: Voting | None = None,
        backend: Backend = "auto",
        *,
        preset: Preset | None = None,
        gradient: Gradient | None = None,
        colour: bool | None = None,
        gamma: bool | None = None,
        signed: bool | None = None,
        stride: Side | Annotated[tuple[Side, ...], _TWO] | None = None,
        norm: Norm | None = None,
        clip: Positive | None = None,
        window: NotNegative | Auto | None = None,
        shared: bool | None = None,
    ) -> None:
        super().__init__()
        self._given = {
            "cell": cell, "block": block, "bins": bins, "voting": voting, "preset": preset,
            "gradient": gradient, "colour": colour, "gamma": gamma, "signed": signed,
            "stride": stride, "norm": norm, "clip": clip, "window": window, "shared": shared,
        }  # fmt: skip
        self.convention = convention = Convention.of(**self._given)
        self.cell, self.block, self.bins = cell, block, bins
        self.voting, self.backend = convention.voting, backend
        self.sees_colour = convention.colour
        self._of_cells = convention.of_cells
        self._least_size = max(convention.side[0], 3), max(convention.side[1], 3)
        self.smallest = min(self._least_size)

        is_sobel = convention.gradient == "sobel"
        self.sobel = Sobel(backend) if is_sobel else stages.CentredDifferences(convention, backend)
        self.binning = stages.OrientationBinning(convention, backend)
        self.normalisation = stages.BlockNormalisation(convention, backend)

    def settings(self) -> dict[str, Any]:
        return self._given | {"voting": self.voting}

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self._least_size)
        vectors = self._in_one_step(images)
        if vectors is not None:
            return vectors
        histograms = self._histograms(images)
        normalisation = self.normalisation
        if is_untouched(normalisation, stages.BlockNormalisation):
            return normalisation.forward(histograms).flatten(1)  # quicker than calling the module
        return normalisation(histograms).flatten(1)

    def cells(self, images: Tensor) -> Tensor:
        """Each cell's histogram, before normalisation: N x rows x columns x bins.

        A pixel votes in its own cell alone, whatever the `window` and `shared` are.
        """
        check_images(images, self._least_size)
        if self.convention.blocks_share_cells:
            return self._histograms(images)
        return self._binned(images, self._of_cells)

    def _in_one_step(self, images: Tensor) -> Tensor | None:
        """On a CPU, one kernel does all three stages if they are the default's and untouched."""
        own: dict[str, Any] = self._modules  # a microsecond quicker than each attribute
        first, binning, last = own["sobel"], own["binning"], own["normalisation"]
        if not (
            is_untouched(first, Sobel)
            and is_untouched(binning, stages.OrientationBinning)
            and is_untouched(last, stages.BlockNormalisation)
            and binning.is_plain
            and last.is_plain
        ):
            return None
        kernel = kernel_for("plain_hog_kernels:plain_hog", images, self.backend)
        taps, rule = first._buffers.get("kernel"), binning.convention
        if not kernel or taps is None or not taps.is_cpu or is_differentiated(taps):
            return None
        vectors = kernel(images, taps, rule.cell[0], rule.bins, rule.voting, last.grouping.size[0])
        return None if vectors is None else torch.from_numpy(vectors)

    def _histograms(self, images: Tensor) -> Tensor:
        """The output of the first two stages."""
        binning = self.binning
        if is_untouched(binning, stages.OrientationBinning):
            return self._binned(images, binning.convention)
        return binning(self.sobel(images))

    def _binned(self, images: Tensor, convention: Convention) -> Tensor:
        """Bin the first stage's gradients. If it is untouched, one kernel does both steps."""
        first, backend = self.sobel, self.backend
        if is_untouched(first, Sobel) and convention.has_plain_cells:
            binning = convention.cell[0], convention.bins, convention.voting
            taps = first.kernel.to(images.device)  # a kernel takes the tensors of one device
            return stages.sobel_cells(images, taps, *binning, backend=backend)
        if is_untouched(first, stages.CentredDifferences):
            values = compact_levels(images, first.colour, first.backend)
            source: stages.Source = "roots" if first.gamma else "levels"
            return stages.histograms_of(values, source, convention, backend, 0, first.tail(images))
        return stages.histograms_of(first(images), "gradients", convention, backend)
