"""Histograms of oriented gradients, after Dalal and Triggs (2005)."""

import math
from itertools import product
from typing import Annotated, Any, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Auto, Backend, NotNegative, Positive, Side, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.gradients import Sobel, sobel
from hoglbp_torch.features.hog_variants import HOGVariant, Norm, Preset, convention
from hoglbp_torch.features.orientation import own_cell, scatter_votes, split_votes, whole_votes
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.kernels.dispatch import is_untouched, with_kernel

Cell = Annotated[int, up_to(128)]
Block = Annotated[int, up_to(16)]
Bins = Annotated[int, up_to(180)]
_TWO = Meta(min_length=2, max_length=2)  # msgspec crashes on `Cell | tuple[Cell, Cell]`
Voting = Literal["split", "whole"]


class HOG(Feature):
    """Images to N x D float32 vectors; D is 7,524 for a 160 x 96 image at the defaults.

    Its stages are `sobel`, `binning` and `normalisation`. Each is a layer that you may call, hook
    or replace. Blocks, and the cells in a block, go left to right and then top to bottom. The
    paper's clipping and Gaussian window are left out. A flat image gives zeros. Gradients pass
    straight through the roundings.

    The other settings give the paper's HOG, or another library's. Each that you leave out follows
    the `preset`, or else the lecture. With any of them, the one stage is `variant`.

    Args:
        cell: the side of a cell in pixels, or its height and width. Pixels beyond the last whole
            cell are left out.
        block: the side of a block in cells, or its height and width.
        bins: how many bins share 180°. The first is centred on 0°.
        voting: "split" shares a pixel's magnitude between the two nearest bins, and "whole"
            gives it all to the nearest.
        backend: "torch" turns the compiled CPU kernels off.
        preset: "scikit-image" or "opencv" gives that library's values in its order: y points down,
            the first bin starts at 0°, and OpenCV's blocks and cells go column by column.
        gradient: "sobel", or "centred" differences.
        colour: take each pixel's gradient from its strongest channel, rather than from grey.
        gamma: first take the square root of each pixel.
        signed: the bins share 360°.
        stride: pixels from one block to the next. By default, a cell.
        norm: "l2", "l1", "l1-sqrt", or "l2-hys", which clips after "l2" and normalises again.
        clip: where "l2-hys" clips.
        window: the deviation in pixels of a Gaussian over each block. "auto" is a quarter of its
            side, and 0 is none.
        shared: share each vote between the block's nearest cells.
    """

    has_kernel = True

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
        gradient: Literal["sobel", "centred"] | None = None,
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
        self.backend = backend
        self.variant: HOGVariant | None = None
        changes = {
            **{"preset": preset, "gradient": gradient, "colour": colour, "gamma": gamma},
            **{"signed": signed, "stride": stride, "norm": norm, "clip": clip},
            **{"window": window, "shared": shared},
        }
        self._changes = changes
        vars(self).update(changes)  # until the classifier asks `settings`
        if isinstance(cell, int) and isinstance(block, int) and {*changes.values()} == {None}:
            self.sobel = Sobel(backend)
            self.binning = OrientationBinning(cell, bins, voting or "split")
            self.normalisation = BlockNormalisation(block, backend)
        else:
            rule = convention(cell=cell, block=block, bins=bins, voting=voting, **changes)
            self.variant = HOGVariant(rule, backend)

    def forward(self, images: Tensor) -> Tensor:
        if self.variant:
            return self.variant(images).flatten(1)
        last = self.normalisation
        normalise = last.forward if is_untouched(last, BlockNormalisation) else last  # quicker
        return normalise(self.cells(images)).flatten(1)

    def cells(self, images: Tensor) -> Tensor:
        """Each cell's histogram, before normalisation: N x rows x columns x bins."""
        if self.variant:
            return self.variant.cells(self.variant.values(images)) * math.prod(self.cell)
        check_images(images, self.smallest)
        first, second = self.sobel, self.binning
        if is_untouched(first, Sobel) and is_untouched(second, OrientationBinning):
            settings = first.kernel, second.cell, second.bins, second.voting
            return sobel_cells(images, *settings, backend=self.backend)
        return second(first(images))

    def settings(self) -> dict[str, Any]:
        shape = {"cell": self.cell, "block": self.block, "bins": self.bins, "voting": self.voting}
        return shape | self._changes

    @property
    def _settings(self) -> Any:
        return self.variant.rule if self.variant else self.binning

    @property
    def cell(self) -> Any:
        return self._settings.cell

    @property
    def block(self) -> Any:
        return self.variant.rule.block if self.variant else getattr(self.normalisation, "block", 1)

    @property
    def bins(self) -> int:
        return self._settings.bins

    @property
    def voting(self) -> str:
        return self._settings.voting

    @property
    def sees_colour(self) -> bool:  # type: ignore[override]
        return bool(self.variant and self.variant.rule.colour)

    @property
    def smallest(self) -> int:  # type: ignore[override]
        return max(min(self.variant.rule.side) if self.variant else self.cell * self.block, 3)


class OrientationBinning(nn.Module):
    """Sobel's N x 3 x H x W maps to N x rows x columns x bins histograms, by scattering votes."""

    @checked
    def __init__(self, cell: Cell, bins: Bins, voting: Voting) -> None:
        super().__init__()
        self.cell, self.bins, self.voting = cell, bins, voting

    def forward(self, gradients: Tensor) -> Tensor:
        return bin_by_angle(gradients, self.cell, self.bins, self.voting)

    def extra_repr(self) -> str:
        return f"cell={self.cell}, bins={self.bins}, voting={self.voting!r}"


class BlockNormalisation(nn.Module):
    """Every `block` x `block` group of cells as one vector, divided by its L2 norm."""

    @checked
    def __init__(self, block: Block, backend: Backend = "auto") -> None:
        super().__init__()
        self.block, self.backend = block, backend

    def forward(self, cells: Tensor) -> Tensor:
        if cells.ndim != 4 or min(cells.shape[1:3]) < self.block:
            raise InputError(
                f"cells must be N x rows x columns x bins, with at least {self.block} rows and "
                f"columns, not {tuple(cells.shape)}"
            )
        return unit_blocks(cells, self.block, backend=self.backend)

    def extra_repr(self) -> str:
        return f"block={self.block}"


def bin_by_angle(gradients: Tensor, cell: int, bins: int, voting: str) -> Tensor:
    cast_votes = split_votes if voting == "split" else whole_votes
    return scatter_votes(cast_votes(gradients.unbind(1), bins, degrees=180), cell, bins, own_cell)


@with_kernel("histogram_kernels")
def unit_blocks(cells: Tensor, block: int) -> Tensor:
    rows, columns = cells.shape[1] - block + 1, cells.shape[2] - block + 1
    places = product(range(block), repeat=2)
    vectors = torch.cat([cells[:, y : y + rows, x : x + columns] for y, x in places], dim=3)
    energy = (vectors * vectors).sum(dim=3, keepdim=True)
    return (vectors * energy.masked_fill(energy == 0, 1).rsqrt()).contiguous()  # zeros stay zeros


@with_kernel("histogram_kernels")
def sobel_cells(images: Tensor, kernel: Tensor, cell: int, bins: int, voting: str) -> Tensor:
    """The first two stages as one step, so that a kernel need not store the gradients."""
    return bin_by_angle(sobel.definition(images, kernel), cell, bins, voting)
