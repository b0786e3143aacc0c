"""The second stage: a perceptron on HOG and LBP rescores proposals and corrects their boxes."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch import boxes as box
from hoglbp_torch.config import DetectorConfig
from hoglbp_torch.features.colour import YCbCr
from hoglbp_torch.features.fhog import FHOG, PADDED
from hoglbp_torch.features.lbp import BINS, LBP
from hoglbp_torch.features.warp import box_maps
from hoglbp_torch.learners.minibatch import GridPerceptron
from hoglbp_torch.models.detector.photo import Photo
from hoglbp_torch.models.detector.views import turn
from hoglbp_torch.primitive import Backend

HOPELESS = -3.0  # a logit this low gets no second look
CORRECTION_UNIT = 0.1  # the network's offsets count tenths of a box


class Verifier(nn.Module):
    """A proposal is stretched to `shape`, a width and height in pixels, and given a margin."""

    def __init__(self, config: DetectorConfig, shape: NDArray, backend: Backend) -> None:
        super().__init__()
        self.settings = settings = config.verifier
        self.cell = cell = settings.cell or config.template.cell
        self.shape = shape * settings.zoom
        # An even number of cells, since an LBP block is two cells wide.
        columns, rows = (
            2 * (max(round(side / cell / 2), 1) + settings.margin) for side in self.shape
        )
        self.grid, self.cut_size = (rows, columns), (rows * cell, columns * cell)
        self.fhog, self.lbp = FHOG(cell, backend), LBP(2 * cell, root=True, backend=backend)
        self.ycbcr = YCbCr()
        rest = rows * columns // 4 * BINS + rows * columns * 2 * settings.colour
        self.network = GridPerceptron(
            (rows, columns, PADDED), rest, settings.local, settings.hidden, 4, config.seed
        )

    def maps(self, boxes: NDArray) -> NDArray:
        cuts = box.around(box.centres(boxes), box.sizes(boxes) * self.cut_size[::-1] / self.shape)
        return box_maps(cuts, self.cut_size)

    def describe(self, photo: Photo, maps: NDArray) -> Tensor:
        windows = photo.mipmap(colour=False).windows(maps, self.cut_size)
        cells = self.fhog.cells(windows)
        # HOG and LBP are blind to brightness and colour, so add those, at one pixel for each cell.
        coarse = photo.mipmap(self.settings.colour).windows(
            maps * [self.cell, self.cell, 1], self.grid
        )
        luma, chroma = self.ycbcr(coarse).tensor_split([1], dim=1)
        luma = luma[:, 0] - luma.mean(dim=(2, 3), keepdim=True)[:, 0]
        cells[..., -1] = luma / (
            5 * luma.abs().mean(dim=(1, 2), keepdim=True) + 20
        )  # the spare channel
        colours = [(chroma.flatten(1) - 128) / 25] if self.settings.colour else []
        return torch.cat([cells.flatten(1), self.lbp(windows), *colours], dim=1)

    def forward(
        self, photo: Photo, boxes: NDArray, mirror: bool = False
    ) -> tuple[NDArray, NDArray]:
        """The corrected boxes, and the logits of the boxes as they were given.

        With `mirror`, both are averaged over each window and its mirror image.
        """
        maps = self.maps(boxes)
        if mirror:
            maps = np.concatenate([maps, turn(maps, self.cut_size, np.ones(len(maps)))])
        batches = np.array_split(maps, len(maps) // 512 + 1)
        joined = torch.cat([self.network(self.describe(photo, some)) for some in batches])
        outputs = joined.cpu().numpy().astype(float)
        if mirror:
            outputs = (outputs[: len(boxes)] + outputs[len(boxes) :] * [1, -1, 1, 1, 1]) / 2
        logits, offsets = np.hsplit(outputs, [1])
        return box.corrected(boxes, (offsets * CORRECTION_UNIT).clip(-0.5, 0.5)), logits[:, 0]
