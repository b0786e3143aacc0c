"""Slide the network over an image pyramid, and read boxes from its outputs."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.network.layers import COARSE, STRIDE, CellFeatures, GridPerceptron
from hoglbp_torch.detect.network.pyramid import Sheet, lay_out
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.settings import DetectorConfig
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.warp import Mipmap
from hoglbp_torch.pictures.layers import heat_picture
from hoglbp_torch.task.model import Explanation

_MOST_ZOOM = 8
_USUAL_AREA = 500_000  # pixels


class Scanner(nn.Module):
    """N x C x H x W images to N x (classes + 4) x H/8 x W/8 maps, at their own scale.

    Each place has a logit for each class, and then a box: its centre's offset from the place's, in
    strides, and the logarithms of its width and height over `scales.middle`.
    """

    def __init__(
        self, config: DetectorConfig, classes: int, scales: Scales, backend: Backend
    ) -> None:
        super().__init__()
        self.scales, self.backend = scales, backend
        self.features = CellFeatures(config.network, backend)
        self.perceptron = GridPerceptron(self.features.channels, classes, config.network, backend)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        height, width = images.shape[2:]
        outputs = self.outputs(functional.pad(images, (0, -width % COARSE, 0, -height % COARSE)))
        return outputs[:, : -(-height // STRIDE), : -(-width // STRIDE)].permute(0, 3, 1, 2)

    def outputs(self, images: Tensor) -> Tensor:
        """N x rows x columns x (classes + 4), for images whose sides are multiples of 16."""
        return self.perceptron(self.features(images))

    def boxes(self, outputs: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """K x 4, from the outputs at K places."""
        centres = (torch.stack([columns, rows], dim=1) + 0.5 + outputs[:, -4:-2]) * STRIDE
        halves = outputs[:, -2:].clamp(-5, 3).exp() * (self.scales.middle / 2)
        return torch.cat([centres - halves, centres + halves], dim=1)

    def propose(self, images: Sequence[Tensor], config: DetectorConfig) -> list[Candidates]:
        """Each image's boxes before suppression. Neighbours of one shape go as a batch."""
        runs = groupby(images, key=lambda image: image.shape)
        return [found for _, alike in runs for found in self._propose(list(alike), config)]

    def _propose(self, images: list[Tensor], config: DetectorConfig) -> list[Candidates]:
        size = images[0].shape[1], images[0].shape[2]
        mipmaps = [self._mipmap(image) for image in images]

        found: list[list[Candidates]] = [[] for _ in images]
        for sheet in lay_out(size, self.zooms(size, config)):
            outputs = self.outputs(torch.stack([sheet.paint(mipmap) for mipmap in mipmaps]))
            owners, candidates = self._read(outputs, sheet, size[0] * size[1], config)
            for index, own in enumerate(found):
                own.append(candidates.take(owners == index))

        results = []
        for pieces in found:
            joined = Candidates.joined(pieces)
            joined = joined._replace(boxes=box.clipped(joined.boxes, *size))
            widths, heights = box.sizes(joined.boxes).T
            largest = 1.1 * (config.largest or math.inf)
            results.append(joined.take((widths > 0) & (heights > 0) & (heights <= largest)))
        return results

    def _mipmap(self, image: Tensor) -> Mipmap:
        if not self.features.colour and len(image) == 3:
            image = as_grey(image[None], backend=self.backend)[0]
        return Mipmap(image, self.backend)

    def _read(
        self, outputs: Tensor, sheet: Sheet, area: int, config: DetectorConfig
    ) -> tuple[np.ndarray, Candidates]:
        """A sheet's boxes in the image's pixels, and the number of each one's image."""
        floor = config.network.floor
        places = (outputs[..., :-4] > math.log(floor / (1 - floor))).nonzero()
        image, row, column, label = places.T
        chosen = outputs[image, row, column]
        scores = chosen.gather(1, label[:, None]).sigmoid()
        values = (
            torch.cat([self.boxes(chosen, row, column), scores], dim=1).cpu().numpy().astype(float)
        )

        images, rows, columns, labels = places.cpu().numpy().T
        owners, placements = sheet.placements()
        tiles = owners[rows, columns]
        zooms, shifts = placements[tiles, :1], placements[tiles][:, [1, 2, 1, 2]]
        sure, doubt = (
            values[:, 4],
            (area * zooms[:, 0] ** 2 / _USUAL_AREA).clip(min=1) ** config.caution,
        )
        sure = sure / (sure + (1 - sure) * doubt)
        candidates = Candidates((values[:, :4] + shifts) / zooms, sure, labels)
        return images[tiles >= 0], candidates.take(tiles >= 0)

    def zooms(self, size: tuple[int, int], config: DetectorConfig) -> list[float]:
        """Of each level, until an object as large as the image is in the network's range."""
        low, smallest, tallness = self.scales
        zoom = low / (smallest if config.smallest == "auto" else config.smallest / tallness)
        if max(size) * zoom < low / 2:
            return []
        largest = min(
            max(math.sqrt(size[0] * size[1]), max(size) / 2.5),
            (config.largest or math.inf) / tallness,
        )
        step = 0.5 if config.scale_step == "auto" else config.scale_step
        zooms = [zoom]
        while largest * zooms[-1] > self.scales.high:
            zooms.append(zooms[-1] * step)
        return zooms

    @property
    def smallest(self) -> float:
        return self.scales.smallest * self.scales.tallness

    @property
    def least_height(self) -> float:
        return self.scales.low * self.scales.tallness / _MOST_ZOOM

    @torch.no_grad()
    def explain(self, image: Tensor, result: Detections, config: DetectorConfig) -> Explanation:
        """The best score at each place, over all classes and levels."""
        size = image.shape[1], image.shape[2]
        heat, mipmap = np.zeros(size, np.float32), self._mipmap(image)
        for sheet in lay_out(size, self.zooms(size, config)):
            scores = self.outputs(sheet.paint(mipmap)[None])[0, ..., :-4].amax(dim=2).sigmoid()
            picture = Image.fromarray(scores.cpu().numpy())
            for tile in sheet.tiles:
                own = np.array(tile.own)[[1, 0, 3, 2]]
                x1, y1, x2, y2 = ((own + [tile.x, tile.y] * 2) / tile.zoom).round().astype(int)
                area = heat[y1:y2, x1:x2]
                if area.size:
                    source = tuple((own + [tile.left, tile.top] * 2) / STRIDE)
                    enlarged = picture.resize(area.shape[::-1], Image.Resampling.BILINEAR, source)
                    np.maximum(area, np.asarray(enlarged), out=area)
        return {"Where it sees the centre of an object": {"": heat_picture(image, heat)}}

    def facts(self) -> dict[str, Any]:
        return {"scales": self.scales._asdict()}

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        return cls(config, len(facts["classes"]), Scales(**facts["scales"]), backend)
