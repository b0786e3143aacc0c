"""Random numbers for work on a device.

They are made on the CPU and handed over as one tensor. So a seed means the same on any device, and
a replayed CUDA graph gets new numbers each time.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import upload


class Draws:
    """Hands out each of a supply of uniform numbers, from 0 to just under 1, once."""

    def __init__(self, supply: Tensor) -> None:
        self.supply = supply

    def shares(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        drawn, self.supply = self.supply[:count], self.supply[count:]
        return drawn.view(shape)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * self.shares(*shape)

    def chance(self, probability: float, count: int) -> Tensor:
        """Flags, each of which is true with this probability."""
        return self.shares(count) < probability

    def below(self, limit: int | Tensor, *shape: int) -> Tensor:
        """Whole numbers from 0 to `limit - 1`."""
        return (self.shares(*shape) * limit).long()

    def subset(self, share: float, count: int) -> Tensor:
        """A share of the numbers below `count`, in random order. It is rounded up."""
        return self.shares(count).argsort()[: math.ceil(share * count)]


class Categorical:
    """A random choice among so many items, whose weights the host may change."""

    def __init__(self, items: int, device: torch.device) -> None:
        self.cumulative = torch.ones(items, dtype=torch.float32, device=device)

    def weigh(self, weights: NDArray) -> None:
        """An item of weight 0 is never chosen, unless all have that weight."""
        totals = np.cumsum(weights)
        if totals[-1] > 0:
            cumulative = torch.from_numpy(totals / totals[-1]).float()
            self.cumulative.copy_(upload(cumulative, self.cumulative.device))

    def sample(self, draws: Draws, count: int) -> Tensor:
        return torch.searchsorted(self.cumulative, draws.shares(count), right=True)
