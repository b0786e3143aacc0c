"""Settle what a config leaves open, from the training boxes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.detect.detector_config import DetectorConfig

_CELLS_PER_OBJECT = 64
_WIDEST = 32.0  # a longer shape would be less than a row of cells


def settle(config: DetectorConfig, sizes: NDArray) -> dict[str, Any]:
    """The cell, each template's shape, and the smallest object. `sizes` is K x 2 (w, h)."""
    settings, side = config.template, np.median(np.sqrt(sizes.prod(axis=1)))
    cell = settings.cell
    if cell == "auto":
        cell = int(np.clip(round(side / _CELLS_PER_OBJECT**0.5), 4, 8))
    if settings.size != "auto":
        shapes = np.array([settings.size[::-1]], float)
    else:
        roots = np.sqrt(_typical_aspects(sizes[:, 0] / sizes[:, 1]))
        shapes = np.column_stack([roots, 1 / roots]) * cell * _CELLS_PER_OBJECT**0.5
    height, heights = shapes[:, 1].max(), sizes[:, 1]
    # Reach well below the training boxes, but enlarge a photo at most about twice.
    smallest = max(min(0.8 * np.percentile(heights, 5), np.median(heights) / 3), height / 2.25)
    smallest = min(smallest, max(np.median(heights) * 0.8, height / 4))
    return {
        "shapes": shapes.repeat(settings.poses, axis=0).round(1).tolist(),
        "cell": cell,
        "smallest": round(smallest) if config.smallest == "auto" else config.smallest,
    }


def _typical_aspects(aspects: NDArray) -> NDArray:
    """The median width over height, or up to three where one would fit many boxes badly."""
    logs = np.log(aspects.clip(1 / _WIDEST, _WIDEST))
    for count in 1, 2, 3:
        typical = np.quantile(logs, (np.arange(count) + 0.5) / count, method="nearest")
        misfits = np.abs(logs[:, None] - typical).min(axis=1) > np.log(1.5)
        if misfits.mean() < 0.15 or len(logs) < 8 * (count + 1):
            break
    return np.exp(np.unique(typical))
