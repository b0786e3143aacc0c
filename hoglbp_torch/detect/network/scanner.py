"""Slide the network over an image pyramid, and read boxes from its outputs."""

import math
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.network.grid_perceptron import COARSE, STRIDE, CellFeatures, GridPerceptron
from hoglbp_torch.detect.network.pyramid import Sheet, lay_out
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.proposals import Proposals, pick
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.warp import Mipmap
from hoglbp_torch.pictures.feature_pictures import heat_picture
from hoglbp_torch.task.model import Explanation

_MOST_ZOOM = 8
_USUAL_AREA = 500_000  # pixels


@constant
def _place_table(sheet: Sheet, area: int, caution: float, floor: float, least: float) -> NDArray:
    """For each place: a box's shift (4) and zoom, what its logit loses, and the logit it needs."""
    wanted = max(least * 0.999, 1e-9)  # a little less, for rounding
    rows = []
    for tile in sheet.tiles:
        doubt = caution * math.log(max(area * tile.zoom**2 / _USUAL_AREA, 1))
        bar = max(math.log(floor / (1 - floor)), math.log(wanted / (1 - wanted)) + doubt)
        rows.append([*[tile.x - tile.left, tile.y - tile.top] * 2, tile.zoom, doubt, bar])
    return sheet.spread(rows, elsewhere=[0, 0, 0, 0, 1, 0, 1e9])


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
        """... x 4, from the outputs at some places."""
        centres = (torch.stack([columns, rows], dim=-1) + 0.5 + outputs[..., -4:-2]) * STRIDE
        halves = outputs[..., -2:].clamp(-5, 3).exp() * (self.scales.middle / 2)
        return torch.cat([centres - halves, centres + halves], dim=-1)

    def propose(
        self, images: Tensor, config: DetectorConfig, least: float = 0, most: int | None = None
    ) -> Proposals:
        """The boxes that may score `least`, before suppression. See `pick` for `most`."""
        size, mipmap = (images.shape[2], images.shape[3]), self._mipmap(images)
        found = []
        for sheet in lay_out(size, self.zooms(size, config)):
            settings = size[0] * size[1], config.caution, config.network.floor, least
            outputs = self.outputs(sheet.paint(mipmap))
            found.append(self._read(outputs, _place_table(outputs, sheet, *settings), most))
        return Proposals.joined(found, images).clipped(
            *size, config.largest and 1.1 * config.largest
        )

    def _mipmap(self, images: Tensor) -> Mipmap:
        if not self.features.colour and images.shape[1] == 3:
            images = as_grey(images, backend=self.backend)
        return Mipmap(images, self.backend)

    def _read(self, outputs: Tensor, table: Tensor, most: int | None) -> Proposals:
        """A sheet's boxes, in the image's pixels."""
        _, rows, columns, channels = outputs.shape
        places, labels, is_real, is_whole = pick(
            outputs[..., :-4] - table[:, -1].view(rows, columns, 1), most
        )
        chosen = outputs.flatten(1, 2).gather(1, places[..., None].expand(-1, -1, channels))
        shifts, zooms, doubts, _ = table[places].split([4, 1, 1, 1], dim=2)
        boxes = (self.boxes(chosen, places // columns, places % columns) + shifts) / zooms
        scores = (chosen.gather(2, labels[..., None]) - doubts).sigmoid()[..., 0]
        return Proposals(boxes, scores * is_real, labels, is_whole)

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
        heat, mipmap = np.zeros(size, np.float32), self._mipmap(image[None])
        for sheet in lay_out(size, self.zooms(size, config)):
            scores = self.outputs(sheet.paint(mipmap))[0, ..., :-4].amax(dim=2).sigmoid()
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
