"""Pool maps over a grid of regions, as torch's adaptive pooling does, in ways that run anywhere.

Regions overlap by a pixel where the grid does not divide a side.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, runs_on_cpu, without_autocast


def _spans(side: int, grid: int) -> tuple[NDArray, NDArray]:
    """The first pixel of each region along one axis, and the one after its last, as columns."""
    regions = np.arange(grid)[:, None]
    return regions * side // grid, -(-(regions + 1) * side // grid)


@constant
def _members(side: int, grid: int) -> NDArray:
    """Each region's pixels. A short region repeats its last."""
    starts, stops = _spans(side, grid)
    return np.minimum(starts + np.arange((stops - starts).max()), stops - 1)


@constant
def _shares(side: int, grid: int) -> NDArray:
    starts, stops = _spans(side, grid)
    is_inside = (starts <= np.arange(side)) & (np.arange(side) < stops)
    return (is_inside / (stops - starts)).astype(np.float32)


def region_maxima(maps: Tensor, grid: int) -> Tensor:
    """N x C x H x W to N x C x grid x grid."""
    if runs_on_cpu(maps):
        return functional.adaptive_max_pool2d(maps, grid)
    bands = maps[:, :, _members(maps, maps.shape[2], grid)].amax(dim=3)
    return bands[:, :, :, _members(maps, maps.shape[3], grid)].amax(dim=4)


def region_means(maps: Tensor, grid: int) -> Tensor:
    """N x C x H x W to N x C x grid x grid."""
    if runs_on_cpu(maps):
        return functional.adaptive_avg_pool2d(maps, grid)
    corner = maps[:, :, :1, :1]  # is taken out, so that a flat image stays exactly flat
    with without_autocast(maps.device):
        rows, columns = (_shares(maps, side, grid) for side in maps.shape[2:])
        return rows @ (maps - corner) @ columns.T + corner
