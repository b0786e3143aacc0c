"""Linear templates on the 31-channel HOG, slid over an image pyramid."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.proposals import Proposals, pick
from hoglbp_torch.detect.templates.photo import Photo
from hoglbp_torch.detect.templates.sheets import GUARD, Sheet, cut_tiles, pack
from hoglbp_torch.detect.templates.verifier import Verifier
from hoglbp_torch.features.fhog import FHOG, PADDED
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.sliding import window_scores
from hoglbp_torch.features.warp import box_maps
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.pictures import drawing
from hoglbp_torch.pictures.feature_pictures import strokes
from hoglbp_torch.task.model import Explanation

_SHEET_PIXELS, _TILE_SIDE = 2_000_000, 1400
_OVERHANG = 0.2  # the share of an object that may lie outside the image
_MOST_ZOOM = 8


def scale_step(config: DetectorConfig) -> float:
    return 0.87 if config.scale_step == "auto" else config.scale_step


class Templates(nn.Module):
    """One class's templates: an SVM output for each. All share a window, centred on the object.

    Args:
        shapes: each template's object, as a width and height in the window's pixels.
        smallest: the least height to look for, unless a config says otherwise.
        offset: added to a margin to make its score's logit.
        verifier: the settings of a second stage, which only models of format 1 have.
    """

    def __init__(
        self,
        config: DetectorConfig,
        backend: Backend,
        shapes: Sequence[Sequence[float]],
        cell: int,
        smallest: int,
        offset: float = 0.0,
        verifier: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.settings, self.shapes = config.template, np.array(shapes, float)
        self.cell, self.smallest, self.offset = cell, smallest, offset
        self.fhog = FHOG(cell, backend)
        shape = np.exp(np.log(shapes).mean(axis=0))
        self.verifier = Verifier(shape, backend, verifier) if verifier else None
        columns, rows = np.ceil(self.shapes.max(axis=0) / self.cell - 0.25).astype(int).tolist()
        self.window = rows + 2 * self.settings.margin, columns + 2 * self.settings.margin
        self.svm = LinearSVM(math.prod(self.window) * PADDED, len(shapes), self.settings.C)

    @property
    def weights(self) -> Tensor:
        """T x rows x columns x 32."""
        return self.svm.weight.view(-1, *self.window, PADDED)

    @property
    def cut_size(self) -> tuple[int, int]:
        """The height and width in pixels of a window with its guard."""
        return (self.window[0] + 2 * GUARD) * self.cell, (self.window[1] + 2 * GUARD) * self.cell

    def nearest_shape(self, boxes: NDArray) -> NDArray:
        aspects, own = (np.log(each[:, 0] / each[:, 1]) for each in (box.sizes(boxes), self.shapes))
        return np.abs(aspects[:, None] - own).argmin(axis=1)

    def maps(self, boxes: NDArray) -> NDArray:
        """The windows that frame these objects at their templates' area, without stretching."""
        areas = box.sizes(boxes).prod(axis=1) / self.shapes[self.nearest_shape(boxes)].prod(axis=1)
        cuts = box.around(box.centres(boxes), np.sqrt(areas)[:, None] * self.cut_size[::-1])
        return box_maps(cuts, self.cut_size)

    def cut(self, photo: Photo, maps: NDArray) -> Tensor:
        return photo.mipmap(self.settings.colour).windows(maps, self.cut_size)

    def describe(self, windows: Tensor) -> Tensor:
        """The vectors that the SVM scores."""
        return self.fhog.cells(windows)[:, GUARD:-GUARD, GUARD:-GUARD].flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        """N x T x rows x columns: each template's margin in each window, at this one scale."""
        check_images(images, max(self.window) * self.cell)
        sums = window_scores(self.fhog.cells(images), self.weights, 1, backend=self.fhog.backend)
        return (sums + self.svm.bias).permute(0, 3, 1, 2)

    def propose(
        self, photo: Photo, config: DetectorConfig, least: float = 0, most: int | None = None
    ) -> Proposals:
        """The boxes that may score `least`, before suppression. See `pick` for `most`."""
        smallest = self.smallest if config.smallest == "auto" else config.smallest
        floor = self.settings.floor
        if self.verifier:
            boxes, margins = self.scan(photo, config, smallest, config.largest, floor)
            if len(boxes):
                boxes, margins = self.verifier.check(photo, boxes, margins, config.augment.mirror)
            scores = 1 / (1 + np.exp(-margins - self.offset))
            return Candidates(boxes, scores, np.zeros(len(boxes), int)).as_proposals()

        if least:
            floor = max(floor, math.log(least * 0.999 / (1 - least * 0.999)) - self.offset)
        found = self._search(photo, config, smallest, config.largest, floor, most)
        return found._replace(
            scores=(found.scores + floor + self.offset).sigmoid() * (found.scores > 0)
        )

    def picture(self) -> Image.Image:
        """The edges that count for each template, with signed and unsigned weights added up."""
        weights = self.weights.cpu()
        unsigned = weights[..., :9] + weights[..., 9:18] + 2 * weights[..., 18:27]
        return drawing.sheet([strokes(each, 28) for each in unsigned])

    def facts(self) -> dict[str, Any]:
        sizes = {"shapes": self.shapes.tolist(), "cell": self.cell, "smallest": self.smallest}
        return sizes | {"offset": self.offset, "verifier": self.verifier and self.verifier.settings}

    def scan(
        self,
        photo: Photo,
        search: DetectorConfig,
        smallest: float,
        largest: float | None,
        floor: float,
    ) -> tuple[NDArray, NDArray]:
        """Every object box of one image whose margin is above `floor`, with that margin."""
        found = Candidates.of(self._search(photo, search, smallest, largest, floor, None))
        return found.boxes.astype(float), found.scores.astype(float) + floor

    def _search(
        self,
        photo: Photo,
        search: DetectorConfig,
        smallest: float,
        largest: float | None,
        floor: float,
        most: int | None,
    ) -> Proposals:
        """Boxes whose scores are their margins' excess over `floor`."""
        width, height = self.shapes.max(axis=0).tolist()
        overhang = (
            self.window[0] / 2 - (0.5 - _OVERHANG) * height / self.cell,
            self.window[1] / 2 - (0.5 - _OVERHANG) * width / self.cell,
        )
        scales = self._scales(photo.size, smallest, largest, scale_step(search))
        tiles = cut_tiles(photo.size, scales, self.window, overhang, _TILE_SIDE // self.cell)
        sheets = pack(tiles, _SHEET_PIXELS // self.cell**2, search.step)
        found = [self._scan(photo, sheet, search.step, floor, most) for sheet in sheets]
        return Proposals.joined(found, photo.image.reshape(-1, *photo.image.shape[-3:]))

    def explore(
        self, photo: Photo, search: DetectorConfig, rng: Generator, floor: float
    ) -> tuple[NDArray, NDArray]:
        """For training: the best few thousand windows, of a pyramid that differs each time."""
        native = min(self.shapes[:, 1].max(), 1.5 * self.smallest)  # enlarging shows little new
        smallest = max(self.smallest, native) / scale_step(search) ** rng.random()
        boxes, margins = self.scan(photo, search, smallest, None, floor)
        best = np.argsort(-margins)[:3000]
        return boxes[best], margins[best]

    def _scales(
        self, size: tuple[int, int], smallest: float, largest: float | None, ratio: float
    ) -> list[float]:
        """Image pixels to a cell at each level, for objects from `smallest` to `largest` high."""
        heights = self.shapes[:, 1]
        zoom = smallest / heights.max()
        most = (size[::-1] / self.shapes).min(axis=1).max() / (1 - _OVERHANG)
        if zoom > most * (1 - _OVERHANG):  # not even the smallest object fits
            return []
        if largest:
            most = min(most, largest / heights.min())
        levels = int(math.log(max(most / zoom, 1)) / -math.log(ratio) + 1e-6) + 1
        return [float(self.cell * zoom / ratio**level) for level in range(levels)]

    def _scan(
        self, photo: Photo, sheet: Sheet, step: int, floor: float, most: int | None
    ) -> Proposals:
        tiles = np.array(sheet.tiles)
        maps = np.zeros((len(tiles), 2, 3))
        maps[:, [0, 1], [0, 1]], maps[:, :, 2] = (
            tiles[:, :1] / self.cell,
            tiles[:, :1] * tiles[:, 2:0:-1],
        )
        places = np.hstack([sheet.corners, tiles[:, 3:].astype(int)]) * self.cell
        size = sheet.rows * self.cell, sheet.columns * self.cell
        canvas = photo.mipmap(self.settings.colour).mosaic(maps, places, size)
        cells = self.fhog.cells(canvas.view(-1, *canvas.shape[-3:]))
        sums = window_scores(cells, self.weights, step, backend=self.fhog.backend)

        table, bars = _window_table(sums, sheet, self.window, step), floor - self.svm.bias
        is_inside = table[:, 2].view(*sums.shape[1:3], 1) > 0
        excess = (sums - bars) * (is_inside & (sums > 1e-3))  # a blank window sums to 0
        picks = pick(excess, most)
        centres, scales = table[picks.places].split(2, dim=2)
        halves = (
            _as_table(sums, *self.shapes.ravel() / (2 * self.cell)).view(-1, 2)[picks.kinds]
            * scales
        )
        scores = excess.flatten(1).gather(1, picks.places * len(bars) + picks.kinds) * picks.is_real
        boxes = torch.cat([centres - halves, centres + halves], dim=2)
        return Proposals(boxes, scores, torch.zeros_like(picks.kinds), picks.is_whole)


@constant
def _window_table(sheet: Sheet, window: tuple[int, int], step: int) -> NDArray:
    """For each window of a sheet: its centre in the image, and its tile's scale or else 0."""
    table = np.zeros((sheet.rows - window[0] + 1, sheet.columns - window[1] + 1, 3), np.float32)
    for tile, (top, left) in zip(sheet.tiles, sheet.corners, strict=True):
        ys = np.arange(GUARD, tile.rows - GUARD - window[0] + 1)
        xs = np.arange(GUARD, tile.columns - GUARD - window[1] + 1)
        own = table[top + GUARD :, left + GUARD :][: len(ys), : len(xs)]
        own[..., 0] = (xs + tile.x + window[1] / 2) * tile.scale
        own[..., 1] = (ys[:, None] + tile.y + window[0] / 2) * tile.scale
        own[..., 2] = tile.scale
    return table[::step, ::step].reshape(-1, 3)


@constant
def _as_table(*values: float) -> NDArray:
    return np.array(values, np.float32)


class Banks(nn.ModuleList):
    """The templates of each class. Calling it gives a list of their maps of margins."""

    def forward(self, images: Tensor) -> list[Tensor]:
        return [templates(images) for templates in self.each()]

    def each(self) -> list[Templates]:
        return [module for module in self if isinstance(module, Templates)]

    def propose(
        self, images: Tensor, config: DetectorConfig, least: float = 0, most: int | None = None
    ) -> Proposals:
        photo = Photo(images[0] if most is None else images, self.each()[0].fhog.backend)
        found = [templates.propose(photo, config, least, most) for templates in self.each()]
        numbered = [each._replace(labels=each.labels + label) for label, each in enumerate(found)]
        return Proposals.joined(numbered, images)

    @property
    def has_verifier(self) -> bool:
        return any(templates.verifier for templates in self.each())

    @property
    def smallest(self) -> float:
        return min(templates.smallest for templates in self.each())

    @property
    def least_height(self) -> float:
        return max(templates.shapes[:, 1].max() for templates in self.each()) / _MOST_ZOOM

    def picture(self, classes: Sequence[Any]) -> Image.Image:
        pairs = zip(self.each(), classes, strict=True)
        return drawing.sheet(
            [drawing.captioned(own.picture(), [str(name)]) for own, name in pairs], 4
        )

    def explain(self, image: Tensor, result: Detections, config: DetectorConfig) -> Explanation:
        return {"The edges that it looks for": {"": self.picture(result.classes)}}

    def facts(self) -> dict[str, Any]:
        return {"banks": [templates.facts() for templates in self.each()]}

    @classmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        return cls(Templates(config, backend, **bank) for bank in facts["banks"])
