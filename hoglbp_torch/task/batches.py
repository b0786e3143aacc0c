"""Gather images into batches on a device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from hoglbp_torch.core.devices import upload

_MOST_PIXELS = 12_000_000


def alike_batches(
    images: Sequence[Tensor], device: torch.device
) -> Iterator[tuple[list[int], Tensor]]:
    """Images of one shape, stacked and then uploaded once; and their places in the list."""
    groups = defaultdict(list)
    for row, image in enumerate(images):
        groups[image.shape, image.device].append(row)
    for (shape, _), rows in groups.items():
        count = max(_MOST_PIXELS // shape[1:].numel(), 1)
        for some in (rows[start : start + count] for start in range(0, len(rows), count)):
            batch = (
                torch.stack([images[row] for row in some]) if some[1:] else images[some[0]][None]
            )
            yield some, upload(batch, device)
