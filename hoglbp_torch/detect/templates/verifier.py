"""A second stage that rescores the templates' boxes. Only models of format 1 have one."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.templates.photo import Photo
from hoglbp_torch.features.colour import YCbCr
from hoglbp_torch.features.fhog import FHOG, PADDED
from hoglbp_torch.features.lbp import BINS, LBP
from hoglbp_torch.features.warp import box_maps, turned
from hoglbp_torch.kernels.suppression_kernels import suppress


class Verifier(nn.Module):
    """A perceptron on the HOG, LBP and colour of a box, which gives a logit and a correction."""

    mean: Tensor

    def __init__(self, shape: NDArray, backend: Backend, settings: dict[str, Any]) -> None:
        super().__init__()
        self.settings, self.shape, cell = settings, shape * settings["zoom"], settings["cell"]
        columns, rows = (
            2 * (max(round(side / cell / 2), 1) + settings["margin"]) for side in self.shape
        )
        self.grid, self.cut_size = (rows, columns), (rows * cell, columns * cell)
        self.fhog, self.lbp = FHOG(cell, backend), LBP(2 * cell, root=True, backend=backend)

        cells, local, hidden = rows * columns, settings["local"], settings["hidden"]
        rest = cells // 4 * BINS + cells * 2 * settings["colour"]
        self.local = nn.utils.skip_init(nn.Linear, 9 * PADDED, local)
        self.hidden = nn.utils.skip_init(nn.Linear, cells // 4 * local + rest, hidden)
        self.output = nn.utils.skip_init(nn.Linear, hidden, 5)
        self.register_buffer("mean", torch.zeros(cells * PADDED + rest))

    def check(
        self, photo: Photo, boxes: NDArray, margins: NDArray, mirror: bool
    ) -> tuple[NDArray, NDArray]:
        """The better proposals, corrected, with the mean of both stages' logits."""
        kept = suppress(boxes, margins, overlap=0.5)
        most = round(self.settings["proposals"] * max(1, photo.size[0] * photo.size[1] / 500_000))
        kept = kept[: most + np.count_nonzero(margins[kept] > 0)]
        boxes, logits = self._look(photo, boxes[kept], mirror=False)

        weight, margins = self.settings["template_weight"], margins[kept]
        kept = suppress(boxes, logits + weight * margins, overlap=0.6)
        boxes, logits, margins = boxes[kept], logits[kept], margins[kept]
        again = logits > -3
        if again.any():
            boxes[again], logits[again] = self._look(photo, boxes[again], mirror)
        return boxes, (logits + weight * margins) / (1 + weight)

    def _look(self, photo: Photo, boxes: NDArray, mirror: bool) -> tuple[NDArray, NDArray]:
        cuts = box.around(box.centres(boxes), box.sizes(boxes) * self.cut_size[::-1] / self.shape)
        maps = box_maps(cuts, self.cut_size)
        if mirror:
            maps = np.concatenate([maps, turned(maps, self.cut_size, np.ones(len(maps)))])
        batches = np.array_split(maps, len(maps) // 512 + 1)
        outputs = (
            torch.cat([self(self._describe(photo, some)) for some in batches])
            .cpu()
            .numpy()
            .astype(float)
        )
        if mirror:
            outputs = (outputs[: len(boxes)] + outputs[len(boxes) :] * [1, -1, 1, 1, 1]) / 2
        return box.corrected(boxes, (outputs[:, 1:] / 10).clip(-0.5, 0.5)), outputs[:, 0]

    def _describe(self, photo: Photo, maps: NDArray) -> Tensor:
        windows = photo.mipmap(colour=False).windows(maps, self.cut_size)
        cells = self.fhog.cells(windows)
        cell = self.settings["cell"]
        colour = self.settings["colour"]
        coarse = photo.mipmap(colour).windows(maps * [cell, cell, 1], self.grid)
        luma, chroma = YCbCr()(coarse).tensor_split([1], dim=1)
        luma = luma[:, 0] - luma.mean(dim=(2, 3), keepdim=True)[:, 0]
        cells[..., -1] = luma / (5 * luma.abs().mean(dim=(1, 2), keepdim=True) + 20)
        colours = [(chroma.flatten(1) - 128) / 25] if colour else []
        return torch.cat([cells.flatten(1), self.lbp(windows), *colours], dim=1)

    def forward(self, vectors: Tensor) -> Tensor:
        cells, rest = (vectors - self.mean).tensor_split(
            [self.grid[0] * self.grid[1] * PADDED], dim=1
        )
        cells = cells.unflatten(1, (*self.grid, PADDED)).contiguous().permute(0, 3, 1, 2)
        filters = 3 * self.local.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        responses = functional.conv2d(cells, filters, self.local.bias, padding=1)
        pooled = functional.max_pool2d(responses, 2).relu().permute(0, 2, 3, 1).flatten(1)
        return self.output(self.hidden(torch.cat([pooled, rest], dim=1)).relu())
