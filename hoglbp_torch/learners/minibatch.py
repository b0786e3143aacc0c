"""A perceptron that both classifies and regresses, trained by autograd in minibatches."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.learners.perceptron import uniform_layer
from hoglbp_torch.learners.products import dense

_BATCH, _LEAST_STEPS, _HIDDEN_DROPOUT = 256, 150, 0.2


class GridPerceptron(nn.Module):
    """Gives N x (1 + offsets) values: the logit of a yes, and then the offsets.

    A vector starts with a grid of cells. One set of `local` ReLU units looks at every 3 x 3
    patch of it, and keeps its best response in each 2 x 2 group of places. Sharing those weights
    needs far fewer examples than a weight for every place. The `hidden` units see the responses
    and the rest of the vector.

    Args:
        grid: its rows, its columns (both even), and the values in a cell.
        rest: how many values follow the grid.
    """

    mean: Tensor

    def __init__(
        self,
        grid: tuple[int, int, int],
        rest: int,
        local: int,
        hidden: int,
        offsets: int,
        seed: int,
    ) -> None:
        super().__init__()
        rows, columns, channels = self.grid = grid
        self.generator = torch.Generator().manual_seed(seed)
        self.local = uniform_layer(9 * channels, local, self.generator)
        self.hidden = uniform_layer(rows * columns // 4 * local + rest, hidden, self.generator)
        self.output = uniform_layer(hidden, 1 + offsets, self.generator)
        self.register_buffer("mean", torch.zeros(math.prod(grid) + rest))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.output(self._units(vectors - self.mean))

    def _units(self, centred: Tensor) -> Tensor:
        cells, rest = centred.tensor_split([math.prod(self.grid)], dim=1)
        cells = cells.unflatten(1, self.grid).contiguous().permute(0, 3, 1, 2)
        # The gain makes up for HOG's small values, so that these units learn as fast as the others.
        filters = 3 * self.local.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        responses = functional.conv2d(cells, filters, self.local.bias, padding=1)
        pooled = functional.max_pool2d(responses, 2).relu().permute(0, 2, 3, 1).flatten(1)
        return dense(torch.cat([pooled, rest], dim=1), self.hidden.weight, self.hidden.bias).relu()

    def fit(
        self,
        vectors: Tensor,
        targets: Tensor,
        epochs: int,
        dropout: float,
        on_epoch: Callable[[int, int, float], None],
    ) -> None:
        """AdamW under a one-cycle schedule, from the current weights.

        Args:
            targets: as the outputs: 1 or 0, and then the offsets. NaN leaves a value out.
            dropout: the share of the inputs to hide from each sample.
            on_epoch: called with the epoch, the number of epochs, and the mean loss.
        """
        device, generator = self.mean.device, self.generator
        if not self.mean.any():
            self.mean.copy_(vectors[:: len(vectors) // 4096 + 1].float().mean(dim=0))
        batches = math.ceil(len(vectors) / _BATCH)
        epochs = max(epochs, math.ceil(_LEAST_STEPS / batches))
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, 3e-3, epochs * batches, pct_start=0.1
        )
        # Drawing a mask for every input would cost more than the layers, so batches share a bank.
        masks = [
            ((torch.rand(4 * _BATCH, width, generator=generator) > rate) / (1 - rate)).to(device)
            for width, rate in [(len(self.mean), dropout), (len(self.hidden.bias), _HIDDEN_DROPOUT)]
        ]
        for epoch in range(1, epochs + 1):
            total = torch.zeros((), device=device)
            for rows in torch.randperm(len(vectors), generator=generator).split(_BATCH):
                start = int(torch.randint(3 * _BATCH, (), generator=generator))
                inputs, units = (mask[start : start + len(rows)] for mask in masks)
                batch = vectors.index_select(0, rows).to(self.mean).sub_(self.mean).mul_(inputs)
                with torch.enable_grad():
                    loss = _loss(self.output(self._units(batch) * units), targets[rows].to(device))
                    (loss / _BATCH).backward()
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                total += loss.detach()
            on_epoch(epoch, epochs, total.item() / len(vectors))


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    known, targets = ~targets.isnan(), targets.nan_to_num()
    choice = functional.softplus(outputs[:, :1] * (1 - 2 * targets[:, :1]))  # cross-entropy
    offsets = functional.smooth_l1_loss(outputs[:, 1:], targets[:, 1:], reduction="none")
    return (torch.cat([choice, offsets], dim=1) * known).sum()
