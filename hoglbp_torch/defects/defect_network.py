"""From images to maps of how strange each place is."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.defects.alignment import Alignment, shifted
from hoglbp_torch.defects.cell_statistics import CELL, SCALES, cell_statistics
from hoglbp_torch.defects.defect_config import Placement
from hoglbp_torch.defects.gaussians import Gaussians, ImageGaussian, MixedGaussians, PlaceGaussians
from hoglbp_torch.features.pixels import as_uint8, check_images
from hoglbp_torch.features.resize import resize

_MAP_STEP = CELL // 2  # pixels of the working size from one value of a map to the next


class DefectNetwork(nn.Module):
    """Takes N x C x H x W images of any size to maps of distances, in which 1 is the limit.

    A map covers its whole image, and has a quarter of the working height and width.

    Args:
        size: the working height and width.
        placement: fixed parts are aligned, and get a Gaussian for each place. Loose ones get a
            mixture. Surfaces get both, since a mixture alone has a kind of cell for their ragged
            edges, and would take a pit in their middle for that.
        components: the Gaussians of a mixture.
    """

    usual: Tensor  # a good cell's mean squared distance, for each of `gaussians` but the last
    limits: Tensor  # for each place, the distance from which it is a defect
    image_limit: Tensor  # likewise, for the image as a whole

    def __init__(
        self, size: tuple[int, int], placement: Placement, components: int, backend: Backend
    ) -> None:
        super().__init__()
        self.size, self.placement, self.backend = size, placement, backend
        self.alignment = Alignment(size, backend) if placement == "fixed" else None
        height, width = size
        gaussians: list[Gaussians] = []
        self.scales = []  # of each of those
        for scale in range(SCALES):
            if placement != "loose":
                side = CELL * 2**scale
                gaussians.append(PlaceGaussians((height // side, width // side)))
                self.scales.append(scale)
            if placement != "fixed":
                gaussians.append(MixedGaussians(components))
                self.scales.append(scale)
        self.gaussians = cast(Sequence[Gaussians], nn.ModuleList([*gaussians, ImageGaussian()]))
        self.register_buffer("usual", torch.ones(len(gaussians), dtype=torch.float32))
        self.register_buffer("limits", self.usual.new_ones(height // CELL, width // CELL))
        self.register_buffer("image_limit", self.usual.new_ones(()))

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        maps, shifts = self.describe(resize(as_uint8(images, self.backend), self.size))
        at_each_scale, as_a_whole = self.distances(maps)
        places = self.combined(at_each_scale) / self.limits
        return self.as_map(places.maximum(as_a_whole / self.image_limit), shifts)

    def describe(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """For images of the working size, the maps for each of `gaussians`, and their shifts."""
        if self.alignment is None:
            shifts = images.new_zeros(images.shape[0], 2, dtype=torch.long)
        else:
            shifts = self.alignment(images)
            images = shifted(images, -shifts, backend=self.backend)
        *maps, whole = cell_statistics(images, self.backend)
        return [*(maps[scale] for scale in self.scales), whole], shifts

    def distances(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The cells' squared distances, and each whole image's distance.

        The first is N x K x rows x columns: for each of `gaussians` but the last, a map on the
        finest grid. The second is N x 1 x 1.
        """
        pairs = zip(self.gaussians, maps, strict=True)
        *squares, whole = (model(cells)[:, None] for model, cells in pairs)
        grid = self.limits.shape
        for number, scale in enumerate(self.scales):
            if scale:
                squares[number] = functional.interpolate(squares[number], grid, mode="bilinear")
        return torch.cat(squares, dim=1), whole[:, 0].sqrt()

    def combined(self, distances: Tensor) -> Tensor:
        """One distance for all scales: their root mean square, each in units of its usual one."""
        return (distances / self.usual[:, None, None]).mean(dim=1).sqrt()

    def as_map(self, cells: Tensor, shifts: Tensor) -> Tensor:
        """N x rows x columns values of aligned images, made finer and moved back to their place."""
        finer = functional.interpolate(
            cells[:, None], scale_factor=CELL // _MAP_STEP, mode="bilinear"
        )
        return shifted(finer, (shifts / _MAP_STEP).round().long(), backend=self.backend)[:, 0]

    def extra_repr(self) -> str:
        return f"size={self.size}, placement={self.placement}"
